//! A call as its tool, the hooks and the approver see it.

use std::cell::RefCell;
use std::fmt;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::task::Waker;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::Notify;

use super::Session;
use super::contexts::Stream;
use super::event::EventKind;
use super::hold::Hold;
use super::observers::Observers;
use super::share::Share;
use crate::arguments::{Defaults, Repair, with_defaults};
use crate::call::{Call, Standing, TurnKey};
use crate::contain::lock;
use crate::order::{Access, Ticket};
use crate::schedule::Position;
use crate::tool::{State, Tool};

thread_local! {
    /// The call whose code is running.
    static CURRENT: RefCell<Option<CallHandle>> = const { RefCell::new(None) };
}

/// Puts back the call that was current before.
struct Outer(Option<CallHandle>);

impl Drop for Outer {
    #[inline]
    fn drop(&mut self) {
        drop(CURRENT.replace(self.0.take()));
    }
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

/// What does not change about a call, and the signals to its code. Its phase is in the machine.
pub(super) struct Inner {
    pub(super) session: Session,
    pub(super) ticket: Ticket,
    pub(super) position: Position,
    /// With the tool's own name, and the arguments as they were accepted.
    pub(super) call: Call,
    pub(super) defaults: Defaults,
    /// The tool's position in the registry.
    pub(super) tool: u32,
    pub(super) access: Access,
    pub(super) timeout: Option<Duration>,
    pub(super) observers: Observers,
    /// Present if its turn was opened as a streaming one, in a session with contexts.
    pub(super) stream: Option<Stream>,
    /// The call whose code submitted this one, in any session.
    pub(super) caller: Option<CallHandle>,
    /// How many calls are on the chain of callers, this one included.
    pub(super) depth: u32,
    /// Present if it comes from a checkpoint.
    pub(super) resumed: Option<Box<Resumed>>,
    /// Present if it asks a domain.
    pub(super) share: Option<Box<Share>>,
    pub(super) signals: Signals,
}

/// What a checkpoint had of a call when it was submitted.
pub(super) struct Resumed {
    pub(super) key: TurnKey,
    pub(super) standing: Standing,
    pub(super) repairs: Box<[Repair]>,
}

#[derive(Default)]
pub(super) struct Signals {
    /// Bits that are only ever set. They share a word, so that of two threads that set one each, the
    /// second sees both.
    flags: AtomicU8,
    /// The task that runs the call, once it has suspended.
    task: Mutex<Option<Waker>>,
    rare: OnceLock<Box<Rare>>,
}

/// What most calls never need.
#[derive(Default)]
struct Rare {
    on_cancel: Notify,
    /// Taken before a session's lock, and never while a user's code runs.
    family: Mutex<Family>,
    arguments: OnceLock<Value>,
    key: OnceLock<String>,
    hold: Mutex<Weak<Hold>>,
}

/// The bounds of `child` are [`Self::held`].
#[derive(Default)]
pub(super) struct Family {
    pub(super) child: Option<Session>,
    /// Present once the call has narrowed.
    pub(super) kept: Option<Access>,
}

impl Family {
    pub(super) fn held<'a>(&'a self, call: &'a CallHandle) -> &'a Access {
        self.kept.as_ref().unwrap_or(call.access())
    }
}

const CANCELLED: u8 = 1;
/// The tool has returned or was cancelled, so its child session runs nothing more.
const SEALED: u8 = 2;
/// [`Family::child`] is set, or will be before its lock is released.
const HAS_CHILD: u8 = 4;
/// Its effect is unknown, whatever its status.
const IN_DOUBT: u8 = 8;
/// Somebody has asked for its [`Hold`].
const IS_HELD: u8 = 16;
pub(super) const DEFERRED: u8 = 32;
/// A log has been told that its tool starts.
pub(super) const LOGGED: u8 = 64;
/// The approver is to be asked, beside any policies. It is set from the start, or never.
pub(super) const NEEDS_APPROVAL: u8 = 128;

impl Signals {
    #[inline(always)]
    pub(super) fn new(needs_approval: bool) -> Self {
        Self { flags: AtomicU8::new(if needs_approval { NEEDS_APPROVAL } else { 0 }), ..Self::default() }
    }
}

impl CallHandle {
    /// The id that the model gave the call.
    pub fn id(&self) -> &str {
        self.0.call.id()
    }

