//! Writes to what another session has changed.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use serde_json::json;
use tokio::task::JoinSet;
use tool_runtime::Status::{Denied, Ok as Done, Stale};
use tool_runtime::{Call, CallHandle, Decision, Hook, Registry, Session, tool};

use crate::support::*;

on_each_kind! {
    a_write_is_stale_exactly_if_another_session_has_written_what_was_seen,
    only_what_was_handed_over_before_the_turn_opened_counts_as_seen,
    a_write_counts_if_its_tool_has_started,
    a_write_that_waits_is_checked_when_its_turn_comes,
    fifty_agents_count_to_a_thousand_and_lose_updates_without_the_check,
}

/// Each step is a turn of the careful session, or with `!` of another. With `=` it must be stale.
async fn a_write_is_stale_exactly_if_another_session_has_written_what_was_seen(desk: &Desk) {
    let stories = [
        "r:fs/a, !w:fs/a, =w:fs/a, =w:fs/a, r:fs/a, w:fs/a, w:fs/a",
        "r:fs/a/b, !w:fs/a, =w:fs/a/b, r:fs/a, !w:fs/a/c, =w:fs/a, w:fs/a/d",
        "r:fs/a, !w:fs/b, !r:fs/a, !w:own, w:fs/a, !w:fs#key, =w:fs/a",
        "!w:fs/a, w:fs/a, !w:fs/a, =w:fs/a, w:fs/a/never",
        "r:own, r:db#1, !w:own, !w:db#2, w:own w:db#1, !w:db#1, r:db#1 w:fs/a, w:db#1",
        // A read that covers it counts only where there is no call on the very resource.
        "r:fs, !w:fs/a, =w:fs/a, w:fs/b, read, w:fs/a, !w:fs/a, r:fs, =w:fs/a",
        "r:db#1, !exclusive, =w:fs/x w:db#1, r:db#1, exclusive, w:db#1",
        // Its own writes never make it stale, and never hide another's.
        "r:fs/d, w:fs/d/a, w:fs/d/b, w:fs/d, r:fs/d, !w:fs/d/c, w:fs/d/e, w:fs/d/f, =w:fs/d",
        "r:fs/a, !exclusive, exclusive, =w:fs/a",
    ];
    for story in stories {
        let (careful, other) = desk.careful_and_other();
        for (position, step) in story.split(", ").enumerate() {
            let session = if step.starts_with('!') { &other } else { &careful };
            let expected = if step.starts_with('=') { Stale } else { Done };
            assert_eq!(run(session, step.trim_start_matches(['!', '='])).await, expected, "step {position} of {story}");
        }
    }
}

/// Read in a child session.
#[tool(access = access("r:fs"))]
async fn delegate(#[call] call: &CallHandle) -> String {
    call.session().run([quick("r:fs/a")]).await[0].status().to_string()
}

async fn only_what_was_handed_over_before_the_turn_opened_counts_as_seen(desk: &Desk) {
    let (careful, other) = desk.careful_and_other();
    let tools = Registry::builder().tools(careful.registry().iter().cloned()).tool(delegate_tool()).build().unwrap();
    let careful = careful.with_registry(&tools).unwrap();
    run(&careful, "r:fs/a").await;
    run(&other, "w:fs/a").await;

    let (mut events, mut dropped) = (careful.events(), careful.turn());
    dropped.submit(quick("r:fs/a"));
    while !matches!(soon(events.recv()).await.unwrap().kind(), tool_runtime::EventKind::Ended { .. }) {}
    drop(dropped);
    let unseen = [call(json!({ "claims": "r:fs/a", "then": "fail" })), Call::new("", "delegate", "{}")];
    assert_eq!(careful.run(unseen).await[1].text(), "ok");

    let mut early = careful.turn();
    let outcomes = careful.run([quick("r:fs/a"), quick("w:fs/a"), quick("r:fs/a")]).await;
    assert_eq!(statuses(&outcomes), [Done, Stale, Done]);
    assert!(
        outcomes[1].text().starts_with("Not run")
            && outcomes[1].text().contains("`fs/a` since you last saw it. Read it again")
    );
    for _ in 0..10 {
        run(&careful, "r:fs/a").await;
    }
    early.submit(quick("w:fs/a"));
    assert_eq!([early.finish().await[0].status(), run(&careful, "w:fs/a").await], [Stale, Done]);
}

