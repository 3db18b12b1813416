//! Cancels from anywhere.

use std::fmt;
use std::sync::Arc;

use tokio::sync::Notify;

use super::Session;
use crate::schedule::TurnId;

/// Cancels a [`Turn`](crate::Turn), or what an [`Agent`](crate::llm::Agent) is doing, from any thread.
#[derive(Clone)]
pub struct Canceller(Target);

#[derive(Clone)]
enum Target {
    Turn(Session, TurnId),
    Waiters(Arc<Notify>),
}

impl Canceller {
    pub(super) fn of_turn(session: Session, turn: TurnId) -> Self {
        Self(Target::Turn(session, turn))
    }

    pub(crate) fn notifying(waiters: Arc<Notify>) -> Self {
        Self(Target::Waiters(waiters))
    }

    /// Keeps queued calls from starting, and gives running calls the grace period. Finished
    /// results are kept, and the session stays usable. It does nothing once the work has ended.
    pub fn cancel(&self) {
        match &self.0 {
            Target::Turn(session, turn) => session.feed(|state| state.machine.cancel(*turn)),
            Target::Waiters(waiters) => waiters.notify_waiters(),
        }
    }
}

impl fmt::Debug for Canceller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Canceller").finish_non_exhaustive()
    }
}
