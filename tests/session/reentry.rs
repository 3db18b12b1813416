//! Code that a session calls back, and that may use the session in turn.

use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Wake, Waker};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::runtime::Builder;
use tool_runtime::{Call, Session, Status, tool};
use tracing::span::{Attributes, Id, Record};
use tracing_subscriber::layer::{self, Layer, SubscriberExt};
use tracing_subscriber::registry::Registry;

use crate::support::*;

/// Takes the session's lock whenever it is called, and counts that.
struct Meddler(Session, AtomicUsize);

impl Meddler {
    fn meddle(&self) {
        drop((self.0.turn(), self.0.events()));
        self.1.fetch_add(1, Ordering::Relaxed);
    }
}

impl Wake for Meddler {
    fn wake(self: Arc<Self>) {
        self.meddle();
    }
}

struct Subscriber(Arc<Meddler>);

impl Layer<Registry> for Subscriber {
    fn on_new_span(&self, _: &Attributes<'_>, _: &Id, _: layer::Context<'_, Registry>) {
        self.0.meddle();
    }

    fn on_record(&self, _: &Id, _: &Record<'_>, _: layer::Context<'_, Registry>) {
        self.0.meddle();
    }

    fn on_enter(&self, _: &Id, _: layer::Context<'_, Registry>) {
        self.0.meddle();
    }

    fn on_close(&self, _: Id, _: layer::Context<'_, Registry>) {
        self.0.meddle();
    }
}

/// Calls that end in each way: at once, later, refused, cut short and skipped.
fn each_ending() -> [Call; 5] {
    [hold("w:a", 0), hold("w:a", 5), Call::new("", "nothing", ""), hold_then("w:a", 5, "panic"), hold("r:a", 0)]
}

/// Runs `test` on a paused clock, and returns how often it had the meddler called.
fn meddled(test: impl AsyncFnOnce(&Session, Arc<Meddler>) + Send + 'static) -> usize {
    unless_stuck(|| {
        let session = with(module_path!()).build().unwrap();
        let meddler = Arc::new(Meddler(session.clone(), AtomicUsize::new(0)));
        let runtime = Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(test(&session, meddler.clone()));
        meddler.1.load(Ordering::Relaxed)
    })
}

#[test]
fn the_waker_of_a_turn_may_use_the_session() {
    let count = meddled(async |session, meddler| {
        let (mut run, waker) = (pin!(session.run(each_ending())), Waker::from(meddler));
        while run.as_mut().poll(&mut Context::from_waker(&waker)).is_pending() {
            sleep(1).await;
        }
    });
    assert!(count >= 1);
}

#[test]
fn the_waker_of_a_subscription_may_use_the_session() {
    let count = meddled(async |session, meddler| {
        let (mut events, mut turn, waker) = (session.events(), session.turn(), Waker::from(meddler));
        for call in each_ending() {
            for step in [Some(call), None] {
                events.drain().for_each(drop);
                assert!(pin!(events.recv()).poll(&mut Context::from_waker(&waker)).is_pending());
                match step {
                    Some(call) => turn.submit(call),
                    None => sleep(10).await,
                }
            }
        }
    });
    assert_eq!(count, 7, "five calls are submitted, and two end later");
}

#[test]
fn a_tracing_subscriber_may_use_the_session() {
    let count = meddled(async |session, meddler| {
        let subscriber = tracing::subscriber::set_default(Registry::default().with(Subscriber(meddler)));
        // With a single subscriber, another test's thread could decide that nobody wants the spans.
        let _guards = (subscriber, tracing::Dispatch::new(Registry::default()));
        assert_eq!(session.run(each_ending()).await[4].status(), Status::Skipped);
    });
    assert!(count >= 15, "each span is opened, recorded in and closed");
}

static ON_DROP: OnceLock<Arc<Meddler>> = OnceLock::new();

#[derive(Deserialize, JsonSchema)]
struct Clingy;

impl Drop for Clingy {
    fn drop(&mut self) {
        ON_DROP.get().unwrap().meddle();
    }
}

/// Take a value that uses the session when it is dropped.
#[tool(group = "a")]
async fn cling(values: Vec<Clingy>) {
    drop(values);
}

#[test]
fn the_arguments_of_a_call_that_never_runs_may_use_the_session_as_they_are_dropped() {
    let count = meddled(async |session, meddler| {
        ON_DROP.get_or_init(|| meddler);
        let clingy = call("cling", json!({ "values": [null] }));
        assert_eq!(session.run([hold_then("w:a", 5, "panic"), clingy.clone()]).await[1].status(), Status::Skipped);
        session.streaming_turn().submit(clingy);
    });
    assert_eq!(count, 2);
}
