//! Runs the order on tokio.
//!
//! A call goes through [`admit`] on its way in, waits in the [`scheduler`] for its claims and in
//! [`slots`] for the limits, is started by the [`driver`], and is seen to its end by the
//! [`runner`]. All that changes is behind one mutex per session, under which no tool, hook or
//! user's `Drop` ever runs.

mod admit;
mod builder;
mod context;
mod driver;
mod event;
mod handle;
mod hook;
mod ledger;
mod plan;
mod runner;
mod scheduler;
mod slots;
mod trail;
mod turn;
mod wording;

use std::fmt;
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::Notify;

pub use builder::{Execution, SessionBuilder};
pub use context::Snapshot;
pub use event::{Event, EventKind, Events};
pub use handle::CallHandle;
pub use hook::{Decision, Hook};
pub use plan::{Plan, PlannedCall};
pub use turn::{Canceller, Turn};
pub(crate) use wording::LOST;

use crate::call::{Call, Outcome};
use crate::registry::Registry;
use builder::Config;
use scheduler::Scheduler;

/// The calls of one conversation, and the state that its tools share.
///
/// If the tools' declarations are true, the results are those of running the calls one by one,
/// in call order, and no call waits for a call that it does not conflict with. Clones share one
/// order; separate sessions never wait for each other.
///
/// ```standalone_crate
/// use std::sync::Mutex;
/// use tool_runtime::{Call, Registry, Session, tool};
///
/// /// Add a line to the log.
/// #[tool(group = "log")]
/// async fn append(#[state] log: &Mutex<String>, line: &str) {
///     log.lock().unwrap().push_str(line);
/// }
///
/// /// Read the log.
/// #[tool(concurrency = "read", group = "log")]
/// async fn show(#[state] log: &Mutex<String>) -> String {
///     log.lock().unwrap().clone()
/// }
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), tool_runtime::BuildError> {
/// let session = Session::builder(&Registry::collect()?).state(Mutex::new(String::new())).build()?;
/// let calls = [Call::new("1", "append", r#"{"line":"hi"}"#), Call::new("2", "show", "{}")];
/// assert_eq!(session.run(calls).await[1].text(), "hi");
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Session(Arc<Shared>);

struct Shared {
    /// Shared with all child sessions.
    config: Arc<Config>,
    /// The call whose child session this is. That call owns the session.
    parent: Option<Weak<handle::Inner>>,
    scheduler: Mutex<Scheduler>,
    /// Tells a parent that waits for this session to drain of each change.
    changed: Notify,
}

impl Session {
    /// Starts a session over the tools of `registry`.
    pub fn builder(registry: &Registry) -> SessionBuilder {
        SessionBuilder::new(registry.clone())
    }

    fn new(config: Arc<Config>, parent: Option<Weak<handle::Inner>>) -> Self {
        Self(Arc::new(Shared {
            scheduler: Mutex::new(Scheduler::new(&config)),
            config,
            parent,
            changed: Notify::new(),
        }))
    }

    /// Runs the calls of one message, and returns one outcome for each, in call order.
    ///
    /// The calls take their places when the future is first polled. Dropping it cancels them.
    pub async fn run(&self, calls: impl IntoIterator<Item = Call>) -> Vec<Outcome> {
        let calls = calls.into_iter();
        let mut turn = Turn::new(self, false, calls.size_hint().0);
        calls.for_each(|call| turn.submit(call));
        turn.finish().await
    }

    /// Opens a turn, which takes the calls of one message as they arrive.
    pub fn turn(&self) -> Turn {
        Turn::new(self, false, 0)
    }

    /// Opens a turn in which only read-only calls start before [`Turn::finish`].
    ///
    /// If the message breaks off, drop the turn: nothing has changed, so the request can be retried.
    pub fn streaming_turn(&self) -> Turn {
        Turn::new(self, true, 0)
    }

    /// The session's tools.
    pub fn registry(&self) -> &Registry {
        &self.config().registry
    }

    /// The state of type `T`, if the session has one.
    pub fn state<T: ?Sized + 'static>(&self) -> Option<Arc<T>> {
        self.config().state.get().cloned()
    }

    /// The current value of the context of type `T`, if the session has one.
    pub fn context<T: 'static>(&self) -> Option<Arc<T>> {
        self.config().contexts.get()
    }

    /// Subscribes to the events of the calls submitted from now on, those of sub-agents included.
    ///
    /// A session and its child sessions share one stream, whichever of them is asked.
    pub fn events(&self) -> Events {
        self.config().listeners.subscribe()
    }

    #[inline]
    fn config(&self) -> &Config {
        &self.0.config
    }

    #[inline]
    pub(crate) fn parent(&self) -> Option<CallHandle> {
        self.0.parent.as_ref()?.upgrade().map(CallHandle)
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("tools", self.registry()).finish_non_exhaustive()
    }
}
