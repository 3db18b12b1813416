//! Cancels, timeouts and panics.

use std::sync::{Mutex, mpsc};

use serde_json::json;
use tokio::time::Instant;
use tool_runtime::Status::{Cancelled, Failed, Interrupted, Invalid, Ok as Done, Panicked, Skipped, TimedOut};
use tool_runtime::{Call, CallHandle, SessionBuilder, tool};

use crate::support::*;

struct Gate(Mutex<mpsc::Receiver<()>>);

/// Block until the gate opens, and then write.
#[tool(blocking, group = "store", timeout = "20ms")]
fn stuck(#[state] gate: &Gate, #[state] store: &Store, #[call] call: &CallHandle) {
    gate.0.lock().unwrap().recv().unwrap();
    store.0.lock().unwrap().insert("cancelled".to_owned(), call.is_cancelled().to_string());
}

/// Panic on a thread.
#[tool(blocking, group = "store")]
fn blocking_panic() {
    panic!("on a thread");
}

/// Panic while being classified.
#[tool(concurrency = "read", when = 1 / divisor > 0)]
async fn doubtful(divisor: u32) -> u32 {
    sleep(10).await;
    divisor
}

struct Bomb;

impl Drop for Bomb {
    fn drop(&mut self) {
        panic!("in a drop");
    }
}

/// Panic when dropped.
#[tool(group = "store", timeout = "10ms")]
async fn armed() {
    let _bomb = Bomb;
    sleep(1000).await;
}

/// Never suspend for long, and never end.
#[tool(concurrency = "read", timeout = "10ms")]
async fn spin() {
    loop {
        tokio::task::coop::consume_budget().await;
    }
}

fn own() -> (SessionBuilder, mpsc::Sender<()>) {
    let (open, gate) = mpsc::channel();
    (with(module_path!()).state(Gate(Mutex::new(gate))), open)
}

#[tokio::test(start_paused = true)]
async fn a_cancel_keeps_finished_results_and_tells_apart_what_may_have_run() {
    let session = builder().grace_period(millis(30)).build().unwrap();
    let (origin, mut turn) = (Instant::now(), session.turn());
    for call in [put("a", "1"), hold("w:store", 1000), put("b", "2"), hold_then("w:x", 1000, "heed"), hold("w:y", 70)] {
        turn.submit(call);
    }
    sleep(60).await;
    turn.canceller().cancel();
    turn.submit(hold("w:z", 0));
    let outcomes = turn.finish().await;
    assert_eq!(statuses(&outcomes), [Done, Interrupted, Cancelled, Done, Done, Cancelled]);
    assert_eq!(origin.elapsed(), millis(90));
    assert!(outcomes[1].text().contains("may have taken effect") && outcomes[2].text().starts_with("Not run"));
    assert_eq!(statuses(&session.run([get("a"), get("b")]).await), [Done, Failed]);
}

#[tokio::test(start_paused = true)]
async fn a_dropped_turn_starts_nothing_more_and_frees_its_claims_after_the_grace_period() {
    let session = builder().grace_period(millis(30)).build().unwrap();
    assert!(tokio::time::timeout(millis(10), session.run([hold("w:store", 1000), put("a", "1")])).await.is_err());
    assert_eq!(starts(&session, [hold("r:store", 0)]).await, [30]);
    assert_eq!(statuses(&session.run([get("a")]).await), [Failed]);
}

#[tokio::test(start_paused = true)]
async fn a_canceller_of_an_ended_turn_does_nothing_to_the_next() {
    let session = session();
    let old = session.turn();
    let canceller = old.canceller();
    old.finish().await;
    let mut turn = session.turn();
    turn.submit(put("a", "1"));
    turn.submit(put("a", "2"));
    canceller.cancel();
    assert_eq!(statuses(&turn.finish().await), [Done, Done]);
}

#[tokio::test(start_paused = true)]
async fn a_timeout_counts_running_time_only() {
    let session = builder().timeout(millis(100)).build().unwrap();
    assert_eq!(starts(&session, vec![hold("exclusive", 60); 3]).await, [0, 60, 120]);
    let outcome = &session.run([hold("read", 101)]).await[0];
    assert_eq!(
        (outcome.status(), outcome.text()),
        (TimedOut, "Cut short, and may have taken effect: the call timed out after 100ms.")
    );
}

#[tokio::test]
async fn a_tool_that_never_rests_still_times_out() {
    assert_eq!(statuses(&own().0.build().unwrap().run([call("spin", json!({}))]).await), [TimedOut]);
}

#[tokio::test(start_paused = true)]
async fn what_depends_on_a_writer_cut_short_is_skipped_for_that_turn() {
    let session = session();
    let calls = [
        hold_then("w:a", 5, "panic"),
        hold("r:a w:b", 1),
        hold("r:b", 1),
        hold("r:a r:c", 1),
        hold("w:c", 1),
        hold("", 1),
    ];
    let outcomes = session.run(calls).await;
    assert_eq!(statuses(&outcomes), [Panicked, Skipped, Skipped, Skipped, Done, Done]);
    assert!(outcomes[0].text().ends_with("the tool panicked: it broke"));
    assert!(outcomes[2].text().contains("the earlier call to `work` (id `id`), which panicked"), "{outcomes:?}");
    assert_eq!(statuses(&session.run([hold("r:a", 1)]).await), [Done]);
}

