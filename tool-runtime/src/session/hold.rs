//! Keeps a call's claims and guards for work that outlives its outcome.

use std::sync::{Mutex, OnceLock};

use super::handle::CallHandle;
use super::hook::Guards;
use crate::contain::lock;

/// Shared by all that work for one call: its runner, a blocking tool's thread, which cannot be
/// stopped, and a child session that has such a thread. The last of them to let go frees the call.
#[derive(Default)]
pub(super) struct Hold {
    guards: Mutex<Guards>,
    /// Set by the runner before it lets go, if it has left the call lingering in the machine.
    lingering: OnceLock<CallHandle>,
}

impl Hold {
    pub(super) fn keep(&self, guards: Guards) {
        lock(&self.guards).append(guards);
    }

    pub(super) fn linger(&self, call: CallHandle) {
        self.lingering.get_or_init(|| call);
    }

    /// Drops the guards, and returns the call if the machine must still release it.
    pub(super) fn let_go(&mut self) -> Option<CallHandle> {
        drop(std::mem::take(&mut self.guards));
        self.lingering.take()
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if let Some(call) = self.let_go() {
            call.0.session.feed(|state| state.machine.release(call.0.ticket));
        }
    }
}
