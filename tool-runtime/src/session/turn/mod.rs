//! The calls of one message.

mod submit;

use std::fmt;
use std::future::poll_fn;
use std::task::{Context, Poll};

use tokio::runtime::{self, Handle};
use tracing::Span;

use super::Session;
use super::canceller::Canceller;
use super::contexts::Stream;
use super::handle::CallHandle;
use super::lanes::Starter;
use super::pause::Submitted;
use crate::call::{Call, Outcome, TurnKey};
use crate::schedule::TurnId;

/// Calls nested deeper than this start on a task of their own, so that the stack does not grow with the depth.
const DEEPEST_IN_PLACE: u32 = 4;

/// How deep a call nests that `caller` makes.
#[inline]
fn depth_under(caller: Option<&CallHandle>) -> u32 {
    caller.map_or(0, |caller| caller.0.depth) + 1
}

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
    pub(super) session: Session,
    pub(super) id: TurnId,
    /// One for each call, for as long as a checkpoint may be asked for.
    pub(super) calls: Option<Vec<Submitted>>,
    /// The runtime that the session's state has for this turn.
    runtime: Option<runtime::Id>,
    submitted: usize,
    /// Some call was admitted.
    has_work: bool,
    /// The machine holds back calls that are not read-only.
    streaming: bool,
    /// The outcomes were collected, and the machine no longer knows the turn.
    ended: bool,
    /// Tells contexts how the message ended. Absent if it is whole from the start, or there are none.
    stream: Option<Stream>,
    /// The span of an agent's run.
    span: Option<Box<Span>>,
}

impl Turn {
    pub(super) fn new(session: &Session, streaming: bool) -> Self {
        let mut turn = Self::with_capacity(session, streaming, 0);
        turn.calls = Some(Vec::new());
        turn
    }

    /// A turn of which nobody will ask a checkpoint.
    #[inline]
    pub(super) fn unrecorded(session: &Session, capacity: usize) -> Self {
        Self::with_capacity(session, false, capacity)
    }

    /// A turn to which `calls` have been submitted.
    #[inline]
    pub(super) fn of(session: &Session, calls: impl IntoIterator<Item = Call>) -> Self {
        let calls = calls.into_iter();
        let mut turn = Self::unrecorded(session, calls.size_hint().0);
        let mut starter = Starter::of_turn(turn.runtime, turn.id);
        calls.for_each(|call| turn.place(call, &mut starter));
        turn
    }

    #[inline]
    fn with_capacity(session: &Session, streaming: bool, capacity: usize) -> Self {
        let handle = Handle::try_current().ok();
        Self {
            runtime: handle.as_ref().map(Handle::id),
            id: session.feed(|state| state.open(streaming, capacity, handle)),
            session: session.clone(),
            calls: None,
            submitted: 0,
            has_work: false,
            streaming,
            ended: false,
            stream: (streaming && !session.settings().contexts.is_empty()).then(Stream::default),
            span: None,
        }
    }

    /// Validates a call and fixes its place in the order. It starts as soon as it is free, which
    /// may be here: an async tool then runs up to its first suspension before this returns.
    ///
    /// The turn's calls start on the runtime in which it was last given one, or else on the one in
    /// which it was opened. If that runtime has shut down, the turn is cancelled.
    ///
    /// # Panics
    ///
    /// If neither this thread nor the one that opened the turn is in a tokio runtime.
    pub fn submit(&mut self, call: Call) {
        let mut starter = self.move_here();
        self.place(call, &mut starter);
    }

    /// A way to cancel this turn from anywhere.
    pub fn canceller(&self) -> Canceller {
        Canceller::of_turn(self.session.clone(), self.id)
    }

    /// Waits for the calls, and returns one outcome for each, in call order.
    pub async fn finish(mut self) -> Vec<Outcome> {
        self.outcomes().await
    }

    /// Like [`Self::finish`], but dropping the future leaves the turn as it is. Call it to
    /// completion only once.
    #[inline]
    pub(crate) fn outcomes(&mut self) -> impl Future<Output = Vec<Outcome>> {
        poll_fn(|cx| self.poll_outcomes(cx))
    }

    /// The calls' spans go under `span`, and not under the request that happens to be open.
    pub(crate) fn under(mut self, span: &Span) -> Self {
        self.span = Some(Box::new(span.clone()));
        self
    }

    /// Cancels the turn, and says how each call stands at this moment.
    pub(crate) fn abandon(&mut self) -> Vec<Outcome> {
        self.canceller().cancel();
        let mut outcomes = self.session.feed(|state| state.outcomes_so_far(self.id));
        outcomes.iter_mut().for_each(Outcome::cancel);
        outcomes
    }

    /// What the idempotency keys of its calls follow from, unless it was resumed.
    pub(crate) fn key(&self) -> TurnKey {
        self.session.key_of(self.id)
    }

    /// Moves the turn to this thread's runtime, if it has one. Its calls may then start on this stack.
    pub(super) fn move_here(&mut self) -> Starter {
        let Ok(handle) = Handle::try_current() else { return Starter::NOWHERE };
        let runtime = handle.id();
        if self.runtime.replace(runtime) != Some(runtime) {
            drop(self.session.feed(|state| state.set_runtime(self.id, handle)));
        }
        Starter::of_turn(Some(runtime), self.id)
    }

    #[inline]
    fn expect_runtime(&self) {
        assert!(self.runtime.is_some(), "calls need a tokio runtime");
    }

    fn end_stream(&mut self) {
        let starter = self.move_here();
        if self.has_work {
            self.expect_runtime();
        }
        self.streaming = false;
        self.stream.iter().for_each(Stream::finish);
        let depth = depth_under(self.session.caller().as_ref());
        let mut starter = if depth <= DEEPEST_IN_PLACE { starter } else { Starter::NOWHERE };
        self.session.drive(&mut starter, |state| state.machine.end_stream(self.id));
    }

    #[inline]
    pub(super) fn poll_outcomes(&mut self, cx: &Context<'_>) -> Poll<Vec<Outcome>> {
        if self.streaming {
            self.end_stream();
        }
        if let Some(turn) = self.session.feed(|state| state.collect(self.id)) {
            self.ended = true;
            return Poll::Ready(turn.outcomes);
        }
        // Cloning a waker runs a user's code, so it is done between two locks.
        let task = cx.waker().clone();
        drop(self.session.feed(|state| state.wake_when_answered(self.id, task)));
        Poll::Pending
    }
}

impl Drop for Turn {
    #[inline]
    fn drop(&mut self) {
        if !self.ended {
            self.stream.iter().for_each(Stream::break_off);
            self.session.feed(|state| state.machine.drop_turn(self.id));
        }
    }
}

impl fmt::Debug for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Turn").field("submitted", &self.submitted).finish_non_exhaustive()
    }
}
