//! Polls a user's future until it returns, panics, times out, or outlasts its grace period.

use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::handle::CallHandle;
use super::wording::{self, Answer};
use crate::contain::{BoxFuture, Contained};

/// The most that a call gets whose claims in a domain are lost. Another may have them four seconds after that.
const LAST_GRACE: Duration = Duration::from_secs(2);

/// To be polled by the task of its call, which a cancel wakes.
pub(super) struct Supervised<'a, T> {
    future: Contained<'a, T>,
    /// Absent once it has expired, or a grace period has taken its place.
    timeout: Option<Timer>,
    /// The length of the timeout, from then on.
    expired: Option<Duration>,
    is_tool: bool,
    /// Starts when a cancel is noticed, or the timeout expires.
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
    pub(super) fn new(future: BoxFuture<'a, T>) -> Self {
        Self { future: Contained::new(future), timeout: None, expired: None, is_tool: false, grace: None }
    }

    /// Starts the clock of the call's tool.
    #[inline(always)]
    pub(super) fn tool(future: BoxFuture<'a, T>, call: &CallHandle) -> Self {
        let timeout = call.0.timeout.and_then(timer);
        Self { future: Contained::new(future), timeout, expired: None, is_tool: true, grace: None }
    }

    /// The timeout, if the future has gone on past it.
    #[inline(always)]
    pub(super) fn expired(&self) -> Option<Duration> {
        self.expired
    }

    /// `who` names the future's code, should it panic.
    #[inline(always)]
    pub(super) fn poll(&mut self, call: &CallHandle, who: &str, cx: &mut Context<'_>) -> Poll<Result<T, Answer>> {
        match self.future.poll(cx) {
            Poll::Ready(result) => Poll::Ready(result.map_err(|panic| wording::panicked(who, &panic))),
            Poll::Pending => self.poll_timers(call, cx).map(Err),
        }
    }

    pub(super) async fn finish(&mut self, call: &CallHandle, who: &str) -> Result<T, Answer> {
        poll_fn(|cx| self.poll(call, who, cx)).await
    }

    fn poll_timers(&mut self, call: &CallHandle, cx: &mut Context<'_>) -> Poll<Answer> {
        let own_period = call.tool().grace_period.filter(|_| self.is_tool);
        if let Some(Poll::Ready(elapsed)) = self.timeout.as_mut().map(|timeout| timeout.poll(cx)) {
            call.signal_cancel();
            let (Ok(limit), Some(_)) = (&elapsed, own_period) else {
                return Poll::Ready(elapsed.map_or_else(|_| wording::no_timers(), wording::timed_out));
            };
            (self.timeout, self.expired) = (None, Some(*limit));
            call.seal().inspect(|child| child.close());
        }
        if self.grace.is_none() && call.is_cancelled() {
            // A tool's own period to clean up is not cut short by its timeout.
            self.timeout.take_if(|_| own_period.is_some());
            let period = own_period.unwrap_or(call.0.session.settings().grace_period);
            self.grace = timer(if call.top().has_lost_domain() { period.min(LAST_GRACE) } else { period });
        }
        let over = self.grace.as_mut().map_or(Poll::Pending, |grace| grace.poll(cx));
        over.map(|_| self.expired.map_or_else(wording::interrupted, wording::timed_out))
    }
}
