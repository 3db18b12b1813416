//! Carries out on tokio what the machine in `schedule/` decides.
//!
//! A call is [admitted](admit) and fed to the machine, whose actions become changes of the
//! session's [`state`] under its one lock, and [`effect`]s outside it. The [`driver`] starts the
//! calls that are due, and the [`runner`] sees each to its end. No code of a user runs under the
//! lock: no tool, hook, waker, subscriber or `Drop`.

mod admit;
mod arbiter;
mod bounds;
mod builder;
mod canceller;
mod contexts;
mod driver;
mod effect;
mod event;
mod handle;
mod hold;
mod hook;
mod lanes;
mod log;
mod logged;
mod narrow;
mod needs;
mod nesting;
mod observers;
mod pause;
mod plan;
mod resume;
mod runner;
mod seen;
mod settings;
mod share;
mod snapshot;
mod state;
mod steps;
mod subscription;
mod supervise;
mod turn;
mod wording;

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

pub(crate) use arbiter::{Arbiter, News, Request, Seat, Verdict};
pub use builder::SessionBuilder;
pub use canceller::Canceller;
#[cfg(feature = "postgres")]
pub(crate) use effect::tell;
pub(crate) use event::Listener;
pub use event::{Event, EventKind};
pub use handle::CallHandle;
pub use hook::{Decision, Hook};
pub(crate) use logged::{Keeper, Logged};
pub use narrow::NarrowError;
pub use plan::{Plan, PlannedCall};
pub use settings::Execution;
pub(crate) use share::Grant;
pub use snapshot::Snapshot;
pub use subscription::Events;
pub use turn::Turn;

use crate::arguments::Rules;
use crate::call::{Call, Outcome, TurnKey};
use crate::error::BuildError;
use crate::registry::Registry;
use crate::tool::Tool;
use nesting::Parent;
use settings::Settings;
use state::State;

/// The calls of one conversation, and the state that its tools share.
///
/// If the tools' declarations are true, the results are those of running the calls one by one,
/// in call order, and no call waits for a call that it does not conflict with. Clones share one
/// order; separate sessions never wait for each other, unless they are in one [`Domain`](crate::Domain).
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
pub struct Session(Arc<View>);

/// One way to see a session.
#[derive(Clone)]
struct View {
    /// The settings have all that these tools need, and so it is with `inherited`.
    registry: Registry,
    /// The tools of child sessions. They differ from `registry` only where an agent has made the view.
    inherited: Registry,
    execution: Execution,
    /// Somebody could resume its turns.
    may_pause: bool,
    /// They get the events of its calls and of their children, beside the session's subscribers.
    listeners: Vec<Arc<dyn Listener>>,
    settings: Arc<Settings>,
    shared: Arc<Shared>,
}

/// What the views of one session share, and a child session does not.
struct Shared {
    /// Present in a child session.
    parent: Option<Box<Parent>>,
    state: Mutex<State>,
    /// The keys of its turns follow from this one, unless they come from a checkpoint.
    key: OnceLock<TurnKey>,
}

impl Session {
    /// Starts a session over the tools of `registry`.
    pub fn builder(registry: &Registry) -> SessionBuilder {
        SessionBuilder::new(registry.clone())
    }

    fn new(settings: Arc<Settings>, registry: Registry, execution: Execution, parent: Option<Box<Parent>>) -> Self {
        let state = State::new(&settings, parent.as_deref());
        let may_pause = parent.is_none();
        let shared = Arc::new(Shared { parent, state: Mutex::new(state), key: OnceLock::new() });
        let (inherited, listeners) = (registry.clone(), Vec::new());
        Self(Arc::new(View { inherited, registry, execution, may_pause, listeners, settings, shared }))
    }

    /// A view of this session with other tools: fewer, to confine a sub-agent, or new ones.
    ///
    /// It shares the order, state, contexts, limits, hooks and events. The child sessions of its calls have its
    /// tools too.
    ///
    /// ```standalone_crate
    /// # use tool_runtime::{Registry, Session, Tool, tool};
    /// # /// Look.
    /// # #[tool(concurrency = "read")] async fn look() {}
    /// # /// Change.
    /// # #[tool] async fn change() {}
    /// let session = Session::builder(&Registry::collect()?).build()?;
    /// let reviewer = session.with_registry(&session.registry().filter(Tool::is_read_only)?)?;
    /// assert!(reviewer.registry().get("change").is_none());
    /// # Ok::<_, tool_runtime::BuildError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the tools need state, a context or an approver that the session lacks.
    pub fn with_registry(&self, registry: &Registry) -> Result<Self, BuildError> {
        needs::check(self.settings(), registry)?;
        needs::warn(|| needs::misspellings(self.registry().iter().chain(registry).flat_map(Tool::known_groups)));
        Ok(Self(Arc::new(View { registry: registry.clone(), inherited: registry.clone(), ..View::clone(&self.0) })))
    }

