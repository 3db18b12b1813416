//! What a user interface is told about a call.

use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use crate::call::{Call, Outcome};
use crate::order::Access;

/// Something that happened to a call.
///
/// Each call is `Queued`, perhaps `Started`, reports any `Progress` and narrowing, and is `Ended`. In a turn that
/// pauses, it may end as [pending](crate::Status::Pending), and then begins anew under another number.
#[derive(Clone, Debug)]
pub struct Event {
    pub(super) number: u64,
    pub(super) subject: Arc<Subject>,
    pub(super) time: Instant,
    pub(super) kind: EventKind,
}

/// What all the events of one call share.
#[derive(Debug)]
pub(super) struct Subject {
    pub(super) parent: Option<u64>,
    /// Its position in its turn.
    pub(super) index: usize,
    pub(super) call: Call,
}

/// Gets the events of some calls as they happen. That may be under a session's lock, so it runs no code of a user.
pub(crate) trait Listener: Send + Sync {
    /// Takes `event` unless it `is_late`, which it asks under a lock of its own. Adds those to wake to `readers`.
    fn post(&self, event: Event, is_late: &dyn Fn() -> bool, readers: &mut Vec<Waker>);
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
        /// The call whose end or narrowing let this one start, by freeing a claim or a place under a limit.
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
        /// The time until the tool started: claims, approval, a domain, limits and hooks.
        waited: Duration,
        /// The time from then on.
        ran: Duration,
    },
    /// The tool called [`CallHandle::narrow`](crate::CallHandle::narrow).
    #[non_exhaustive]
    Narrowed {
        /// The claims that it has kept.
        access: Access,
    },
    /// The call awaits a [resolution](crate::Resolution). `Ended` follows at once.
    #[non_exhaustive]
    Deferred {},
    /// The call is free in its session, and waits for one of another session of its [domain](crate::Domain).
    #[non_exhaustive]
    Contended {},
}

impl Event {
    /// Identifies the call within its session and all child sessions, which its id may not.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The number of the call in whose child session this call runs.
    pub fn parent(&self) -> Option<u64> {
        self.subject.parent
    }

    /// The call's position in its turn.
    pub(crate) fn index(&self) -> usize {
        self.subject.index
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
