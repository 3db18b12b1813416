//! A running call gives up claims.

use std::sync::{Mutex, OnceLock};

use serde_json::json;
use tokio::time::Instant;
use tool_runtime::Status::{Ok as Done, Skipped, TimedOut};
use tool_runtime::testing::{Checker, Finding};
use tool_runtime::{
    Call, CallHandle, Claim, EventKind, Execution, NarrowError, Session, SessionBuilder, Snapshot, Timeline, tool,
};

use crate::support::*;

/// Hold `claims`, and then each of `kept` in turn, for 10 ms each.
#[tool(access = access(claims), timeout = "100ms")]
async fn shrink(#[call] call: &CallHandle, claims: &str, kept: Vec<String>) -> Result<(), NarrowError> {
    for kept in kept {
        sleep(10).await;
        call.narrow(access(&kept))?;
    }
    sleep(10).await;
    Ok(())
}

fn shrinks(claims: &str, kept: &[&str]) -> Call {
    call("shrink", json!({ "claims": claims, "kept": kept }))
}

/// Narrow to `w:a` during a child call that claims `busy`, and again after it. Then call outside that.
#[tool(access = access("w:a w:b"))]
async fn parent(#[call] call: &CallHandle, busy: &str) -> Vec<String> {
    let narrow = || call.narrow(access("w:a")).map_or_else(|error| error.to_string(), |()| "narrowed".to_owned());
    let mut turn = call.session().turn();
    turn.submit(hold(busy, 10));
    let mut report = vec![narrow()];
    turn.finish().await;
    report.push(narrow());
    report.extend(texts(&call.session().run([hold("w:a", 0), hold("r:b", 0)]).await).into_iter().map(From::from));
    report
}

/// Narrow to nothing, and note that 10 ms later.
#[tool]
async fn note(#[call] call: &CallHandle, #[context] notes: Snapshot<Vec<u8>>) {
    call.narrow([]).unwrap();
    sleep(10).await;
    notes.update(|notes| notes.push(1));
}

/// Read the notes.
#[tool(concurrency = "read", group = "a")]
async fn notes(#[context] notes: Snapshot<Vec<u8>>) -> Vec<u8> {
    notes.clone()
}

/// Hand the call out.
#[tool]
async fn leak(#[call] call: &CallHandle, #[state] kept: &OnceLock<CallHandle>) {
    kept.set(call.clone()).unwrap();
}

/// Copy a value, and give up the store before that if `early`.
#[tool(access = [Claim::read("store"), Claim::write("copies")])]
async fn copy(#[call] call: &CallHandle, #[state] store: &Store, early: bool) -> Option<String> {
    let narrow = || call.narrow(Claim::write("copies")).unwrap();
    for _ in 0..20 {
        sleep(1).await;
    }
    early.then(narrow);
    sleep(1).await;
    let value = store.0.lock().unwrap().get("a").cloned();
    narrow();
    sleep(1).await;
    value
}

/// Narrow from two threads at once.
#[tool(blocking, access = access("w:a w:b w:c"))]
fn race(#[call] call: &CallHandle, #[state] seen: &Mutex<Vec<bool>>) {
    std::thread::scope(|scope| {
        scope.spawn(|| call.narrow(access("w:a w:b")));
        seen.lock().unwrap().push(call.narrow(access("w:a")).is_ok() && call.narrow(access("w:b")).is_err());
    });
}

fn own() -> SessionBuilder {
    with(module_path!()).context(Vec::<u8>::new()).state(OnceLock::<CallHandle>::new()).state(Mutex::new(vec![true]))
}

fn session() -> Session {
    own().build().unwrap()
}

