//! The six tools by which libraries are compared.

mod tools;

#[tokio::test]
async fn they_work_and_take_under_fifty_lines() {
    assert!(include_str!("six_tools/tools.rs").lines().filter(|line| !line.is_empty()).count() < 50);
    let session = crate::session(module_path!())
        .state(tools::Store::default())
        .state(std::sync::atomic::AtomicU32::new(0))
        .build()
        .unwrap();
    let calls = [
        ("slow_write", r#"{"file_name":"a","content":"hi"}"#),
        ("read_back", r#"{"file_name":"a"}"#),
        ("search", r#"{"query":"q"}"#),
        ("task", r#"{"agent_id":"explore","prompt":"p"}"#),
        ("count", "{}"),
        ("crash", "{}"),
    ];
    let outcomes = session.run(calls.map(|(name, arguments)| tool_runtime::Call::new("", name, arguments))).await;
    let expected = [
        "null",
        "hi",
        "10 hits for q",
        "explore: p",
        "1",
        "Cut short, and may have taken effect: the tool panicked: boom",
    ];
    assert_eq!(Vec::from_iter(outcomes.iter().map(|outcome| outcome.text())), expected);
}
