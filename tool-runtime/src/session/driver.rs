//! Feeds the machine, and starts the calls that come due.
//!
//! There is no task for a session. A call is polled in place, by its own submitter or by one of the
//! session's tasks on its runtime, and gets a task of its own only if it suspends. So each runs up to
//! its first suspension before the next of that runtime begins.

use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::runtime::Id;

use super::Session;
use super::effect::{self, Effect};
use super::lanes::Starter;
use super::runner::{Progress, Runner};
use super::state::State;
use crate::contain::lock;

impl Session {
    /// Gives an input to the machine, and does what follows. No tool runs on this stack, which may be
    /// unwinding or belong to no runtime.
    #[inline]
    pub(super) fn feed<T>(&self, input: impl FnOnce(&mut State) -> T) -> T {
        let (result, effects) = self.feed_only(input);
        if !effects.is_empty() {
            effect::run(effects);
        }
        result
    }

    /// Like [`Self::feed`], but leaves the effects to the caller.
    #[inline]
    pub(super) fn feed_only<T>(&self, input: impl FnOnce(&mut State) -> T) -> (T, Vec<Effect>) {
        let mut state = lock(&self.0.state);
        let result = input(&mut state);
        state.carry_out(self, None);
        (result, std::mem::take(&mut state.effects))
    }

    /// Like [`Self::feed`], but starts on this stack the calls that `starter` takes.
    #[inline]
    pub(super) fn drive(&self, starter: Option<&mut Starter>, input: impl FnOnce(&mut State)) {
        let Some(starter) = starter else { return self.feed(input) };
        let mut next = self.feed(|state| {
            input(state);
            state.carry_out(self, Some(starter));
            state.next_start(self, starter)
        });
        while let Some(start) = next {
            let mut ended = match Runner::start(start) {
                Progress::Ended(ended) => Some(ended),
                Progress::Suspended(runner) => {
                    tokio::spawn(Task { runner, runtime: starter.runtime, is_new: true });
                    None
                }
            };
            next = self.feed(|state| {
                ended.iter_mut().for_each(|ended| ended.record(state));
                state.carry_out(self, Some(starter));
                state.next_start(self, starter)
            });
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
        let mut ended = std::task::ready!(self.runner.poll(cx));
        let mut starter = Starter::of_task(self.runtime, false);
        self.runner.call().0.session.drive(Some(&mut starter), |state| ended.record(state));
        Poll::Ready(())
    }
}
