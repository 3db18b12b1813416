//! The calls of one message.

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::runtime::{self, Handle};
use tokio::sync::Notify;
use tracing::Span;

use super::Session;
use super::admit::{Admitted, Job};
use super::contexts::Stream;
use super::effect::Effect;
use super::event::{EventKind, Listener};
use super::handle::{CallHandle, Inner, Resumed, Signals};
use super::lanes::Starter;
use super::log::Change;
use super::observers::Observers;
use super::pause::{Submitted, Unplaced};
use super::wording;
use crate::call::{Call, Outcome, TurnKey};
use crate::schedule::TurnId;

/// How many of the calls ahead a `Queued` event names. Naming all would be quadratic.
const BEHIND: usize = 32;

/// Calls nested deeper than this start on a task of their own, so that the stack does not grow with the depth.
const DEEPEST_IN_PLACE: u32 = 4;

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
        Canceller(Target::Turn(self.session.clone(), self.id))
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

    fn place(&mut self, mut call: Call, starter: &mut Starter) {
        let caller = self.session.caller();
        match self.session.admit(&mut call, caller.as_ref()) {
            Ok(admitted) => self.enter(call, admitted, caller, None, starter),
            Err(refusal) => self.count(Unplaced::refused(&self.session, call, refusal, None), true),
        }
    }

    /// Gives an admitted call its place in the order.
    #[inline(always)]
    pub(super) fn enter(
        &mut self,
        call: Call,
        admitted: Admitted,
        caller: Option<CallHandle>,
        resumed: Option<Box<Resumed>>,
        starter: &mut Starter,
    ) {
        let Admitted { tool, needs_approval, access, stand_in, timeout, invocation, repairs, defaults } = admitted;
        let session = &self.session;
        if !self.streaming || access.is_read_only() {
            self.expect_runtime();
        }
        let (observers, stream) = (self.observers(&call), self.stream.clone());
        let depth = caller.as_ref().map_or(0, |caller| caller.0.depth) + 1;
        (self.submitted, self.has_work) = (self.submitted + 1, true);
        let mut nowhere = Starter::NOWHERE;
        session.drive(if depth <= DEEPEST_IN_PLACE { starter } else { &mut nowhere }, |state| {
            // Checked under the lock, since the parent may be narrowing.
            if let Some((bounds, parent)) = state.bounds.as_ref().zip(session.as_child())
                && let Some(why) = parent.forbids(bounds, session.registry().at(tool), &access)
            {
                let refused = Unplaced::refused(session, call, wording::denied(&why), resumed.as_deref());
                state.count(session, self.id, &refused, Some(&observers));
                if let Some(calls) = &mut self.calls {
                    calls.push(refused.into_submitted());
                }
                return state.effects.push(Effect::Drop(Box::new((invocation, observers, caller))));
            }
            // Taken under the lock, so that the numbers rise along the order.
            let number = session.settings().next_number();
            let behind = || state.machine.ahead_of(stand_in.as_deref().unwrap_or(&access), BEHIND);
            if let Some(wakers) =
                observers.queued(number, || EventKind::Queued { access: access.clone(), behind: behind() })
            {
                state.wake(wakers);
            }
            let (ticket, position) = state.reserve(self.id, number, &call, repairs);
            let is_unusual = resumed.is_some() || session.registry().at(tool).is_external();
            let is_answered = resumed.as_ref().is_some_and(|resumed| resumed.standing.is_answered());
            let asks = needs_approval || !session.settings().policies.is_empty() && !is_answered;
            // A call that somebody else has answered has had its effect.
            let share = if is_answered { None } else { state.share(self.id, &access, resumed.as_deref()) };
            let (session, signals) = (session.clone(), Signals::new(needs_approval));
            let inner = Inner {
                session,
                ticket,
                position,
                call,
                defaults,
                tool: tool as u32,
                access,
                timeout,
                observers,
                stream,
                caller,
                depth,
                resumed,
                share,
                signals,
            };
            let call = CallHandle(Arc::new(inner));
            if let Some(calls) = &mut self.calls {
                calls.push(Submitted::Admitted(call.clone()));
            }
            if is_unusual && call.0.share.as_ref().is_some_and(|share| share.basis.is_some()) {
                state.log(self.id, || Change::Admitted(call.clone()), None);
            }
            state.submit(call, stand_in, asks, Job { invocation, extras: is_unusual.then(Box::default) });
        });
    }

    #[inline(always)]
    fn observers(&self, call: &Call) -> Observers {
        let settings = self.session.settings();
        if !Observers::is_tracing() && !settings.subscribers.any() && self.session.0.listeners.is_empty() {
            return Observers::NONE;
        }
        self.find_observers(call)
    }

    fn find_observers(&self, call: &Call) -> Observers {
        let settings = self.session.settings();
        let mailboxes = settings.subscribers.mailboxes().into_iter().map(|mailbox| mailbox as Arc<dyn Listener>);
        let listeners = mailboxes.chain(self.session.0.listeners.iter().cloned()).collect();
        let parent = self.session.parent_number();
        Observers::new(call, parent, self.submitted, self.span.as_deref(), listeners, settings.trace_content)
    }

    /// Adds a call that takes no place in the order. Nobody is told of it unless its outcome `is_new`.
    #[cold]
    pub(super) fn count(&mut self, unplaced: Unplaced, is_new: bool) {
        let observers = is_new.then(|| self.observers(&unplaced.call));
        self.submitted += 1;
        self.session.feed(|state| state.count(&self.session, self.id, &unplaced, observers.as_ref()));
        if let Some(calls) = &mut self.calls {
            calls.push(unplaced.into_submitted());
        }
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
        let depth = self.session.caller().map_or(0, |caller| caller.0.depth) + 1;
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

/// Cancels a [`Turn`], or what an [`Agent`](crate::llm::Agent) is doing, from any thread.
#[derive(Clone)]
pub struct Canceller(Target);

#[derive(Clone)]
enum Target {
    Turn(Session, TurnId),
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
            Target::Turn(session, turn) => session.feed(|state| state.machine.cancel(*turn)),
            Target::Waiters(waiters) => waiters.notify_waiters(),
        }
    }
}

impl fmt::Debug for Canceller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Canceller").finish_non_exhaustive()
    }
}
