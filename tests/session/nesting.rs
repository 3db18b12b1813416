//! Child sessions.

use std::sync::OnceLock;

use serde_json::{Value, json};
use tokio::time::Instant;
use tool_runtime::Status::{Cancelled, Denied, Ok as Done};
use tool_runtime::{Call, CallHandle, Claim, Session, SessionBuilder, tool};

use crate::support::*;

/// Run calls in the child session, and return their statuses and texts.
#[tool(access = access(claims))]
async fn delegate(#[call] call: &CallHandle, claims: &str, calls: Vec<(String, String)>) -> Vec<String> {
    assert_eq!(call.access(), &access(claims));
    let outcomes = call.session().run(calls.into_iter().map(|(name, arguments)| Call::new("", name, arguments))).await;
    outcomes.iter().map(|outcome| format!("{}: {}", outcome.status(), outcome.text())).collect()
}

/// Return while the child session is busy.
#[tool(group = "store")]
async fn abandon(#[call] call: &CallHandle, #[state] kept: &OnceLock<Session>) {
    let child = kept.get_or_init(|| call.session()).clone();
    tokio::spawn(async move { child.run([put("first", "1"), put("second", "2")]).await });
    sleep(10).await;
}

/// Call back into the session that it runs in.
#[tool]
async fn reenter(#[state] own: &OnceLock<Session>) -> String {
    own.get().unwrap().run([get("a")]).await[0].text().to_owned()
}

pub fn under(claims: &str, calls: &[Call]) -> Call {
    let calls: Value = calls.iter().map(|call| json!([call.name(), call.arguments()])).collect();
    call("delegate", json!({ "claims": claims, "calls": calls }))
}

pub fn own() -> SessionBuilder {
    with(module_path!()).state(OnceLock::<Session>::new())
}

