//! A deferred call keeps its place, and a paused turn holds nothing.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use serde_json::json;
use tokio::time::{Instant, timeout};
use tool_runtime::Status::{Cancelled, Denied, Interrupted, Invalid, Pending, Skipped, TimedOut};
use tool_runtime::{
    Call, CallHandle, Checkpoint, Decision, EventKind, Execution, Hook, Output, Resolution, Session, Snapshot, Status,
    Timeline, tool,
};

use crate::support::*;

const OK: Status = Status::Ok;

fn ask(claims: &str) -> Call {
    hold_then(claims, 0, "ask")
}

/// Give the call's idempotency key.
#[tool(group = "keys", key = name, approval = name == "ask")]
async fn own_key(#[call] call: &CallHandle, name: &str) -> String {
    call.idempotency_key().to_owned()
}

/// Have a sub-agent make a call that needs approval.
#[tool]
async fn delegate(#[call] call: &CallHandle) -> String {
    let outcomes = call.session().run([ask("w:a"), hold("r:a", 0)]).await;
    format!("{:?} {}", statuses(&outcomes), outcomes[0].text())
}

/// Count a look.
#[tool(concurrency = "read", group = "looks")]
async fn look(#[context] looks: Snapshot<u32>) {
    looks.update(|looks| *looks += 1);
}

/// Reset the count, and never return.
#[tool(group = "resets", timeout = "10ms")]
async fn reset(#[context] looks: Snapshot<u32>) {
    looks.update(|looks| *looks = 0);
    sleep(1000).await;
}

fn local() -> tool_runtime::SessionBuilder {
    with(module_path!()).context(0_u32).state(OnceLock::<Session>::new())
}

#[tokio::test(start_paused = true)]
async fn what_waits_for_a_deferred_call_is_pending_too_and_the_rest_finishes() {
    let session = deferring(builder());
    let calls = [ask("w:a"), hold("r:a r:b", 1), hold("w:b", 1), hold("w:c", 1), hold("r:d", 1)];
    assert_eq!(statuses(&session.run(calls.clone()).await), [Pending, Pending, Pending, OK, OK]);

    let mut checkpoint = paused(&session, calls).await;
    assert_eq!((awaiting(&checkpoint), checkpoint.is_done()), (vec![0], false));
    checkpoint.resolve(0, Resolution::approve()).unwrap();
    let (other, origin) = (deferring(builder()), Instant::now());
    let mut events = other.events();
    assert_eq!(advance(&other, &mut checkpoint).await, [OK; 5]);
    assert_eq!(start_times(&mut events, origin), [0, 0, 1], "those that had ended do not run again");
    assert!(checkpoint.is_done());
}

#[tokio::test(start_paused = true)]
async fn a_turn_pauses_without_waiting_for_what_its_pending_calls_would_and_holds_up_no_other() {
    let (session, origin) = (deferring(builder()), Instant::now());
    let mut long = session.turn();
    long.submit(hold("w:b", 500));
    let checkpoint = paused(&session, [ask("w:a"), hold("w:a w:b w:c", 1)]).await;
    assert_eq!((statuses(checkpoint.outcomes()), origin.elapsed()), (vec![Pending, Pending], millis(0)));
    assert_eq!(starts(&session, [hold("w:a w:c", 0)]).await, [0]);
}

#[tokio::test(start_paused = true)]
async fn the_approver_is_asked_once_however_often_the_turn_advances() {
    let asked = Arc::new(AtomicUsize::new(0));
    let count = asked.clone();
    let approver = move |_| std::future::ready((count.fetch_add(1, Ordering::SeqCst), Decision::defer()).1);
    let session = builder().approver(approver).build().unwrap();
    let mut checkpoint = paused(&session, [ask("w:a"), ask("w:a"), ask("w:b")]).await;
    assert_eq!(advance(&session, &mut checkpoint).await, [Pending; 3]);
    assert_eq!((awaiting(&checkpoint), asked.load(Ordering::SeqCst)), (vec![0, 2], 2));

    checkpoint.resolve(0, Resolution::approve()).unwrap();
    assert_eq!(advance(&session, &mut checkpoint).await, [OK, Pending, Pending]);
    assert_eq!((awaiting(&checkpoint), asked.load(Ordering::SeqCst)), (vec![1, 2], 3));
}

