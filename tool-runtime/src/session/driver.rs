//! Starts the calls that the scheduler frees, one after the other.
//!
//! There is no task per session. Whoever frees a call starts it, unless somebody else is starting
//! calls already. A call is polled in place, and gets a task of its own only if it suspends. So
//! each runs up to its first suspension before the next begins, on any kind of runtime.

use std::future::poll_fn;
use std::sync::{Arc, MutexGuard};
use std::task::{Context, Poll, Waker};

use tokio::runtime::Handle;

use super::runner::{self, Ending};
use super::scheduler::{Chore, Scheduler, Start};
use super::{CallHandle, Session, wording};
use crate::contain::{BoxFuture, discard, lock};
use crate::order::Ticket;

/// How many calls one task starts before it leaves the rest to a new one.
const BATCH: usize = 128;

impl Session {
    #[inline]
    pub(super) fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// Changes the scheduler, and then does the chores outside its lock.
    #[inline]
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut Scheduler) -> T) -> T {
        let mut scheduler = lock(&self.0.scheduler);
        let result = change(&mut scheduler);
        if scheduler.chores.is_empty() {
            drop(scheduler);
        } else {
            self.do_chores(scheduler);
        }
        if self.0.parent.is_some() {
            self.0.changed.notify_waiters();
        }
        result
    }

    #[cold]
    fn do_chores(&self, mut scheduler: MutexGuard<'_, Scheduler>) {
        let chores = std::mem::take(&mut scheduler.chores);
        drop(scheduler);
        for chore in chores {
            match chore {
                Chore::Discard(call, job) => discard((job, call.close_child(), call)),
                Chore::Cancel(call) => call.cancel(),
                Chore::EndTurn { turn, keep_updates } => {
                    for (_, message) in self.config().contexts.end_turn(turn, keep_updates) {
                        tracing::error!(message, "a context update of a dropped turn panicked");
                    }
                }
            }
        }
    }

    /// Changes the scheduler, and starts the calls that this frees. Needs a runtime.
    #[inline]
    pub(super) fn drive(&self, change: impl FnOnce(&mut Scheduler)) {
        // With its task's budget spent, a tool would suspend before it could queue for a lock.
        if !tokio::task::coop::has_budget_remaining() {
            return self.drive_elsewhere(change);
        }
        let first = self.update(|scheduler| {
            change(scheduler);
            if scheduler.starting { None } else { take_next(scheduler) }
        });
        self.start_from(first);
    }

    /// Like [`Self::drive`], but no tool runs on this stack, which may be unwinding or belong to
    /// no runtime.
    pub(super) fn drive_elsewhere(&self, change: impl FnOnce(&mut Scheduler)) {
        let runtime = self.update(|scheduler| {
            change(scheduler);
            let wanted = !scheduler.starting && scheduler.has_candidate();
            scheduler.starting |= wanted;
            wanted.then(|| scheduler.runtime.clone())
        });
        if let Some(runtime) = runtime {
            let relay = Relay(Some(self.clone()));
            let runtime = Handle::try_current().ok().or(runtime).expect("calls need a tokio runtime");
            runtime.spawn(async move { relay.run() });
        }
    }

    /// Starts `next` and all that follow it. The caller has set [`Scheduler::starting`].
    #[inline]
    fn start_from(&self, mut next: Option<Start>) {
        let mut started = 0;
        while let Some(start) = next {
            let mut running = Running::new(start);
            let ticket = running.ticket;
            // The handle outlives the change below, so that nothing is dropped under the lock.
            let (ending, _handle) = match running.poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(ending) => (Some(ending), Some(running)),
                Poll::Pending => {
                    tokio::spawn(running.finish());
                    (None, None)
                }
            };
            let record = |scheduler: &mut Scheduler| {
                if let Some(ending) = ending {
                    ending.record(ticket, scheduler);
                }
            };
            started += 1;
            if started == BATCH || !tokio::task::coop::has_budget_remaining() {
                return self.drive_elsewhere(|scheduler| {
                    record(scheduler);
                    scheduler.starting = false;
                });
            }
            next = self.update(|scheduler| {
                record(scheduler);
                take_next(scheduler)
            });
        }
    }

    /// Cancels all turns of a child session, now and in future.
    pub(super) fn close(&self) {
        self.drive_elsewhere(|scheduler| scheduler.close(self.address()));
    }

    /// Waits until `condition` holds in a child session.
    pub(super) async fn until(&self, condition: fn(&Scheduler) -> bool) {
        loop {
            let changed = self.0.changed.notified();
            if condition(&lock(&self.0.scheduler)) {
                return;
            }
            changed.await;
        }
    }
}

#[inline]
fn take_next(scheduler: &mut Scheduler) -> Option<Start> {
    let next = scheduler.next();
    scheduler.starting = next.is_some();
    next
}

/// The duty to start calls, on its way to a new task. A runtime that shuts down drops it.
struct Relay(Option<Session>);

impl Relay {
    fn run(mut self) {
        if let Some(session) = self.0.take() {
            session.start_from(session.update(take_next));
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        if let Some(session) = self.0.take() {
            lock(&session.0.scheduler).starting = false;
        }
    }
}

/// A started call. It ends in the scheduler even if a runtime that shuts down drops it.
struct Running {
    ticket: Ticket,
    call: CallHandle,
    /// `None` once it has returned.
    future: Option<BoxFuture<'static, Ending>>,
}

impl Running {
    #[inline]
    fn new(start: Start) -> Self {
        Self { ticket: start.ticket, call: start.call.clone(), future: Some(runner::run(start)) }
    }

    #[inline]
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Ending> {
        let future = self.future.as_mut().expect("a call is not polled after its end");
        let poll = self.call.enter(|| future.as_mut().poll(cx));
        if poll.is_ready() {
            self.future = None;
        }
        poll
    }

    async fn finish(mut self) {
        let ending = poll_fn(|cx| self.poll(cx)).await;
        self.call.0.session.drive(|scheduler| ending.record(self.ticket, scheduler));
    }
}

impl Drop for Running {
    #[inline]
    fn drop(&mut self) {
        if let Some(future) = self.future.take() {
            discard(future);
            self.call.cancel();
            let answer = (!self.call.is_answered()).then(wording::interrupted);
            self.call.0.session.drive_elsewhere(|scheduler| scheduler.end(self.ticket, answer));
        }
    }
}