#[tokio::test(start_paused = true)]
async fn sub_agents_never_wait_for_a_slot_that_their_parents_hold() {
    let session = own().max_concurrency(1).max_group_concurrency("store", 1).build().unwrap();
    let outcomes = session.run([under("w:store", &[under("w:store", &[put("a", "1")]), get("a")])]).await;
    assert_eq!(texts(&outcomes), [r#"["ok: [\"ok: written\"]","ok: 1"]"#]);
}

#[tokio::test(start_paused = true)]
async fn a_child_may_not_claim_more_than_its_parent_holds() {
    let session = own().build().unwrap();
    let cases = [
        ("exclusive", "exclusive", true),
        ("read", "r:a", true),
        ("w:a", "w:a/x r:a/y", true),
        ("w:a", "", true),
        ("r:a w:b", "w:b", true),
        ("read", "w:a", false),
        ("read", "", false),
        ("w:a/x", "r:a", false),
        ("w:a", "w:a w:b", false),
        ("r:a w:b", "w:a", false),
        ("", "read", false),
    ];
    for (parent, child, allowed) in cases {
        let outcomes = session.run([under(parent, &[hold(child, 1)])]).await;
        assert_eq!(outcomes[0].text().starts_with("[\"ok"), allowed, "{parent:?} over {child:?}: {outcomes:?}");
    }
    assert_eq!(
        session.run([under("r:store", &[put("a", "1")])]).await[0].text(),
        r#"["denied: Not run: the call was denied: `slow_write` needs to write store, but it runs under `delegate`, which holds: read store"]"#
    );
}

#[tokio::test(start_paused = true)]
async fn a_child_is_cancelled_and_drained_before_the_claim_is_released() {
    let session = own().build().unwrap();
    let outcomes = session.run([call("abandon", json!({})), get("first"), get("second")]).await;
    assert_eq!(texts(&outcomes), ["null", "1", "no such key"]);
    let child = session.state::<OnceLock<Session>>().unwrap().get().unwrap().clone();
    assert_eq!(statuses(&child.run([get("first")]).await), [Cancelled]);
}

#[tokio::test(start_paused = true)]
async fn cancelling_a_parent_cancels_its_children() {
    let (origin, mut turn) = (Instant::now(), own().build().unwrap().turn());
    turn.submit(under("w:a", &[hold_then("w:a", 5000, "heed"), hold("w:a", 1)]));
    sleep(10).await;
    turn.canceller().cancel();
    let outcomes = turn.finish().await;
    assert_eq!(texts(&outcomes), [r#"["ok: w:a","cancelled: Not run: the call was cancelled before it started."]"#]);
    assert_eq!(origin.elapsed(), millis(10));
}

#[tokio::test(start_paused = true)]
async fn calling_back_into_ones_own_session_is_denied_at_any_depth() {
    let session = own().build().unwrap();
    session.state::<OnceLock<Session>>().unwrap().set(session.clone()).unwrap();
    let reenter = call("reenter", json!({}));
    for outcome in session.run([reenter.clone(), under("exclusive", &[reenter])]).await {
        assert_eq!(outcome.status(), Done);
        assert!(
            outcome.text().contains(&Denied.to_string()) && outcome.text().contains("use `call.session()`"),
            "{outcome:?}"
        );
    }
}

/// Hold the key `a`, and claim the path `a` in the child session.
#[tool(access = Claim::write("docs").key("a"))]
async fn keyed(#[call] call: &CallHandle) -> String {
    call.session().run([hold("r:docs/a", 0)]).await[0].text().to_owned()
}

#[tokio::test]
async fn a_key_does_not_cover_the_path_with_the_same_text() {
    let outcomes = own().build().unwrap().run([call("keyed", json!({}))]).await;
    assert!(outcomes[0].text().ends_with("write docs/a; a key and a path never cover each other"), "{outcomes:?}");
}

/// Nest `levels` calls, this one included. The innermost waits `ms`, or for a cancel.
#[tool]
async fn nest(#[call] handle: &CallHandle, levels: u32, ms: u64) -> String {
    if levels == 1 {
        return tokio::time::timeout(millis(ms), handle.cancelled()).await.map_or("bottom", |()| "cancelled").into();
    }
    handle.session().run([nested(levels - 1, ms)]).await[0].text().to_owned()
}

fn nested(levels: u32, ms: u64) -> Call {
    call("nest", json!({ "levels": levels, "ms": ms }))
}

#[tokio::test(start_paused = true)]
async fn a_call_nested_past_the_limit_is_denied() {
    for (builder, limit) in [(own(), 128), (own().max_call_depth(1), 1), (own().max_call_depth(3), 3)] {
        let outcomes =
            builder.build().unwrap().run([nested(limit, 0), nested(limit + 1, 0), nested(u32::MAX, 0)]).await;
        let denial = format!("Not run: the call was denied: `nest` is nested deeper than the limit of {limit} calls");
        assert_eq!(texts(&outcomes), ["bottom", &denial, &denial]);
    }
    let error = own().max_call_depth(0).build().unwrap_err().to_string();
    assert!(error.contains("max_call_depth") && error.contains("at least 1"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn thousands_of_levels_run_and_are_cancelled_and_dropped_on_a_small_stack() {
    let session = own().max_call_depth(usize::MAX).build().unwrap();
    assert_eq!(texts(&session.run([nested(4000, 0)]).await), ["bottom"]);
    for dropped in [false, true] {
        let (origin, mut turn) = (Instant::now(), session.turn());
        turn.submit(nested(4000, 5000));
        sleep(10).await;
        if dropped {
            drop(turn);
        } else {
            turn.canceller().cancel();
            assert_eq!(texts(&turn.finish().await), ["cancelled"]);
        }
        session.run([hold("exclusive", 0)]).await;
        assert_eq!(origin.elapsed(), millis(10));
    }
}

/// Read each key in the child session.
#[tool(concurrency = "read", group = "store")]
async fn read_each(#[call] call: &CallHandle, keys: Vec<String>) -> usize {
    call.session().run(keys.iter().map(|key| get(key))).await.len()
}

#[tokio::test]
async fn calls_can_come_from_a_closure_over_references_in_a_tool_and_in_a_task() {
    let (session, names) = (own().build().unwrap(), vec!["read_each".to_owned()]);
    let task = async move { session.run(names.iter().map(|name| Call::new("", name, r#"{"keys":["a","b"]}"#))).await };
    assert_eq!(texts(&tokio::spawn(task).await.unwrap()), ["2"]);
}