struct Refusing;

impl Hook for Refusing {
    async fn before(&self, _: &CallHandle) -> Decision {
        Decision::deny("no")
    }
}

async fn a_write_counts_if_its_tool_has_started(desk: &Desk) {
    let ((careful, other), refusing) = (desk.careful_and_other(), desk.builder(1).hook(Refusing).build().unwrap());
    careful.run(["r:fs/a", "r:fs/b", "r:fs/c"].map(quick)).await;
    assert_eq!([run(&refusing, "w:fs/a").await, run(&careful, "w:fs/a").await], [Denied, Done]);
    other.run([call(json!({ "claims": "w:fs/b", "then": "fail" }))]).await;
    assert_eq!(run(&careful, "w:fs/b").await, Stale);

    let _forking = Running::new(&other, [call(json!({ "claims": "w:fs", "name": "fork", "keeps": "w:fs/fork" }))]);
    desk.started("fork").await;
    desk.let_go("fork narrows");
    assert_eq!(run(&careful, "w:fs/c").await, Stale);
}

async fn a_write_that_waits_is_checked_when_its_turn_comes(desk: &Desk) {
    let ([a, b, c], [_, other]) = ([(); 3].map(|()| desk.careful()), desk.sessions());
    for session in [&a, &b, &c] {
        run(session, "r:fs/a").await;
    }
    let _holding = desk.holding(&other, "reader", "r:fs").await;
    let mut waiting = Vec::new();
    for (session, claims) in [(&a, "w:fs/a"), (&b, "w:fs/a"), (&c, "r:fs/a")] {
        waiting.push(Running::waiting(session, quick(claims)).await);
    }
    desk.let_go("reader");
    for (waiting, expected) in waiting.into_iter().zip([Done, Stale, Done]) {
        assert_eq!(waiting.status().await, expected);
    }
    assert_eq!(run(&c, "w:fs/a").await, Done, "a write that was refused is none");
}

/// Get the counter.
#[tool(concurrency = "read", group = "db")]
async fn get(#[state] counter: &AtomicU64) -> u64 {
    counter.load(SeqCst)
}

/// Set the counter.
#[tool(group = "db")]
async fn set(#[state] counter: &AtomicU64, value: u64) {
    counter.store(value, SeqCst);
}

async fn fifty_agents_count_to_a_thousand_and_lose_updates_without_the_check(desk: &Desk) {
    let count = async |checks: bool| {
        let (counter, registry) =
            (Arc::new(AtomicU64::new(0)), Registry::builder().tools([get_tool(), set_tool()]).build().unwrap());
        let agents = (0..50).map(|n| {
            let builder = Session::builder(&registry).state_arc(counter.clone()).domain(&desk.domains[n % 2]);
            let session = builder.refuse_stale_writes(checks).build().unwrap();
            async move {
                let mut added = 0;
                while added < 20 {
                    let value = number(&session.run([Call::new("", "get", "{}")]).await[0]) + 1;
                    tokio::task::yield_now().await;
                    match session.run([Call::new("", "set", json!({ "value": value }).to_string())]).await[0].status() {
                        Done => added += 1,
                        status => assert_eq!(status, Stale),
                    }
                }
            }
        });
        JoinSet::from_iter(agents).join_all().await;
        counter.load(SeqCst)
    };
    let [checked, unchecked] = [count(true).await, count(false).await];
    println!("{checked} with the check, and {unchecked} without");
    assert!(checked == 1000 && unchecked < 1000);
}
