//! Who waits for whom, between sessions.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::json;
use tool_runtime::Status::{Cancelled, Denied, Ok as Done, Pending, TimedOut};
use tool_runtime::{
    Call, CallHandle, Checkpoint, EventKind, Registry, Resolution, Session, SessionBuilder, Timeline, Tool, tool,
};

use crate::spans::Spans;
use crate::support::*;

on_each_kind! {
    calls_wait_exactly_where_they_conflict_in_a_group_of_the_domain,
    calls_are_served_in_order_of_asking_and_their_numbers_rise,
    a_wait_can_be_cancelled_and_is_not_charged_to_the_timeout,
    a_call_that_waits_for_a_place_blocks_nobody_and_gives_way_once,
    a_call_asks_once_it_is_approved_and_a_pause_holds_nothing,
    narrowing_frees_another_sessions_calls,
    children_run_under_their_parents_claims_and_other_nested_calls_are_denied,
    a_thread_keeps_its_claims_past_its_timeout,
    the_timeline_and_the_span_show_the_wait_and_nothing_of_the_other_session,
    many_calls_that_wait_together_all_get_their_turn,
}

async fn calls_wait_exactly_where_they_conflict_in_a_group_of_the_domain(desk: &Desk) {
    let cases: [(&str, &[&str], &[&str]); 6] = [
        (
            "w:fs/a/b",
            &["r:fs/A/b", "r:fs", "w:fs/a/b/c", "r:fs#key", "read", "w:own r:fs/a"],
            &["w:fs/a/c", "w:db", ""],
        ),
        ("r:fs/a", &["w:fs/a/b", "w:fs", "exclusive"], &["r:fs/a", "r:fs", "read", "r:fs#key", "w:fs/b"]),
        ("w:db#1 w:own", &["r:db#1", "w:db/1"], &["w:db#2", "w:own"]),
        ("exclusive", &["r:db#1", "read", "exclusive"], &["w:own", ""]),
        ("read", &["w:fs/a"], &["r:db", "w:own"]),
        ("w:own", &[], &["exclusive"]),
    ];
    let [holder, other] = desk.sessions();
    for (claims, waiting, free) in cases {
        let holding = desk.holding(&holder, claims, claims).await;
        for claims in waiting {
            let waiting = Running::waiting(&other, quick(claims)).await;
            waiting.canceller.cancel();
            assert_eq!(waiting.status().await, Cancelled);
        }
        for claims in free {
            assert_eq!(run(&other, claims).await, Done);
        }
        desk.let_go(claims);
        assert_eq!(holding.status().await, Done);
    }
}

async fn calls_are_served_in_order_of_asking_and_their_numbers_rise(desk: &Desk) {
    let [a, b, c, d] = desk.sessions();
    let first = desk.holding(&a, "a", "r:fs").await;
    let writer = Running::waiting(&b, held("b", "w:fs/x w:db")).await;
    // These two do not conflict with the call that runs, but with the one that waits.
    let reader = Running::waiting(&c, held("c", "r:fs")).await;
    let last = Running::waiting(&d, held("d", "r:db")).await;
    desk.let_go("a");
    assert_eq!(desk.started("b").await, "a b");
    desk.let_go("b");
    tokio::join!(desk.started("c"), desk.started("d"));
    ["c", "d"].into_iter().for_each(|name| desk.let_go(name));
    let outcomes = [first.outcome().await, writer.outcome().await, reader.outcome().await, last.outcome().await];
    assert!(outcomes.each_ref().map(number).is_sorted_by(|a, b| a < b), "{outcomes:?}");
    assert_eq!(a.run([quick("w:own")]).await[0].text(), "null");
}

async fn a_wait_can_be_cancelled_and_is_not_charged_to_the_timeout(desk: &Desk) {
    let ([a, b], hasty) = (desk.sessions(), desk.builder(0).timeout(Duration::from_millis(300)).build().unwrap());
    let _holding = desk.holding(&a, "a", "r:fs").await;
    let writer = Running::waiting(&b, quick("w:fs")).await;
    let reader = Running::waiting(&hasty, held("reader", "r:fs")).await;
    tokio::time::sleep(Duration::from_millis(400)).await;
    desk.let_go("reader");
    writer.canceller.cancel();
    assert_eq!([writer.status().await, reader.status().await], [Cancelled, Done]);
}

async fn a_call_that_waits_for_a_place_blocks_nobody_and_gives_way_once(desk: &Desk) {
    let ([other, third], limited) = (desk.sessions(), desk.builder(1).max_concurrency(1).build().unwrap());
    let first = desk.holding(&other, "first", "w:fs").await;
    let mut waiting = Running::waiting(&limited, held("waiting", "w:fs")).await;
    let _busy = desk.holding(&limited, "busy", "w:own").await;
    desk.let_go("first");
    first.outcome().await;
    let _second = desk.holding(&other, "second", "w:fs").await;

    desk.let_go("busy");
    while !matches!(soon(waiting.events.recv()).await.unwrap().kind(), EventKind::Contended { .. }) {}
    // It has the place now, so nothing that comes later gets ahead, in its session or in the domain.
    let _later = Running::new(&limited, [held("later", "w:own")]);
    let _rival = Running::waiting(&third, held("rival", "w:fs")).await;
    desk.let_go("second");
    assert_eq!(desk.started("waiting").await, "first busy second waiting");
}