    /// The tool that is being called.
    #[inline]
    pub fn tool(&self) -> &Tool {
        self.0.session.registry().at(self.0.tool as usize)
    }

    /// The validated arguments, after repairs and with the defaults that a declared function gets.
    ///
    /// A default is left out if its type is not `Serialize`, or if it is a field's and changes from call to call.
    pub fn arguments(&self) -> &Value {
        self.rare()
            .arguments
            .get_or_init(|| with_defaults(&self.tool().schema, self.0.call.arguments(), &self.0.defaults))
    }

    /// The call's claims, as they were before any [narrowing](Self::narrow).
    #[inline]
    pub fn access(&self) -> &Access {
        &self.0.access
    }

    /// A UUID that no other call has, and that stays the same across a pause, a crash and copies of a checkpoint.
    ///
    /// Pass it to a service that drops a request which it has seen, and the tool is [idempotent](Tool::idempotent).
    /// It is no secret: the keys of a session's calls follow from each other.
    pub fn idempotency_key(&self) -> &str {
        let Position { turn, index } = self.0.position;
        let key = || self.0.resumed.as_ref().map_or_else(|| self.0.session.key_of(turn), |resumed| resumed.key);
        self.rare().key.get_or_init(|| key().of_call(index))
    }

    /// A number that is greater than that of each conflicting call which has had its turn in the [domain](crate::Domain)
    /// before. A sub-agent's call has its parent's. It is `None` for a call with no claim there, and in an approver.
    ///
    /// A holder that was frozen or cut off can still write after its successor has begun. A resource keeps such a write
    /// out if it remembers the greatest number that has written to it, and refuses a smaller one.
    pub fn fencing_number(&self) -> Option<u64> {
        Some(self.top().0.share.as_ref()?.grant()?.number)
    }

    /// The call in whose [child session](Self::session) this call runs.
    pub fn parent(&self) -> Option<CallHandle> {
        self.0.session.parent()
    }

    /// Whether the call was cancelled or has timed out.
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.has(CANCELLED)
    }

    /// Waits until the call is cancelled or times out.
    ///
    /// A cancelled tool has its [grace period](Tool::grace_period) to return, and its result then stands.
    pub async fn cancelled(&self) {
        let notified = self.rare().on_cancel.notified();
        if !self.is_cancelled() {
            notified.await;
        }
    }

    /// Tells the session's listeners, and an MCP client, how far the call has come.
    pub fn progress(&self, done: f64, total: Option<f64>, message: impl Into<String>) {
        let kind = || EventKind::Progress { done, total, message: message.into() };
        self.0.observers.post(self.0.ticket.number(), kind).into_iter().for_each(Waker::wake);
    }

    /// The call's one child session, for a sub-agent.
    ///
    /// It has the tools of this call's [view](Session::with_registry), the same state and settings, and its own order
    /// and limits. A call in it is denied if it claims more than this call holds, or is not read-only where this call is.
    /// So is one [nested too deep](crate::SessionBuilder::max_call_depth). When the tool returns or
    /// is cancelled, the child is cancelled and drained.
    pub fn session(&self) -> Session {
        let mut family = lock(self.family());
        let held = family.held(self).clone();
        family.child.get_or_insert_with(|| Session::child_of(self, &held, self.set(HAS_CHILD) & SEALED != 0)).clone()
    }