#[tokio::test(start_paused = true)]
async fn a_call_submitted_after_the_fault_is_skipped_too() {
    let mut turn = builder().timeout(millis(5)).build().unwrap().turn();
    turn.submit(hold("w:a", 10));
    sleep(20).await;
    turn.submit(hold("r:a", 1));
    let outcomes = turn.finish().await;
    assert_eq!(statuses(&outcomes), [TimedOut, Skipped]);
    assert!(outcomes[1].text().contains("which timed out"));
}

#[tokio::test(start_paused = true)]
async fn a_failure_or_a_reader_cut_short_skips_nothing() {
    let calls = [hold_then("w:store", 1, "fail"), hold_then("r:store", 1, "panic"), put("k", "1"), get("k")];
    assert_eq!(statuses(&session().run(calls).await), [Failed, Panicked, Done, Done]);
}

#[tokio::test(start_paused = true)]
async fn skipping_after_any_failure_is_an_option_and_spares_unrelated_calls() {
    let session = builder().skip_after_failure(true).build().unwrap();
    let outcomes = session.run([get("missing"), put("k", "1"), hold("w:other", 1)]).await;
    assert_eq!(statuses(&outcomes), [Failed, Skipped, Done]);
    assert!(outcomes[1].text().contains("which failed"));
    let calls = [hold("w:a", 5), hold("w:a", 5), Call::new("", "work", "{"), hold("", 1)];
    assert_eq!(statuses(&session.run(calls).await), [Done, Done, Invalid, Skipped]);
    let denying = builder().skip_after_failure(true).approver(async |_| tool_runtime::Decision::deny("no"));
    let outcomes = denying.build().unwrap().run([hold_then("w:a", 0, "ask"), hold("r:a", 0)]).await;
    assert!(outcomes[1].text().contains("which was denied"), "{outcomes:?}");
}

#[tokio::test(start_paused = true)]
async fn a_classifier_that_panics_makes_the_call_exclusive() {
    let calls = [1, 1, 0, 1].map(|divisor| call("doubtful", json!({ "divisor": divisor })));
    assert_eq!(starts(&own().0.build().unwrap(), calls).await, [0, 0, 10, 20]);
}

#[tokio::test]
async fn a_panic_in_a_drop_or_on_a_thread_stays_in_its_call() {
    let session = own().0.build().unwrap();
    assert_eq!(statuses(&session.run([call("armed", json!({})), get("a")]).await), [TimedOut, Skipped]);
    assert_eq!(statuses(&session.run([call("blocking_panic", json!({})), get("a")]).await), [Panicked, Skipped]);
    assert_eq!(statuses(&session.run([get("a")]).await), [Failed]);
}

#[tokio::test]
async fn a_blocking_tool_that_times_out_is_answered_at_once_and_keeps_its_claim() {
    let (builder, open) = own();
    let session = builder.build().unwrap();
    assert_eq!(statuses(&session.run([call("stuck", json!({})), get("cancelled")]).await), [TimedOut, Skipped]);
    let mut turn = session.turn();
    turn.submit(get("cancelled"));
    open.send(()).unwrap();
    assert_eq!(texts(&turn.finish().await), ["true"]);
}

#[test]
fn a_session_outlives_a_runtime_that_shut_down_under_it() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let session = session();
    let turn = runtime().block_on(async {
        let mut turn = session.turn();
        turn.submit(put("a", "1"));
        Some(turn)
    });
    assert_eq!(statuses(&runtime().block_on(turn.unwrap().finish())), [Interrupted]);
    assert_eq!(texts(&runtime().block_on(session.run([put("a", "2"), get("a")]))), ["written", "2"]);
}

#[test]
fn a_session_goes_on_after_a_runtime_shut_down_while_it_was_about_to_start_calls() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let (session, idle) = (session(), runtime());
    let mut turn = {
        let _inside = idle.enter();
        session.turn()
    };
    turn.submit(put("a", "1"));
    drop(idle);
    let outcomes = runtime().block_on(async { tokio::time::timeout(millis(1000), session.run([get("a")])).await });
    assert_eq!(texts(&outcomes.unwrap()), ["no such key"]);
    assert_eq!(statuses(&runtime().block_on(turn.finish())), [Cancelled]);
}

/// Leave a thread running in the child session.
#[tool(group = "store")]
async fn leave_stuck(#[call] handle: &CallHandle) -> String {
    handle.session().run([call("stuck", json!({}))]).await[0].status().to_string()
}

#[tokio::test]
async fn a_parent_keeps_its_claim_while_a_thread_of_its_child_runs() {
    let (builder, open) = own();
    let session = builder.build().unwrap();
    assert_eq!(texts(&session.run([call("leave_stuck", json!({}))]).await), ["timed out"]);
    let mut turn = session.turn();
    turn.submit(get("cancelled"));
    open.send(()).unwrap();
    assert_eq!(texts(&turn.finish().await), ["true"]);
}

#[tokio::test(start_paused = true)]
async fn a_call_between_two_faults_is_skipped_whichever_comes_first() {
    let calls = [hold_then("w:a/x", 20, "panic"), hold("r:a/x r:b", 1), hold_then("w:a/y", 5, "panic"), hold("r:a", 1)];
    let named = (1..).zip(calls).map(|(n, call)| Call::new(format!("c{n}"), call.name(), call.arguments()));
    let outcomes = session().run(Vec::from_iter(named)).await;
    assert_eq!(statuses(&outcomes), [Panicked, Skipped, Panicked, Skipped]);
    assert!(outcomes[3].text().contains("(id `c1`)"), "the earliest fault is named");
}
