//! Code that runs around calls.

use std::fmt;

use super::handle::CallHandle;
use super::hold::Guards;
use crate::call::{Output, Status};
use crate::contain::BoxFuture;

/// Runs around every valid call of a session and its child sessions, while the call's claims are
/// held: after approval, and outside the tool's timeout.
///
/// If `before` panics the call is denied, and if `after` panics the result is withheld.
///
/// ```
/// use tool_runtime::{CallHandle, Decision, Hook, Output, Status};
///
/// struct ReadOnlyAndDiscreet;
///
/// impl Hook for ReadOnlyAndDiscreet {
///     async fn before(&self, call: &CallHandle) -> Decision {
///         if call.access().is_read_only() { Decision::allow() } else { Decision::deny("this is a dry run") }
///     }
///
///     async fn after(&self, _: &CallHandle, _: Status, output: &mut Output) {
///         output.set_text(output.text().replace("hunter2", "***"));
///     }
/// }
/// ```
pub trait Hook: Send + Sync + 'static {
    /// Decides whether the call goes on. The future is dropped if the call is cancelled.
    fn before(&self, call: &CallHandle) -> impl Future<Output = Decision> + Send {
        let _ = call;
        async { Decision::allow() }
    }

    /// Sees and may rewrite the output of each call that `before` allowed, however it ended.
    ///
    /// If the call is deferred after that, `status` is [`Status::Pending`], and both run again when it goes on.
    fn after(&self, call: &CallHandle, status: Status, output: &mut Output) -> impl Future<Output = ()> + Send {
        let _ = (call, status, output);
        async {}
    }
}

/// A [`Hook`] as a trait object. None of the hook's code runs before a future is polled.
pub(super) trait DynHook: Send + Sync {
    fn before<'a>(&'a self, call: &'a CallHandle) -> BoxFuture<'a, Decision>;
    fn after<'a>(&'a self, call: &'a CallHandle, status: Status, output: &'a mut Output) -> BoxFuture<'a, ()>;
}

impl<H: Hook> DynHook for H {
    fn before<'a>(&'a self, call: &'a CallHandle) -> BoxFuture<'a, Decision> {
        Box::pin(async move { Hook::before(self, call).await })
    }

    fn after<'a>(&'a self, call: &'a CallHandle, status: Status, output: &'a mut Output) -> BoxFuture<'a, ()> {
        Box::pin(async move { Hook::after(self, call, status, output).await })
    }
}

/// A policy, or the approver.
pub(super) type Judge = dyn Fn(CallHandle) -> BoxFuture<'static, Decision> + Send + Sync;

/// What a [`Hook`], a [policy](crate::SessionBuilder::policy) or an [approver](crate::SessionBuilder::approver)
/// decides about a call.
#[must_use]
pub struct Decision {
    pub(super) ruling: Ruling,
    pub(super) guards: Guards,
}

#[derive(Debug)]
pub(super) enum Ruling {
    Allow,
    Deny(String),
    Answer(Output),
    Defer,
}

impl Decision {
    fn new(ruling: Ruling) -> Self {
        Self { ruling, guards: Guards::default() }
    }

    /// Lets the call go on.
    pub fn allow() -> Self {
        Self::new(Ruling::Allow)
    }

    /// Ends the call as [`Status::Denied`]. The model sees `reason`.
    pub fn deny(reason: impl Into<String>) -> Self {
        Self::new(Ruling::Deny(reason.into()))
    }

    /// Ends the call as [`Status::Ok`] with `output`, without running the tool.
    pub fn answer(output: impl Into<Output>) -> Self {
        Self::new(Ruling::Answer(output.into()))
    }

    /// Leaves the call [`Status::Pending`] until somebody [resolves](crate::Checkpoint::resolve) it, and with it the
    /// later calls of its turn that must wait for it. The others finish, and then the turn pauses.
    ///
    /// A hook or a policy is asked again when the call goes on, so look at [`CallHandle::is_approved`]. A call of a
    /// sub-agent or of an MCP client cannot pause, and is denied instead.
    pub fn defer() -> Self {
        Self::new(Ruling::Defer)
    }

    /// Keeps `guard`, such as a database lock, for as long as the call's claims are held.
    ///
    /// A sub-agent's calls pass the same hooks while their [parent](CallHandle::parent) holds its
    /// guards, so do not take a lock again for them.
    pub fn hold(mut self, guard: impl Send + 'static) -> Self {
        self.guards.push(guard);
        self
    }
}

impl fmt::Debug for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.ruling.fmt(f)
    }
}