    /// The call under whose claims this one runs, or else itself.
    pub(super) fn top(&self) -> Self {
        std::iter::successors(self.parent(), Self::parent).last().unwrap_or_else(|| self.clone())
    }

    pub(super) fn share(&self) -> &Share {
        self.0.share.as_ref().expect("only a call with a share meets a domain")
    }

    /// Whether its claims in a domain may be another's. Not under the session's lock.
    #[inline(always)]
    pub(super) fn has_lost_domain(&self) -> bool {
        self.0.share.is_some() && self.0.session.peek(|state| state.has_lost(self))
    }

    #[inline]
    pub(crate) fn state(&self) -> State<'_> {
        self.tool().state(&self.0.session.settings().state)
    }

    /// Has the calls that depend on this one skipped, as if it had been cut short.
    #[cfg(feature = "mcp")]
    pub(crate) fn doubt(&self) {
        self.set(IN_DOUBT);
    }

    #[inline]
    pub(super) fn is_in_doubt(&self) -> bool {
        self.has(IN_DOUBT)
    }

    /// What keeps the call's claims, even past its outcome, for as long as anybody has it.
    pub(crate) fn hold(&self) -> Arc<Hold> {
        self.set(IS_HELD);
        let mut known = lock(&self.rare().hold);
        known.upgrade().unwrap_or_else(|| {
            let hold = Arc::default();
            *known = Arc::downgrade(&hold);
            hold
        })
    }

    #[inline]
    pub(super) fn is_held(&self) -> bool {
        self.has(IS_HELD)
    }

    /// The call's index in its turn.
    #[cfg(feature = "testing")]
    pub(crate) fn position(&self) -> usize {
        self.0.position.index
    }

    /// Has a cancel wake the task that runs the call.
    pub(super) fn wake_on_cancel(&self, task: Waker) {
        let earlier = lock(&self.0.signals.task).replace(task);
        drop(earlier);
    }

    /// Tells the call's code to stop. The caller also [seals](Self::seal) it.
    pub(super) fn signal_cancel(&self) {
        self.set(CANCELLED);
        let task = lock(&self.0.signals.task).take();
        task.into_iter().for_each(Waker::wake);
        self.rare().on_cancel.notify_waiters();
    }

    /// Has any future child session start closed, and returns the present one for the caller to close.
    #[inline]
    pub(super) fn seal(&self) -> Option<Session> {
        if self.set(SEALED) & HAS_CHILD == 0 { None } else { lock(self.family()).child.clone() }
    }

    pub(super) fn family(&self) -> &Mutex<Family> {
        &self.rare().family
    }

    fn rare(&self) -> &Rare {
        self.0.signals.rare.get_or_init(Box::default)
    }

    /// Returns the flags from before.
    #[inline]
    pub(super) fn set(&self, flag: u8) -> u8 {
        self.0.signals.flags.fetch_or(flag, Ordering::SeqCst)
    }

    #[inline]
    pub(super) fn has(&self, flag: u8) -> bool {
        self.0.signals.flags.load(Ordering::SeqCst) & flag != 0
    }

    /// Runs `code` as part of this call.
    #[inline(always)]
    pub(super) fn enter<T>(&self, code: impl FnOnce() -> T) -> T {
        let _outer = Outer(CURRENT.replace(Some(self.clone())));
        self.0.observers.in_span(code)
    }

    #[inline]
    pub(super) fn current() -> Option<Self> {
        CURRENT.try_with(|current| current.borrow().clone()).ok()?
    }
}

impl Drop for Inner {
    /// Drops the chain of callers in a loop, since it may be longer than the stack is deep.
    #[inline]
    fn drop(&mut self) {
        while let Some(mut caller) = self.caller.take().and_then(|caller| Arc::into_inner(caller.0)) {
            self.caller = caller.caller.take();
        }
    }
}

impl fmt::Debug for CallHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallHandle").field("id", &self.id()).field("tool", &self.tool().name()).finish_non_exhaustive()
    }
}
