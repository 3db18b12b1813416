//! A call as its tool, the hooks and the approver see it.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use serde_json::Value;
use tokio::sync::Notify;

use super::Session;
use super::event::EventKind;
use super::ledger::Seat;
use super::trail::Trail;
use crate::call::Call;
use crate::contain::lock;
use crate::order::Access;
use crate::tool::{State, Tool};

tokio::task_local! {
    /// The call whose code is running.
    static CURRENT: CallHandle;
}

/// A call in progress: a tool's `#[call] &CallHandle` parameter, and what hooks and the approver
/// are shown.
///
/// ```
/// use tool_runtime::{CallHandle, tool};
///
/// /// Index the repository.
/// #[tool(group = "index")]
/// async fn index(#[call] call: &CallHandle, files: Vec<String>) -> Result<(), String> {
///     for (done, file) in files.iter().enumerate() {
///         if call.is_cancelled() {
///             return Err(format!("stopped after {done} files"));
///         }
///         call.progress(done as f64, Some(files.len() as f64), file);
///     }
///     Ok(())
/// }
/// ```
#[derive(Clone)]
pub struct CallHandle(pub(super) Arc<Inner>);

pub(super) struct Inner {
    pub(super) session: Session,
    pub(super) number: u64,
    pub(super) seat: Seat,
    /// With the tool's own name, and the arguments as they were accepted.
    pub(super) call: Call,
    /// The tool's position in the registry.
    pub(super) tool: usize,
    pub(super) access: Access,
    pub(super) trail: Trail,
    /// The call whose code submitted this one, in any session.
    pub(super) caller: Option<CallHandle>,
    pub(super) signals: Signals,
}

/// The part of a call that changes.
#[derive(Default)]
pub(super) struct Signals {
    arguments: OnceLock<Value>,
    cancelled: AtomicBool,
    on_cancel: Notify,
    answered: AtomicBool,
    released: AtomicBool,
    /// Its effect is unknown, whatever its status.
    pub(super) doubted: AtomicBool,
    /// Its streaming turn was dropped, so the model never sees its result.
    pub(super) void: AtomicBool,
    child: Mutex<Child>,
}

#[derive(Default)]
struct Child {
    session: Option<Session>,
    /// The tool has returned or was cancelled, so its child session runs nothing more.
    closed: bool,
}

impl CallHandle {
    /// The id that the model gave the call.
    pub fn id(&self) -> &str {
        self.0.call.id()
    }

    /// The tool that is being called.
    #[inline]
    pub fn tool(&self) -> &Tool {
        self.0.session.registry().at(self.0.tool)
    }

    /// The validated arguments, after repairs and with the defaults of the tool's parameters.
    pub fn arguments(&self) -> &Value {
        self.0.signals.arguments.get_or_init(|| self.tool().arguments(self.0.call.arguments()))
    }

    /// The call's claims.
    #[inline]
    pub fn access(&self) -> &Access {
        &self.0.access
    }

    /// The call in whose [child session](Self::session) this call runs.
    pub fn parent(&self) -> Option<CallHandle> {
        self.0.session.parent()
    }

    /// Whether the call was cancelled or has timed out.
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.0.signals.cancelled.load(Ordering::SeqCst)
    }

    /// Waits until the call is cancelled or times out.
    ///
    /// A cancelled tool has the session's grace period to return, and its result then stands.
    pub async fn cancelled(&self) {
        let notified = self.0.signals.on_cancel.notified();
        if !self.is_cancelled() {
            notified.await;
        }
    }

    /// Tells the session's listeners, and an MCP client, how far the call has come.
    pub fn progress(&self, done: f64, total: Option<f64>, message: impl Into<String>) {
        if !self.is_answered() {
            self.0.trail.emit(|| EventKind::Progress { done, total, message: message.into() });
        }
    }

    /// The call's one child session, for a sub-agent.
    ///
    /// It has the same tools, state and settings, and its own order and limits. A call in it is
    /// denied if it claims more than this call holds, or is not read-only where this call is.
    /// When the tool returns or is cancelled, the child is cancelled and drained.
    pub fn session(&self) -> Session {
        let mut child = lock(&self.0.signals.child);
        let closed = child.closed;
        let create = || {
            let session = Session::new(self.0.session.0.config.clone(), Some(Arc::downgrade(&self.0)));
            if closed {
                session.close();
            }
            session
        };
        child.session.get_or_insert_with(create).clone()
    }

    #[inline]
    pub(crate) fn state(&self) -> &State {
        &self.0.session.config().state
    }

    /// Has the calls that depend on this one skipped, as if it had been cut short.
    #[cfg(feature = "mcp")]
    pub(crate) fn doubt(&self) {
        self.0.signals.doubted.store(true, Ordering::SeqCst);
    }

    /// The call's index in its turn.
    #[cfg(feature = "testing")]
    pub(crate) fn position(&self) -> usize {
        self.0.seat.index
    }

    pub(super) fn cancel(&self) {
        self.0.signals.cancelled.store(true, Ordering::SeqCst);
        self.0.signals.on_cancel.notify_waiters();
        self.close_child();
    }

    /// Cancels the child session for good, and returns it if there is one.
    #[inline]
    pub(super) fn close_child(&self) -> Option<Session> {
        let mut child = lock(&self.0.signals.child);
        child.closed = true;
        let session = child.session.clone();
        drop(child);
        session.inspect(Session::close)
    }

    pub(super) fn is_answered(&self) -> bool {
        self.0.signals.answered.load(Ordering::Acquire)
    }

    pub(super) fn set_answered(&self) {
        self.0.signals.answered.store(true, Ordering::Release);
    }

    /// Whether the call has left the order.
    pub(super) fn is_released(&self) -> bool {
        self.0.signals.released.load(Ordering::Acquire)
    }

    pub(super) fn set_released(&self) {
        self.0.signals.released.store(true, Ordering::Release);
    }

    /// Runs `code` as part of this call.
    #[inline]
    pub(super) fn enter<T>(&self, code: impl FnOnce() -> T) -> T {
        CURRENT.sync_scope(self.clone(), || self.0.trail.in_span(code))
    }

    #[inline]
    pub(super) fn current() -> Option<Self> {
        CURRENT.try_with(Self::clone).ok()
    }
}

impl fmt::Debug for CallHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallHandle").field("id", &self.id()).field("tool", &self.tool().name()).finish_non_exhaustive()
    }
}
