//! How a process shows that it is alive, and learns that others may think otherwise.
//!
//! It renews a lease at each [`BEAT`]. Others take it for dead a [`TERM`] after the last renewal that they can see, and
//! it stops trusting the lease sooner, counting from before it asked. So its calls are cancelled before a successor
//! begins, wherever a message was lost, and no two clocks are compared.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use crate::contain::lock;
use crate::numbers::random;

pub(crate) const BEAT: Duration = Duration::from_secs(1);
pub(crate) const TRUST: Duration = Duration::from_secs(6);
pub(super) const TERM: Duration = Duration::from_secs(10);

/// Whoever renews it also ends it on time, and stops once nobody else has it. One that has ended stays so.
pub(crate) struct Lease {
    /// The name of the holder.
    pub(crate) id: i64,
    /// Absent once it has ended. This is the system's clock, since that of tokio can be paused.
    until: Mutex<Option<Instant>>,
    ended: Notify,
}

impl Lease {
    /// A lease that is about to be asked for.
    pub(super) fn new() -> Arc<Self> {
        let until = Mutex::new(Some(Instant::now() + TRUST));
        Arc::new(Self { id: (random() >> 1).cast_signed(), until, ended: Notify::new() })
    }

    /// Until when it can be trusted, if it still can.
    pub(super) fn until(&self) -> Option<Instant> {
        lock(&self.until).filter(|&until| Instant::now() < until)
    }

    pub(crate) fn is_live(&self) -> bool {
        self.until().is_some()
    }

    /// A renewal has succeeded that was `asked` for then.
    pub(super) fn renew(&self, asked: Instant) {
        let mut until = lock(&self.until);
        *until = until.filter(|&until| Instant::now() < until).map(|_| asked + TRUST);
    }

    pub(crate) fn end(&self) {
        *lock(&self.until) = None;
        self.ended.notify_waiters();
    }

    /// Each poll looks at the clock, so a process that was frozen does nothing more before it notices.
    pub(crate) async fn lost(self: Arc<Self>) {
        let mut ended = pin!(self.ended.notified());
        poll_fn(|cx| if self.is_live() { ended.as_mut().poll(cx) } else { Poll::Ready(()) }).await;
    }
}

/// Whether to go on renewing `lease`. Only the one who does hands out clones of it.
pub(super) fn is_needed(lease: &Arc<Lease>) -> bool {
    Arc::strong_count(lease) > 1 && lease.is_live()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_is_needed_while_it_is_live_and_somebody_else_has_it() {
        let lease = Lease::new();
        assert!(lease.is_live() && !is_needed(&lease));
        let held = lease.clone();
        assert!(is_needed(&lease));

        // The answer to a renewal has taken too long, and a later one does not bring it back.
        held.renew(Instant::now() - TRUST);
        held.renew(Instant::now());
        assert!(!lease.is_live() && !is_needed(&lease));
    }
}