#[tokio::test(start_paused = true)]
async fn each_narrowing_frees_those_who_waited_for_the_rest() {
    let first = shrinks("exclusive", &["w:a w:b", "w:a/x r:b", ""]);
    let later = ["w:c", "r:b", "w:a/y", "w:a/x", "w:b", "exclusive"].map(|claims| hold(claims, 1));
    assert_eq!(starts(&session(), [first].into_iter().chain(later)).await, [0, 10, 20, 20, 30, 30, 40]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_comes_later_waits_for_what_was_kept_alone() {
    let (session, origin) = (session(), Instant::now());
    let (mut events, mut turn) = (session.events(), session.turn());
    turn.submit(shrinks("w:a", &["w:a/x"]));
    sleep(15).await;
    turn.submit(hold("w:a/y", 0));
    turn.submit(hold("r:a/x/z", 0));
    turn.finish().await;
    assert_eq!(start_times(&mut events, origin), [0, 15, 20]);
}

#[tokio::test(start_paused = true)]
async fn narrowing_frees_a_place_in_a_group_but_not_a_turn_in_a_sequence() {
    let calls = [shrinks("r:store w:b", &["w:b"]), get("a")];
    for (builder, start) in
        [(own().max_group_concurrency("store", 1), 10), (own().execution(Execution::Sequential), 20)]
    {
        let (session, origin) = (builder.build().unwrap(), Instant::now());
        let mut events = session.events();
        session.run(calls.clone()).await;
        assert_eq!(start_times(&mut events, origin), [0, start]);
    }
}

#[tokio::test(start_paused = true)]
async fn claims_that_are_not_held_are_refused_and_free_nobody() {
    let session = own().root("a", "/srv").build().unwrap();
    for (held, kept, refusal) in [
        ("r:a", &["w:a"][..], "it would write a, but it holds: read a"),
        ("w:a/x", &["r:a/x/.."], "it would read a, but it holds: write a/x"),
        ("w:a w:b", &["w:a", "w:b"], "it would write b, but it holds: write a"),
    ] {
        let outcome = &session.run([shrinks(held, kept)]).await[0];
        assert_eq!(outcome.text(), format!("the call cannot narrow its claims: {refusal}"));
    }
    assert_eq!(starts(&session, [shrinks("w:a/x", &["w:a//srv/X/y"]), hold("w:a/x/z", 0)]).await, [0, 10]);
    session.run([call("leak", json!({}))]).await;
    let error = session.state::<OnceLock<CallHandle>>().unwrap().get().unwrap().narrow([]).unwrap_err();
    assert_eq!(error.to_string(), "the call cannot narrow its claims: its tool is not running");
}

#[tokio::test(start_paused = true)]
async fn a_child_call_that_holds_more_prevents_narrowing_and_none_may_afterwards() {
    let denied =
        "Not run: the call was denied: `work` needs to read b, but it runs under `parent`, which holds: write a";
    let refused = "the call cannot narrow its claims: its child call to `work` still needs to write b";
    for (busy, first) in [("w:b", refused), ("w:a/x", "narrowed")] {
        let outcomes = session().run([call("parent", json!({ "busy": busy }))]).await;
        assert_eq!(outcomes[0].text(), json!([first, "narrowed", "w:a", denied]).to_string());
    }
}

#[tokio::test(start_paused = true)]
async fn a_context_stays_claimed() {
    let calls = [call("note", json!({})), hold("w:b", 0), call("notes", json!({}))];
    assert_eq!(starts(&session(), calls.clone()).await, [0, 0, 10]);
    assert_eq!(session().run(calls).await[2].text(), "[1]");
}

#[tokio::test(start_paused = true)]
async fn a_fault_after_narrowing_skips_what_depends_on_the_kept_claims_alone() {
    let calls = [shrinks("w:a w:b", &["w:a"; 20]), hold("w:b", 200), hold("r:b", 0), hold("r:a", 0)];
    assert_eq!(statuses(&session().run(calls).await), [TimedOut, Done, Done, Skipped]);
}

#[tokio::test(flavor = "multi_thread")]
async fn of_two_threads_that_narrow_the_narrower_stands() {
    let session = session();
    let outcomes = session.run((0..200).flat_map(|_| [call("race", json!({})), hold("w:b", 0)])).await;
    assert_eq!(statuses(&outcomes), [Done; 400]);
    assert_eq!(*session.state::<Mutex<Vec<bool>>>().unwrap().lock().unwrap(), [true; 201]);
}

#[tokio::test(start_paused = true)]
async fn events_and_the_timeline_show_a_narrowing() {
    let session = session();
    let mut events = session.events();
    session.run([shrinks("w:a w:b", &["w:a"]), hold("w:b", 20)]).await;
    let events = Vec::from_iter(events.drain());
    assert!(matches!(events[3].kind(), EventKind::Narrowed { access: kept, .. } if *kept == access("w:a")));
    let timeline = Timeline::from_iter(events);
    let expected = r#"#   call                                                            waited  for  ran    status
1*  shrink {"claims":"w:a w:b","kept":[…  ████████▄▄▄▄▄▄▄▄········  0.0 ms       20 ms  ok
2*  work {"claims":"w:b","ms":20,"then"…  ░░░░░░░░████████████████  10 ms   #1   20 ms  ok
total 30 ms, serial total 40 ms (░ waiting, █ running, ▄ narrowed, * critical path)"#;
    assert_eq!(timeline.to_string(), expected);
    let svg = timeline.to_svg();
    let document = roxmltree::Document::parse(&svg).unwrap();
    let mark = document.descendants().find(|node| node.text() == Some("narrowed")).unwrap().parent().unwrap();
    assert_eq!(mark.attribute("d"), Some("M485.3 64v18"), "a third of the way from 372 to 712");
}

#[test]
fn the_checker_finds_a_call_that_narrows_too_early() {
    let check = |early: bool| {
        Checker::new([put("a", "1"), call("copy", json!({ "early": early })), get("a"), put("a", "2")])
            .check(async || own(), async |session| session.state::<Store>().unwrap().0.lock().unwrap().clone())
    };
    assert!(check(false).unwrap().runs > 0);
    let Err(Finding::Race { pair: (1, 3), account, .. }) = check(true) else { panic!("{:?}", check(true)) };
    assert!(account.contains("`copy` narrows to write copies, but then uses what `slow_write` claims"), "{account}");
}
