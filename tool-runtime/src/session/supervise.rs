//! Polls a user's future until it returns, panics, times out, or outlasts the grace period of a cancel.

use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::handle::CallHandle;
use super::wording::{self, Answer};
use crate::contain::{BoxFuture, Contained};

/// To be polled by the task of its call, which a cancel wakes.
pub(super) struct Supervised<'a, T> {
    future: Contained<'a, T>,
    timeout: Option<Timer>,
    /// Starts when a cancel is noticed.
    grace: Option<Timer>,
}

/// Yields its length. It panics, and so fails, on a runtime without timers.
type Timer = Contained<'static, Duration>;

/// Returns `None` for a time that never comes.
fn timer(length: Duration) -> Option<Timer> {
    let deadline = Instant::now().checked_add(length)?;
    // A tool that spends its task's whole budget on each poll must not starve the timer.
    Some(Contained::new(Box::pin(tokio::task::unconstrained(async move {
        sleep_until(deadline).await;
        length
    }))))
}

impl<'a, T> Supervised<'a, T> {
    #[inline(always)]
    pub(super) fn new(future: BoxFuture<'a, T>, timeout: Option<Duration>) -> Self {
        Self { future: Contained::new(future), timeout: timeout.and_then(timer), grace: None }
    }

    /// `who` names the future's code, should it panic.
    #[inline(always)]
    pub(super) fn poll(&mut self, call: &CallHandle, who: &str, cx: &mut Context<'_>) -> Poll<Result<T, Answer>> {
        match self.future.poll(cx) {
            Poll::Ready(result) => Poll::Ready(result.map_err(|panic| wording::panicked(who, &panic))),
            Poll::Pending => self.poll_timers(call, cx).map(Err),
        }
    }

    pub(super) async fn finish(mut self, call: &CallHandle, who: &str) -> Result<T, Answer> {
        poll_fn(|cx| self.poll(call, who, cx)).await
    }

    fn poll_timers(&mut self, call: &CallHandle, cx: &mut Context<'_>) -> Poll<Answer> {
        if let Some(Poll::Ready(elapsed)) = self.timeout.as_mut().map(|timeout| timeout.poll(cx)) {
            call.signal_cancel();
            return Poll::Ready(elapsed.map_or_else(|_| wording::no_timers(), wording::timed_out));
        }
        if self.grace.is_none() && call.is_cancelled() {
            self.grace = timer(call.0.session.settings().grace_period);
        }
        self.grace.as_mut().map_or(Poll::Pending, |grace| grace.poll(cx).map(|_| wording::interrupted()))
    }
}