    /// A [view](Self::with_registry) of this session whose calls overlap as `execution` says.
    #[must_use]
    pub fn with_execution(&self, execution: Execution) -> Self {
        Self(Arc::new(View { execution, ..View::clone(&self.0) }))
    }

    /// A view whose child sessions keep all the tools. Those of `registry` are the session's, or need nothing.
    pub(crate) fn offering(&self, registry: Registry) -> Self {
        Self(Arc::new(View { registry, ..View::clone(&self.0) }))
    }

    /// A view whose calls `listener` hears of too.
    pub(crate) fn heard_by(mut self, listener: Arc<dyn Listener>) -> Self {
        Arc::make_mut(&mut self.0).listeners.push(listener);
        self
    }

    /// A view in which a call that is deferred is denied.
    #[cfg(feature = "mcp")]
    pub(crate) fn without_pauses(&self) -> Self {
        Self(Arc::new(View { may_pause: false, ..View::clone(&self.0) }))
    }

    /// Runs the calls of one message, and returns one outcome for each, in call order.
    ///
    /// Where a call may be [deferred](Decision::defer), use [`Session::advance`], which can go on after the pause.
    ///
    /// The calls take their places when the future is first polled. Dropping it cancels them.
    pub async fn run(&self, calls: impl IntoIterator<Item = Call>) -> Vec<Outcome> {
        // The iterator must not be a local here. The future would then not be `Send` where the
        // iterator has a closure over references.
        Turn::of(self, calls).outcomes().await
    }

    /// Opens a turn, which takes the calls of one message as they arrive.
    pub fn turn(&self) -> Turn {
        Turn::new(self, false)
    }

    /// Opens a turn in which only read-only calls start before [`Turn::finish`].
    ///
    /// If the message breaks off, drop the turn: nothing has changed, so the request can be retried.
    pub fn streaming_turn(&self) -> Turn {
        Turn::new(self, true)
    }

    /// Tells the session that its model has seen `outcomes`, oldest first, which an earlier session gave.
    ///
    /// That is how a loop of your own [refuses stale writes](SessionBuilder::refuse_stale_writes) with a new session for each
    /// request. An [`Agent`](crate::llm::Agent) and a [`Journal`](crate::store::Journal) do it themselves.
    pub fn recall<'a>(&self, outcomes: impl IntoIterator<Item = &'a Outcome>) {
        if self.settings().refuses_stale_writes {
            let marks = Vec::from_iter(outcomes.into_iter().filter_map(Outcome::marked));
            self.feed(|state| state.hand_over(marks.into_iter()));
        }
    }

    /// The same for all its views, and for no other session.
    pub(crate) fn identity(&self) -> TurnKey {
        *self.0.shared.key.get_or_init(TurnKey::random)
    }

    /// The session's tools.
    pub fn registry(&self) -> &Registry {
        &self.0.registry
    }

    /// The state of type `T`, if the session has one.
    pub fn state<T: ?Sized + 'static>(&self) -> Option<Arc<T>> {
        self.settings().state.get().cloned()
    }

    /// The current value of the context of type `T`, if the session has one.
    pub fn context<T: 'static>(&self) -> Option<Arc<T>> {
        self.settings().contexts.get(&[])
    }

    /// Subscribes to the events of the calls submitted from now on, those of sub-agents included.
    ///
    /// A session and its child sessions share one stream, whichever of them is asked.
    pub fn events(&self) -> Events {
        self.settings().subscribers.subscribe()
    }

    /// What it accepts as arguments.
    pub(crate) fn rules(&self) -> Rules {
        self.settings().rules
    }

    #[inline]
    fn settings(&self) -> &Settings {
        &self.0.settings
    }

    #[inline]
    pub(crate) fn parent(&self) -> Option<CallHandle> {
        self.as_child()?.call()
    }

    #[inline]
    fn as_child(&self) -> Option<&Parent> {
        self.0.shared.parent.as_deref()
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("tools", self.registry()).finish_non_exhaustive()
    }
}
