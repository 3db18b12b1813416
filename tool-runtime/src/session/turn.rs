//! The calls of one message.

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedSender;
use tracing::Span;

use super::admit::Admitted;
use super::handle::{Inner, Signals};
use super::ledger::{Seat, TurnKey};
use super::scheduler::Scheduler;
use super::trail::Trail;
use super::{CallHandle, Event, EventKind, Session, wording};
use crate::call::{Call, Outcome};
use crate::order::Access;
use crate::registry::Registry;

/// The calls of one message, submitted as they arrive. Dropping a turn cancels it.
///
/// ```standalone_crate
/// # use tool_runtime::{Call, Registry, Session, Status, tool};
/// # /// Wait.
/// # #[tool]
/// # async fn slow() { tokio::task::yield_now().await }
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), tool_runtime::BuildError> {
/// # let session = Session::builder(&Registry::collect()?).build()?;
/// let mut turn = session.turn();
/// turn.submit(Call::new("1", "slow", "{}"));
/// turn.submit(Call::new("2", "slow", "{}"));
/// turn.canceller().cancel();
/// let outcomes = turn.finish().await;
/// assert_eq!(outcomes[0].status(), Status::Ok); // it ended within the grace period
/// assert_eq!(outcomes[1].status(), Status::Cancelled);
/// # Ok(())
/// # }
/// ```
#[must_use = "dropping a turn cancels its calls"]
pub struct Turn {
    session: Session,
    key: TurnKey,
    submitted: usize,
    streaming: bool,
    ended: bool,
    /// The tools that an agent offered, and the span of its run.
    agent: Option<(Registry, Span)>,
    /// Hears the events of this turn's own calls.
    listener: Option<UnboundedSender<Event>>,
}

impl Turn {
    #[inline]
    pub(super) fn new(session: &Session, streaming: bool, capacity: usize) -> Self {
        let runtime = Handle::try_current().ok();
        let key = session.update(|scheduler| {
            if runtime.is_some() {
                scheduler.runtime = runtime;
            }
            scheduler.open_turn(session.address(), streaming, capacity)
        });
        Self { session: session.clone(), key, submitted: 0, streaming, ended: false, agent: None, listener: None }
    }

    /// Validates a call and fixes its place in the order. It starts as soon as it is free, which
    /// may be here: an async tool then runs up to its first suspension before this returns.
    ///
    /// # Panics
    ///
    /// If neither this thread nor the one that opened the turn is in a tokio runtime.
    pub fn submit(&mut self, mut call: Call) {
        let session = &self.session;
        let config = session.config();
        let caller = CallHandle::current().or_else(|| session.parent());
        let (offered, span) = self.agent.as_ref().map(|(offered, span)| (offered, span)).unzip();
        let admitted = session.admit(&mut call, offered, caller.as_ref());
        let number = config.next_number();
        let trail = Trail::new(session, number, &call, span, self.listener.as_ref());
        let seat = Seat { turn: self.key, index: self.submitted };
        self.submitted += 1;
        match admitted {
            Ok(Admitted { tool, access, job, repairs }) => {
                let signals = Signals::default();
                let inner =
                    Inner { session: session.clone(), number, seat, call, tool, access, trail, caller, signals };
                let call = CallHandle(Arc::new(inner));
                self.drive(|scheduler| scheduler.submit(call, job, repairs));
            }
            Err((status, mut output)) => {
                output.cap(config.max_result_bytes);
                let outcome = Outcome::new(&call, status, output);
                trail.emit(|| EventKind::Queued { access: Access::independent(), behind: Vec::new() });
                trail.ended(&outcome);
                session.update(|scheduler| scheduler.refuse(seat, &call, outcome, config));
            }
        }
    }

    /// A way to cancel this turn from anywhere.
    pub fn canceller(&self) -> Canceller {
        Canceller(Target::Turn(self.session.clone(), self.key))
    }

    /// Waits for the calls, and returns one outcome for each, in call order.
    pub async fn finish(mut self) -> Vec<Outcome> {
        self.outcomes().await
    }

    /// Like [`Self::finish`], but dropping the future leaves the turn as it is. Call it to
    /// completion only once.
    pub(crate) async fn outcomes(&mut self) -> Vec<Outcome> {
        if std::mem::take(&mut self.streaming) {
            self.drive(|scheduler| scheduler.end_stream(self.key));
        }
        let mut outcomes = poll_fn(|cx| self.session.update(|scheduler| scheduler.poll_turn(self.key, cx))).await;
        self.ended = true;
        let config = self.session.config();
        for (index, panic) in config.contexts.end_turn(self.key, true) {
            let Outcome { status, output, .. } = &mut outcomes[index];
            let (panicked, note) = wording::panicked("its update of a context", &panic);
            *status = panicked;
            output.set_text(format!("{}\n{}", note.text(), output.text()));
            output.cap(config.max_result_bytes);
        }
        outcomes
    }

    /// Takes a call to any tool outside `offered` for one to an unknown tool. The calls' spans go
    /// under `span`, and not under the request that happens to be open.
    pub(crate) fn of_agent(mut self, offered: &Registry, span: &Span) -> Self {
        self.agent = Some((offered.clone(), span.clone()));
        self
    }

    /// Cancels the turn, and says how each call stands at this moment.
    pub(crate) fn abandon(&mut self) -> Vec<Outcome> {
        self.canceller().cancel();
        self.session.update(|scheduler| scheduler.outcomes_so_far(self.key))
    }

    /// Subscribes to the events of the calls that are submitted to this turn from now on.
    #[cfg(feature = "mcp")]
    pub(crate) fn events(&mut self) -> super::Events {
        let (sender, events) = super::Events::channel();
        self.listener = Some(sender);
        events
    }

    #[inline]
    fn drive(&self, change: impl FnOnce(&mut Scheduler)) {
        match Handle::try_current() {
            Ok(_) => self.session.drive(change),
            Err(_) => self.session.drive_elsewhere(change),
        }
    }
}

impl Drop for Turn {
    #[inline]
    fn drop(&mut self) {
        if !self.ended {
            self.session.drive_elsewhere(|scheduler| scheduler.drop_turn(self.key));
        }
    }
}

impl fmt::Debug for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Turn").field("submitted", &self.submitted).finish_non_exhaustive()
    }
}

/// Cancels a [`Turn`], or what an [`Agent`](crate::llm::Agent) is doing, from any thread.
#[derive(Clone)]
pub struct Canceller(Target);

#[derive(Clone)]
enum Target {
    Turn(Session, TurnKey),
    Waiters(Arc<Notify>),
}

impl Canceller {
    pub(crate) fn notifying(waiters: Arc<Notify>) -> Self {
        Self(Target::Waiters(waiters))
    }

    /// Keeps queued calls from starting, and gives running calls the grace period. Finished
    /// results are kept, and the session stays usable. It does nothing once the work has ended.
    pub fn cancel(&self) {
        match &self.0 {
            Target::Turn(session, turn) => session.drive_elsewhere(|scheduler| scheduler.cancel(*turn)),
            Target::Waiters(waiters) => waiters.notify_waiters(),
        }
    }
}

impl fmt::Debug for Canceller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Canceller").finish_non_exhaustive()
    }
}
