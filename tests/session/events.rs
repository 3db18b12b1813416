//! The stream of events, and `tracing` spans.

use serde_json::json;
use tool_runtime::llm::{Agent, ScriptedModel};
use tool_runtime::{Call, CallHandle, EventKind, Status, tool};

use crate::spans::Spans;
use crate::support::*;

/// Report progress.
#[tool(group = "a")]
async fn count(#[call] call: &CallHandle, to: u32) {
    (1..=to).for_each(|done| call.progress(done.into(), Some(to.into()), "counting"));
}

/// Open a span on another thread.
#[tool(blocking, concurrency = "read")]
fn threaded(secret: String) -> String {
    tracing::info_span!("on_thread").in_scope(|| secret)
}

/// Open a span after a suspension, and make a call.
#[tool(concurrency = "read")]
async fn spawned(#[call] handle: &CallHandle) {
    tokio::task::yield_now().await;
    drop(tracing::info_span!("in_task"));
    handle.session().run([call("threaded", json!({ "secret": "hunter2" }))]).await;
}

#[tokio::test(start_paused = true)]
async fn events_tell_waiting_from_running_and_who_was_ahead() {
    let session = with(module_path!()).build().unwrap();
    let mut events = session.events();
    session
        .run([hold("r:a", 20), hold("r:a", 10), call("count", json!({ "to": 1 })), Call::new("", "nothing", "")])
        .await;
    drop(session);
    let mut lines = Vec::new();
    while let Some(event) = events.recv().await {
        let what = match event.kind() {
            EventKind::Queued { access, behind, .. } => format!("queued {access} {behind:?}"),
            EventKind::Started { after, .. } => format!("started {after:?}"),
            EventKind::Progress { done, total, message, .. } => format!("{message} {done} {total:?}"),
            EventKind::Ended { outcome, waited, ran, .. } => format!("{} {waited:?} {ran:?}", outcome.status()),
            other => panic!("{other:?}"),
        };
        lines.push(format!("{} {what}", event.number()));
    }
    let expected = [
        "1 queued read a []",
        "1 started None",
        "2 queued read a []",
        "2 started None",
        "3 queued write a [1, 2]",
        "4 queued nothing []",
        "4 unknown tool 0ns 0ns",
        "2 ok 0ns 10ms",
        "1 ok 0ns 20ms",
        "3 started Some(1)",
        "3 counting 1 Some(1.0)",
        "3 ok 20ms 0ns",
    ];
    assert_eq!(lines, expected);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_waited_for_a_slot_names_the_call_that_freed_it() {
    let session = builder().max_concurrency(1).build().unwrap();
    let mut events = session.events();
    session.run([hold("read", 10), hold("read", 10)]).await;
    session.run([hold("read", 10)]).await;
    let after = events
        .drain()
        .filter_map(|event| if let EventKind::Started { after, .. } = event.kind() { Some(*after) } else { None });
    assert_eq!(Vec::from_iter(after), [None, Some(1), None]);
}

#[tokio::test]
async fn a_listener_that_never_reads_stalls_nothing_and_misses_nothing() {
    let session = with(module_path!()).build().unwrap();
    drop(session.events());
    let mut events = session.events();
    session.run([call("count", json!({ "to": 10_000 }))]).await;
    session.run([call("count", json!({ "to": 0 }))]).await;
    assert_eq!(events.drain().count(), 10_006);
}

#[tokio::test]
async fn progress_that_piles_up_is_merged_and_each_call_keeps_its_last_report() {
    let session = with(module_path!()).build().unwrap();
    let mut events = session.events();
    for _ in 0..2 {
        session.run([50_000, 7].map(|to| call("count", json!({ "to": to })))).await;
        let seen = Vec::from_iter(events.drain().map(|event| match event.kind() {
            EventKind::Progress { done, .. } => *done,
            _ => 0.0,
        }));
        assert!(seen[2..12_002].iter().copied().eq((1..=12_000).map(f64::from)));
        assert_eq!(seen[12_002..], [50_000.0, 0.0, 0.0, 0.0, 7.0, 0.0]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn spans_nest_across_tasks_threads_and_child_sessions_and_keep_content_private() {
    for trace_content in [false, true] {
        let (spans, _guard) = Spans::collect();
        let session = with(module_path!()).trace_content(trace_content).build().unwrap();
        let model =
            ScriptedModel::new().calls([hold_then("exclusive", 1, "fail"), call("spawned", json!({}))]).text("Done.");
        Agent::new(model, session).ask("Go.").await.unwrap();

        let spans = spans.0.lock().unwrap();
        let (outer, inner) = ("invoke_agent/execute_tool", "invoke_agent/execute_tool/execute_tool");
        assert_eq!(
            Vec::from_iter(spans.keys()),
            ["invoke_agent", outer, inner, &format!("{inner}/on_thread"), &format!("{outer}/in_task")]
        );
        assert_eq!(spans["invoke_agent"]["gen_ai.operation.name"], "\"invoke_agent\"");
        assert_eq!(spans[outer]["error.type"], "\"failed\"");
        assert_eq!(spans[inner]["otel.name"], "\"execute_tool threaded\"");
        assert!(!spans[inner].contains_key("error.type"));
        assert_eq!(format!("{spans:?}").matches("hunter2").count(), if trace_content { 2 } else { 0 });
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_cancelled_in_the_queue_ends_so_in_its_event() {
    let session = session();
    let (mut events, mut turn) = (session.events(), session.turn());
    [hold("w:a", 10), hold("w:a", 0)].into_iter().for_each(|call| turn.submit(call));
    turn.canceller().cancel();
    turn.finish().await;
    let ends = events.drain().filter_map(|event| match event.kind() {
        EventKind::Ended { outcome, .. } => Some(outcome.status()),
        _ => None,
    });
    assert_eq!(Vec::from_iter(ends), [Status::Cancelled, Status::Ok]);
}