#[tokio::test(start_paused = true)]
async fn a_fault_from_before_the_pause_still_skips_its_dependants() {
    let session = deferring(builder().timeout(millis(10)));
    let calls =
        [hold("w:a", 50), hold("w:a w:c", 0), ask("w:b"), hold("r:b r:a", 0), hold("r:b r:c", 0), hold("r:b", 0)];
    let mut checkpoint = paused(&session, calls).await;
    assert_eq!(statuses(checkpoint.outcomes()), [TimedOut, Skipped, Pending, Pending, Pending, Pending]);
    checkpoint.resolve(2, Resolution::approve()).unwrap();
    assert_eq!(advance(&session, &mut checkpoint).await, [TimedOut, Skipped, OK, Skipped, Skipped, OK]);
    assert!(checkpoint.outcomes()[4].text().contains("which timed out"));
}

#[tokio::test(start_paused = true)]
async fn contexts_are_updated_at_the_pause_and_their_claims_outlast_it() {
    let session = deferring(local());
    paused(&session, [call("look", json!({})), ask("w:a")]).await;
    assert_eq!(*session.context::<u32>().unwrap(), 1);

    let mut checkpoint = paused(&session, [ask("w:looks"), call("reset", json!({})), call("look", json!({}))]).await;
    checkpoint.resolve(0, Resolution::approve()).unwrap();
    let renamed = serde_json::to_string(&checkpoint).unwrap().replace(r#""context":"u32""#, r#""context":"old""#);
    assert!(renamed.contains("old"));
    for mut checkpoint in [checkpoint, serde_json::from_str(&renamed).unwrap()] {
        assert_eq!(advance(&session, &mut checkpoint).await, [OK, TimedOut, Skipped]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_execution_decides_who_is_pending_and_may_change_during_the_pause() {
    let (session, calls) = (deferring(builder()), [ask("w:a"), hold("w:b", 0)]);
    let sequential = session.with_execution(Execution::Sequential);
    assert_eq!(statuses(paused(&sequential, calls.clone()).await.outcomes()), [Pending, Pending]);
    let mut checkpoint = paused(&session, calls).await;
    checkpoint.resolve(0, Resolution::approve()).unwrap();
    assert_eq!(advance(&sequential, &mut checkpoint).await, [OK, OK]);
}

#[tokio::test(start_paused = true)]
async fn a_streaming_turn_ends_in_a_checkpoint_and_a_withheld_call_never_runs() {
    let session = deferring(builder());
    let mut turn = session.streaming_turn();
    [ask("w:store"), put("k", "v").withheld(true), get("k"), hold("r:b", 1)]
        .into_iter()
        .for_each(|call| turn.submit(call));
    let mut checkpoint = turn.checkpoint().await;
    assert_eq!(advance(&session, &mut checkpoint).await, [Pending, Invalid, Pending, OK]);
    checkpoint.resolve(0, Resolution::approve()).unwrap();
    advance(&session, &mut checkpoint).await;
    assert_eq!(checkpoint.outcomes()[2].text(), "no such key");

    let saved = serde_json::to_value(Checkpoint::new([put("k", "v").withheld(true)])).unwrap();
    assert_eq!(advance(&session, &mut serde_json::from_value(saved).unwrap()).await, [Invalid]);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_turn_does_not_pause() {
    let mut turn = deferring(builder()).turn();
    [ask("w:a"), hold("r:a", 0), hold_then("w:b", 50, "heed")].into_iter().for_each(|call| turn.submit(call));
    turn.canceller().cancel();
    assert_eq!(statuses(turn.checkpoint().await.outcomes()), [Cancelled, Cancelled, OK]);
}

#[tokio::test(start_paused = true)]
async fn a_dropped_advance_leaves_a_true_checkpoint_that_goes_on() {
    let session = deferring(builder());
    let calls = [hold("w:a", 1), hold("w:b", 5000), hold("r:b", 0), hold("r:c", 5000), hold("w:c", 0), ask("w:d")];
    let mut checkpoint = Checkpoint::new(calls);
    timeout(millis(10), session.advance(&mut checkpoint)).await.unwrap_err();
    assert_eq!(statuses(checkpoint.outcomes()), [OK, Interrupted, Pending, Interrupted, Pending, Pending]);
    assert_eq!(advance(&session, &mut checkpoint).await, [OK, Interrupted, Skipped, Interrupted, OK, Pending]);
    assert_eq!(awaiting(&checkpoint), [5]);

    let undecided = builder().approver(|_| std::future::pending()).build().unwrap();
    let (mut checkpoint, mut events) = (Checkpoint::new([ask("w:a")]), undecided.events());
    timeout(millis(10), undecided.advance(&mut checkpoint)).await.unwrap_err();
    sleep(1).await;
    let last = events.drain().last().unwrap();
    assert!(matches!(last.kind(), EventKind::Ended { outcome, .. } if *outcome == checkpoint.outcomes()[0]));
    assert_eq!((checkpoint.outcomes()[0].status(), awaiting(&checkpoint)), (Pending, vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_key_is_the_same_before_and_after_a_pause_and_in_each_copy_and_no_other_call_has_it() {
    let shown = Arc::new(Mutex::new(Vec::new()));
    let keep = shown.clone();
    let approver = move |call| std::future::ready((keep.lock().unwrap().push(call), Decision::defer()).1);
    let session = local().approver(approver).build().unwrap();
    let calls = || ["ask", "a", "a"].map(|name| call("own_key", json!({ "name": name })));
    let mut turn = session.turn();
    calls().into_iter().for_each(|call| turn.submit(call));

    let mut keys = HashSet::new();
    for (n, mut checkpoint) in [turn.checkpoint().await, paused(&session, calls()).await].into_iter().enumerate() {
        checkpoint.resolve(0, Resolution::approve()).unwrap();
        let mut copy = checkpoint.clone();
        advance(&session, &mut checkpoint).await;
        advance(&deferring(local()), &mut copy).await;
        assert_eq!((&copy, checkpoint.outcomes()[0].text()), (&checkpoint, shown.lock().unwrap()[n].idempotency_key()));
        keys.extend(checkpoint.outcomes().iter().map(|outcome| outcome.text().to_owned()));
    }
    for session in [session, deferring(local())] {
        keys.extend(session.run(calls()).await[1..].iter().map(|outcome| outcome.text().to_owned()));
    }
    let uuid = regex::Regex::new("^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$").unwrap();
    assert!(keys.len() == 10 && keys.iter().all(|key| uuid.is_match(key)), "{keys:?}");
}

#[tokio::test(start_paused = true)]
async fn a_sub_agents_call_is_denied_instead() {
    let outcomes = deferring(local()).run([call("delegate", json!({}))]).await;
    assert!(outcomes[0].text().starts_with(&format!("{:?} Not run", [Denied, OK])), "{outcomes:?}");
    assert!(outcomes[0].text().contains("would have to pause"));
}

struct Watch(&'static str, Arc<Mutex<Vec<String>>>);

impl Hook for Watch {
    async fn before(&self, call: &CallHandle) -> Decision {
        self.1.lock().unwrap().push(format!("{} {}", self.0, call.is_approved()));
        if self.0 == "gate" && !call.is_approved() { Decision::defer() } else { Decision::allow() }
    }

    async fn after(&self, _: &CallHandle, status: Status, output: &mut Output) {
        self.1.lock().unwrap().push(format!("{} {status}", self.0));
        output.set_text("rewritten");
    }
}

#[tokio::test(start_paused = true)]
async fn a_hook_defers_and_sees_the_approval() {
    let seen = Arc::default();
    let session =
        builder().hook(Watch("outer", Arc::clone(&seen))).hook(Watch("gate", Arc::clone(&seen))).build().unwrap();
    assert!(session.run([hold("w:a", 0)]).await[0].text().starts_with("Not run yet"));
    seen.lock().unwrap().clear();
    let mut checkpoint = paused(&session, [hold("w:a", 0)]).await;
    checkpoint.resolve(0, Resolution::approve()).unwrap();
    assert_eq!(advance(&session, &mut checkpoint).await, [OK]);
    let expected = ["outer false", "gate false", "outer pending", "outer true", "gate true", "gate ok", "outer ok"];
    assert_eq!(*seen.lock().unwrap(), expected);
}

#[tokio::test(start_paused = true)]
async fn events_and_the_timeline_tell_a_deferred_call_from_one_behind_it() {
    let session = deferring(builder());
    let mut events = session.events();
    paused(&session, [ask("w:a"), hold("r:a", 0), hold("w:b", 5)]).await;
    let events = Vec::from_iter(events.drain());
    let life = |number| {
        let kinds = events.iter().filter(|event| event.number() == number).map(|event| match event.kind() {
            EventKind::Queued { .. } => "queued".to_owned(),
            EventKind::Deferred { .. } => "deferred".to_owned(),
            EventKind::Ended { outcome, .. } => outcome.status().to_string(),
            other => format!("{other:?}"),
        });
        Vec::from_iter(kinds).join(" ")
    };
    assert_eq!([life(1), life(2)], ["queued deferred pending", "queued pending"]);
    let timeline = Timeline::from_iter(events);
    let table = timeline.to_string();
    let ends = Vec::from_iter(table.lines().skip(1).take(3).map(|line| line.split_whitespace().last().unwrap()));
    assert_eq!(ends, ["deferred", "pending", "ok"]);
    assert!(timeline.to_svg().contains("deferred"));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_was_with_the_approver_when_its_advance_was_dropped_is_still_pending() {
    let (silent, mut checkpoint) =
        (builder().approver(|_| std::future::pending()).build().unwrap(), Checkpoint::new([ask("w:a")]));
    timeout(millis(10), silent.advance(&mut checkpoint)).await.unwrap_err();
    assert_eq!(statuses(checkpoint.outcomes()), [Pending]);
    assert_eq!(advance(&session(), &mut checkpoint).await, [Status::Ok]);
}

#[tokio::test(start_paused = true)]
async fn a_repair_from_before_the_pause_is_listed_once() {
    let quoted = |then| call("work", json!({ "claims": "w:a", "ms": "0", "then": then }));
    let session = deferring(builder());
    let mut checkpoint = paused(&session, [quoted("ask"), quoted("ok")]).await;
    advance(&session, &mut checkpoint).await;
    checkpoint.resolve(0, Resolution::approve()).unwrap();
    assert_eq!(advance(&session, &mut checkpoint).await, [Status::Ok; 2]);
    assert_eq!(Vec::from_iter(checkpoint.outcomes().iter().map(|outcome| outcome.repairs().len())), [1, 1]);
}

/// Keep one of two groups, and panic.
#[tool(access = access("w:a w:b"))]
async fn narrow_and_panic(#[call] call: &CallHandle) {
    call.narrow(access("w:a")).unwrap();
    panic!("it broke");
}

#[tokio::test(start_paused = true)]
async fn a_fault_from_before_the_pause_skips_nothing_that_the_call_had_given_up() {
    let session = deferring(local());
    let calls = [call("narrow_and_panic", json!({})), ask("w:c"), hold("r:c r:b", 0), hold("r:c r:a", 0)];
    let mut checkpoint = paused(&session, calls).await;
    checkpoint.resolve(1, Resolution::approve()).unwrap();
    assert_eq!(advance(&session, &mut checkpoint).await, [Status::Panicked, Status::Ok, Status::Ok, Skipped]);
}

/// Hand out the child session, which is closed once this returns.
#[tool]
async fn hand_out(#[call] call: &CallHandle, #[state] child: &OnceLock<Session>) {
    child.get_or_init(|| call.session());
}

#[tokio::test(start_paused = true)]
async fn a_call_that_awaits_is_cancelled_with_the_session_that_advances_it() {
    let session = deferring(local());
    let mut checkpoint = paused(&session, [ask("w:a")]).await;
    session.run([call("hand_out", json!({}))]).await;
    let closed = session.state::<OnceLock<Session>>().unwrap();
    assert_eq!(advance(closed.get().unwrap(), &mut checkpoint).await, [Cancelled]);
}

#[test]
fn the_key_of_a_checkpoint_is_random_in_both_halves() {
    let key = || serde_json::to_value(Checkpoint::new([])).unwrap()["key"].as_str().unwrap().to_owned();
    let (one, other) = (key(), key());
    assert!(one[..16] != other[..16] && one[16..] != other[16..], "{one} and {other}");
}