async fn a_call_asks_once_it_is_approved_and_a_pause_holds_nothing(desk: &Desk) {
    let ([a, b], mut checkpoint) = (desk.sessions(), Checkpoint::new([asking("w:fs"), quick("r:fs")]));
    let _holding = desk.holding(&b, "b", "w:fs").await;
    soon(a.advance(&mut checkpoint)).await;
    assert_eq!(statuses(checkpoint.outcomes()), [Pending; 2]);
    desk.let_go("b");
    assert_eq!(run(&b, "w:fs").await, Done);
    checkpoint.resolve(0, Resolution::approve()).unwrap();
    soon(a.advance(&mut checkpoint)).await;
    assert_eq!(statuses(checkpoint.outcomes()), [Done; 2]);
}

async fn narrowing_frees_another_sessions_calls(desk: &Desk) {
    for (name, kept, still_held) in [("one", "w:fs/fork", Some("r:fs/fork/a")), ("two", "w:own", None)] {
        let [a, b, c] = desk.sessions();
        let _forking = Running::new(&a, [call(json!({ "claims": "w:fs w:own", "name": name, "keeps": kept }))]);
        desk.started(name).await;
        let freed = Running::waiting(&b, quick(if still_held.is_some() { "w:fs/main" } else { "exclusive" })).await;
        desk.let_go(&format!("{name} narrows"));
        assert_eq!(freed.status().await, Done);
        if let Some(claims) = still_held {
            let waiting = Running::waiting(&c, quick(claims)).await;
            desk.let_go(name);
            assert_eq!(waiting.status().await, Done);
        }
    }
}

/// Make calls in the child session, and in another session of the domain.
#[tool(access = access(claims))]
async fn nest(#[state] other: &Session, #[call] call: &CallHandle, claims: &str) -> (Option<u64>, Vec<String>) {
    let child = call.session().run([quick(claims)]).await;
    let outcomes = child.into_iter().chain(other.run([quick("w:db"), quick("w:own")]).await);
    (call.fencing_number(), outcomes.map(|outcome| outcome.text().to_owned()).collect())
}

fn with(builder: SessionBuilder, tool: Tool) -> Session {
    let session = builder.build().unwrap();
    session
        .with_registry(&Registry::builder().tools(session.registry().iter().cloned()).tool(tool).build().unwrap())
        .unwrap()
}

async fn children_run_under_their_parents_claims_and_other_nested_calls_are_denied(desk: &Desk) {
    let session = with(desk.builder(0).state(desk.builder(1).build().unwrap()), nest_tool());
    let nested = async |claims: &str| {
        let outcomes = soon(session.run([Call::new("", "nest", json!({ "claims": claims }).to_string())])).await;
        serde_json::from_str::<(Option<u64>, [String; 3])>(outcomes[0].text()).unwrap()
    };
    let (own, [child, shared, unshared]) = nested("w:fs").await;
    assert_eq!((child.parse::<u64>().ok(), own.is_some(), &*unshared), (own, true, "null"));
    assert!(shared.contains(&Denied.to_string()) && shared.contains("`nest` holds claims of a domain"), "{shared}");
    assert!(nested("w:own#1").await.1[1].parse::<u64>().is_ok(), "a caller that holds nothing there may ask");
}

/// Block until the test sends something.
#[tool(blocking, group = "fs", timeout = "500ms")]
fn stuck(#[state] until: &Mutex<Receiver<()>>) {
    until.lock().unwrap().recv().unwrap();
}

async fn a_thread_keeps_its_claims_past_its_timeout(desk: &Desk) {
    let ((send, until), [_, other]) = (channel(), desk.sessions());
    let session = with(desk.builder(0).state(Mutex::<Receiver<()>>::new(until)), stuck_tool());
    assert_eq!(session.run([Call::new("", "stuck", "{}")]).await[0].status(), TimedOut);
    let waiting = Running::waiting(&other, quick("r:fs")).await;
    send.send(()).unwrap();
    assert_eq!(waiting.status().await, Done);
}

async fn the_timeline_and_the_span_show_the_wait_and_nothing_of_the_other_session(desk: &Desk) {
    let [a, b] = desk.sessions();
    let _holding = desk.holding(&a, "secret", "w:fs/secret").await;
    let ((spans, _guard), mut events) = (Spans::collect(), b.events());
    let waiting = Running::waiting(&b, quick("r:fs")).await;
    desk.let_go("secret");
    waiting.outcome().await;
    let events = Vec::from_iter(events.drain());
    let timeline = Timeline::from_iter(events.clone());
    assert!(timeline.to_string().contains("another session") && timeline.to_svg().contains("after another session"));
    let span = spans.0.lock().unwrap()["execute_tool"].clone();
    assert!(span.contains_key("tool_runtime.contended_seconds") && !format!("{events:?}{span:?}").contains("secret"));
}

async fn many_calls_that_wait_together_all_get_their_turn(desk: &Desk) {
    let [a, b] = desk.sessions();
    let _holding = desk.holding(&a, "a", "w:fs").await;
    let (mut events, mut turn) = (b.events(), b.turn());
    (0..1000).for_each(|n| turn.submit(quick(&format!("w:fs/{n}"))));
    let mut waiting = 0;
    while waiting < 1000 {
        waiting += usize::from(matches!(soon(events.recv()).await.unwrap().kind(), EventKind::Contended { .. }));
    }
    desk.let_go("a");
    assert!(Vec::from_iter(soon(turn.finish()).await.iter().map(number)).is_sorted_by(|a, b| a < b));
}
