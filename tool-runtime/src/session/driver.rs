//! Feeds the machine, and starts the calls that come due.
//!
//! There is no task for a session. A call is polled in place, by its own submitter or by one of the
//! session's tasks on its runtime, and gets a task of its own only if it suspends. So each runs up to
//! its first suspension before the next of that runtime begins.

use std::pin::Pin;
use std::sync::MutexGuard;
use std::task::{Context, Poll, ready};

use tokio::runtime::Id;

use super::Session;
use super::effect::{self, Effect};
use super::lanes::Starter;
use super::runner::Runner;
use super::state::{Start, State};
use crate::contain::lock;

impl Session {
    /// Gives an input to the machine, and does what follows. No tool runs on this stack, which may be
    /// unwinding or belong to no runtime.
    #[inline(always)]
    pub(super) fn feed<T>(&self, input: impl FnOnce(&mut State) -> T) -> T {
        let mut state = lock(&self.0.shared.state);
        let result = input(&mut state);
        self.leave(state);
        result
    }

    /// Asks the state a question. Nothing follows from that, so the caller may hold another lock.
    pub(super) fn peek<T>(&self, question: impl FnOnce(&State) -> T) -> T {
        question(&lock(&self.0.shared.state))
    }

    #[inline(always)]
    fn leave(&self, state: MutexGuard<'_, State>) {
        if state.has_more() {
            effect::run(self.unlock(state));
        }
    }

    /// Like [`Self::feed`], but leaves the effects to the caller.
    pub(super) fn feed_only<T>(&self, input: impl FnOnce(&mut State) -> T) -> (T, Vec<Effect>) {
        let mut state = lock(&self.0.shared.state);
        (input(&mut state), self.unlock(state))
    }

    fn unlock(&self, mut state: MutexGuard<'_, State>) -> Vec<Effect> {
        state.carry_out(self, &mut { Starter::NOWHERE });
        state.take_effects()
    }

    /// Like [`Self::feed`], but starts on this stack the calls that `starter` takes.
    #[inline(always)]
    pub(super) fn drive(&self, starter: &mut Starter, input: impl FnOnce(&mut State)) {
        let mut state = lock(&self.0.shared.state);
        input(&mut state);
        self.start_calls(state, starter);
    }

    fn start_calls(&self, mut state: MutexGuard<'_, State>, starter: &mut Starter) {
        let mut next = state.next_start(self, starter);
        self.leave(state);
        while let Some(Start { call, job, begun }) = next {
            // It outlives the lock, since it may have the last handle of its call.
            let mut runner = Runner::new(call);
            let mut state = if runner.start(job, begun).is_ready() {
                let mut state = lock(&self.0.shared.state);
                runner.record(&mut state);
                state
            } else {
                let runtime = starter.runtime.expect("calls start within a runtime");
                tokio::spawn(Task { runner, runtime, is_new: true });
                lock(&self.0.shared.state)
            };
            next = state.next_start(self, starter);
            self.leave(state);
        }
    }

    /// Cancels all turns of a child session, now and in future.
    pub(super) fn close(&self) {
        self.feed(|state| state.machine.close());
    }
}

/// The task of a call that has suspended. At its end it starts the calls that waited for it.
struct Task {
    runner: Runner,
    runtime: Id,
    is_new: bool,
}

impl Future for Task {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        // The waker of a tokio task never changes.
        if std::mem::take(&mut self.is_new) {
            self.runner.call().wake_on_cancel(cx.waker().clone());
        }
        ready!(self.runner.poll(cx));
        let call = self.runner.call().clone();
        call.0.session.drive(&mut Starter::of_task(self.runtime, false), |state| self.runner.record(state));
        Poll::Ready(())
    }
}
