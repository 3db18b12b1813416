//! The stream of events for a user interface.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use crate::call::{Call, Outcome};
use crate::contain::lock;
use crate::order::Access;

/// Something that happened to a call.
///
/// Each call is `Queued`, perhaps `Started`, reports any `Progress`, and is `Ended`.
#[derive(Clone, Debug)]
pub struct Event {
    pub(super) subject: Arc<Subject>,
    pub(super) time: Instant,
    pub(super) kind: EventKind,
}

#[derive(Debug)]
pub(super) struct Subject {
    pub(super) number: u64,
    pub(super) parent: Option<u64>,
    pub(super) call: Call,
}

/// What an [`Event`] reports. Calls are named by their [numbers](Event::number).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum EventKind {
    /// The call was submitted.
    #[non_exhaustive]
    Queued {
        /// Its claims. A call that is refused at once has none.
        access: Access,
        /// The unfinished calls that it conflicts with: the latest 32, in call order.
        behind: Vec<u64>,
    },
    /// The tool began to run.
    #[non_exhaustive]
    Started {
        /// The call whose end let this one start, by freeing a claim or a place under a limit.
        after: Option<u64>,
    },
    /// The tool called [`CallHandle::progress`](crate::CallHandle::progress).
    #[non_exhaustive]
    Progress {
        /// How much is done.
        done: f64,
        /// Out of how much, if that is known.
        total: Option<f64>,
        /// What the tool is doing.
        message: String,
    },
    /// The call has its outcome.
    #[non_exhaustive]
    Ended {
        /// The outcome.
        outcome: Outcome,
        /// The time until the tool started: claims, approval, limits and hooks.
        waited: Duration,
        /// The time from then on.
        ran: Duration,
    },
}

impl Event {
    /// Identifies the call within its session and all child sessions, which its id may not.
    pub fn number(&self) -> u64 {
        self.subject.number
    }

    /// The number of the call in whose child session this call runs.
    pub fn parent(&self) -> Option<u64> {
        self.subject.parent
    }

    /// The call, after any repairs.
    pub fn call(&self) -> &Call {
        &self.subject.call
    }

    /// When it happened, by tokio's clock.
    pub fn time(&self) -> Instant {
        self.time
    }

    /// What happened.
    pub fn kind(&self) -> &EventKind {
        &self.kind
    }
}

/// A subscription from [`Session::events`](crate::Session::events).
///
/// No call ever waits for it and no event is dropped, so events pile up until they are read.
/// Drop a subscription that you no longer read.
#[derive(Debug)]
pub struct Events(UnboundedReceiver<Event>);

impl Events {
    pub(super) fn channel() -> (UnboundedSender<Event>, Self) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (sender, Self(receiver))
    }

    /// Waits for the next event. Returns `None` once the session and its calls are gone.
    pub async fn recv(&mut self) -> Option<Event> {
        self.0.recv().await
    }

    /// Takes the events that have arrived, without waiting.
    pub fn drain(&mut self) -> impl Iterator<Item = Event> {
        std::iter::from_fn(|| self.0.try_recv().ok())
    }
}

#[derive(Default)]
pub(super) struct Listeners {
    /// Spares a session without listeners the lock.
    any: AtomicBool,
    senders: Mutex<Vec<UnboundedSender<Event>>>,
}

impl Listeners {
    pub(super) fn subscribe(&self) -> Events {
        let (sender, events) = Events::channel();
        let mut senders = lock(&self.senders);
        senders.push(sender);
        self.any.store(true, Ordering::Relaxed);
        events
    }

    #[inline]
    pub(super) fn current(&self) -> Vec<UnboundedSender<Event>> {
        if !self.any.load(Ordering::Relaxed) {
            return Vec::new();
        }
        let mut senders = lock(&self.senders);
        senders.retain(|sender| !sender.is_closed());
        self.any.store(!senders.is_empty(), Ordering::Relaxed);
        senders.clone()
    }
}
