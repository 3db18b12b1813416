//! Where a call runs: on the runtime of its own turn, and never in the surroundings of whoever freed it.

use std::sync::{Mutex, mpsc};

use serde_json::json;
use tokio::runtime::{Builder, Handle, Runtime};
use tool_runtime::Status::{Cancelled, Interrupted, Ok as Done, Panicked, Skipped};
use tool_runtime::{Call, Session, Turn, tool};
use tracing::Span;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::SubscriberExt;

use crate::support::*;

tokio::task_local!(static USER: &'static str);

/// Name the user and the span, before and after a suspension.
#[tool(concurrency = "read", group = "a")]
async fn surroundings() -> [(&'static str, &'static str); 2] {
    let look =
        || (USER.try_with(|user| *user).unwrap_or_default(), Span::current().metadata().map_or("", |span| span.name()));
    let before = look();
    tokio::task::yield_now().await;
    [before, look()]
}

/// Name the runtime.
#[tool(group = "a")]
async fn which_runtime() -> String {
    Handle::current().id().to_string()
}

struct Gate(mpsc::Sender<()>, Mutex<mpsc::Receiver<()>>);

/// Say that it has begun, block until the gate opens, and then write.
#[tool(blocking, group = "store")]
fn gated(#[state] gate: &Gate, #[state] store: &Store) {
    gate.0.send(()).unwrap();
    gate.1.lock().unwrap().recv().unwrap();
    store.0.lock().unwrap().insert("late".to_owned(), "written".to_owned());
}

/// A session, the news that `gated` has begun, and its gate.
fn own() -> (Session, mpsc::Receiver<()>, mpsc::Sender<()>) {
    let ((begin, begun), (open, gate)) = (mpsc::channel(), mpsc::channel());
    (with(module_path!()).state(Gate(begin, Mutex::new(gate))).timeout(millis(60_000)).build().unwrap(), begun, open)
}

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_time().start_paused(true).build().unwrap()
}

fn turn_on(runtime: &Runtime, session: &Session, calls: impl IntoIterator<Item = Call>) -> Turn {
    let _inside = runtime.enter();
    let mut turn = session.turn();
    calls.into_iter().for_each(|call| turn.submit(call));
    turn
}

/// What Bob's call sees when it has waited for Alice's, for each way in which hers can free it.
async fn surroundings_behind_another_user() -> Vec<[(String, String); 2]> {
    let mut seen = Vec::new();
    for way in ["end at once", "end later", "cancel", "drop"] {
        let session = own().0;
        let (mut alice, mut bob) = (session.streaming_turn(), session.turn());
        alice.submit(hold("w:a", u64::from(way == "end later")));
        tracing::info_span!("bob").in_scope(|| USER.sync_scope("bob", || bob.submit(call("surroundings", json!({})))));
        let free = async {
            match way {
                "cancel" => alice.canceller().cancel(),
                "drop" => drop(alice),
                _ => drop(alice.finish().await),
            }
        };
        USER.scope("alice", tracing::Instrument::instrument(free, tracing::info_span!("alice"))).await;
        seen.push(serde_json::from_str(bob.finish().await[0].text()).unwrap());
    }
    seen
}

#[tokio::test(start_paused = true)]
async fn a_call_never_sees_the_task_locals_of_whoever_freed_it() {
    for seen in surroundings_behind_another_user().await {
        assert_eq!(seen.map(|(user, _)| user), ["", ""]);
    }
}

#[tokio::test(start_paused = true)]
async fn without_a_span_of_its_own_a_call_runs_in_that_of_its_submitter() {
    let others_only = tracing_subscriber::registry().with(filter_fn(|what| what.target() != "tool_runtime"));
    // With a single subscriber, another test's thread could decide that nobody wants the spans.
    let _guards =
        (tracing::subscriber::set_default(others_only), tracing::Dispatch::new(tracing_subscriber::registry()));
    for seen in surroundings_behind_another_user().await {
        assert_eq!(seen.map(|(_, span)| span), ["bob", "bob"]);
    }
}

#[test]
fn a_call_runs_on_its_own_runtime_while_the_one_that_freed_it_is_idle_or_gone() {
    for shut_down in [false, true] {
        let (session, a, b) = (own().0, runtime(), runtime());
        let first = turn_on(&a, &session, [hold("w:a", 5)]);
        let second = turn_on(&b, &session, [hold("w:a", 5), call("which_runtime", json!({}))]);
        assert_eq!(statuses(&a.block_on(first.finish())), [Done]);
        let _idle = (!shut_down).then_some(a);
        let outcomes = b.block_on(async { tokio::time::timeout(millis(1000), second.finish()).await }).unwrap();
        assert_eq!(texts(&outcomes), ["w:a", &b.handle().id().to_string()]);
    }
}

#[test]
fn an_idle_runtime_holds_up_only_the_calls_that_wait_for_its_own() {
    let (session, idle, busy) = (own().0, runtime(), runtime());
    let first = turn_on(&busy, &session, [hold("w:a", 5)]);
    let stalled = turn_on(&idle, &session, [hold("w:a", 0)]);
    busy.block_on(async {
        first.finish().await;
        assert_eq!(starts(&session, [hold("w:b", 5), hold("w:b", 5)]).await, [0, 5]);
        assert!(tokio::time::timeout(millis(1000), session.run([hold("r:a", 0)])).await.is_err());
    });
    assert_eq!(statuses(&idle.block_on(stalled.finish())), [Done]);
}

#[test]
fn any_number_of_turns_on_a_runtime_that_is_gone_are_cancelled() {
    let (session, gone, alive) = (own().0, runtime(), runtime());
    let first = turn_on(&alive, &session, [hold("w:a", 5)]);
    let orphans = Vec::from_iter((0..5000).map(|_| turn_on(&gone, &session, [hold("w:a", 0)])));
    drop(gone);
    alive.block_on(async {
        assert_eq!(statuses(&session.run([hold("r:a", 0)]).await), [Done]);
        assert_eq!(statuses(&first.finish().await), [Done]);
        for orphan in orphans {
            assert_eq!(statuses(&orphan.finish().await), [Cancelled]);
        }
    });
}

#[test]
fn a_thread_keeps_its_claims_when_its_runtime_shuts_down() {
    let ((session, begun, open), gone, alive) = (own(), runtime(), runtime());
    let writer = turn_on(&gone, &session, [call("gated", json!({}))]);
    begun.recv().unwrap();
    gone.shutdown_background();
    assert_eq!(statuses(&alive.block_on(writer.finish())), [Interrupted]);
    let reader = turn_on(&alive, &session, [get("late")]);
    open.send(()).unwrap();
    assert_eq!(texts(&alive.block_on(reader.finish())), ["written"]);
}

#[test]
fn a_timeout_on_a_runtime_without_timers_fails_its_call_and_spares_the_session() {
    let (session, bare) = (own().0, Builder::new_current_thread().build().unwrap());
    let outcomes = unless_stuck(move || {
        let first = bare.block_on(session.run([call("surroundings", json!({})), hold("w:a", 0)]));
        [first, bare.block_on(session.run([hold("w:b", 1), hold("r:b", 0), hold("w:a", 0)]))].concat()
    });
    assert_eq!(statuses(&outcomes), [Panicked, Done, Panicked, Skipped, Done]);
    assert!(outcomes[0].text().ends_with("build the runtime with `enable_time`."), "{outcomes:?}");
}

#[test]
#[should_panic = "calls need a tokio runtime"]
fn a_call_that_is_submitted_outside_any_runtime_says_so() {
    session().turn().submit(hold("w:a", 0));
}
