//! Keeps a call's claims and guards for work that outlives its outcome.

use std::sync::{Mutex, OnceLock};

use super::Session;
use crate::contain::{discard, lock};
use crate::order::Ticket;

/// Shared by all that work for one call: its runner, a blocking tool's thread, which cannot be
/// stopped, a request that a server may still be working on, and a child session that has either. The
/// last of them to let go frees the call.
#[derive(Default)]
pub(crate) struct Hold {
    guards: Mutex<Guards>,
    /// Set by the runner before it lets go, if it has left the call lingering in the machine.
    lingering: OnceLock<(Session, Ticket)>,
}

impl Hold {
    pub(super) fn keep(&self, guards: Guards) {
        lock(&self.guards).append(guards);
    }

    pub(super) fn linger(&self, session: Session, call: Ticket) {
        self.lingering.get_or_init(|| (session, call));
    }

    /// Drops the guards, and returns the call if the machine must still release it.
    pub(super) fn let_go(&mut self) -> Option<(Session, Ticket)> {
        drop(std::mem::take(&mut self.guards));
        self.lingering.take()
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if let Some((session, call)) = self.let_go() {
            session.feed(|state| state.let_go(call));
        }
    }
}

/// Guards, which are dropped latest first.
#[derive(Default)]
pub(super) struct Guards(Vec<Box<dyn Send>>);

impl Guards {
    pub(super) fn push(&mut self, guard: impl Send + 'static) {
        self.0.push(Box::new(guard));
    }

    pub(super) fn append(&mut self, mut other: Self) {
        self.0.append(&mut other.0);
    }
}

impl Drop for Guards {
    fn drop(&mut self) {
        while let Some(guard) = self.0.pop() {
            discard(guard);
        }
    }
}
