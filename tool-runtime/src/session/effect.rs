//! What a session does once its lock is released, because it may run a user's code.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;

use tokio::runtime::{Handle, Id};

use super::Session;
use super::admit::Job;
use super::arbiter::{News, Release};
use super::contexts::Update;
use super::handle::CallHandle;
use super::hold::Hold;
use super::lanes::Starter;
use super::observers::SpanEnd;
use crate::contain::{contain, discard};

pub(super) enum Effect {
    Wake(Waker),
    Record(SpanEnd),
    /// Has a new task of the runtime tend its lane.
    Relay(Session, Handle, Id),
    /// Tells a busy call and its child session to stop.
    Interrupt(CallHandle),
    /// Drops what is left of a call that never ran.
    Withdrawn(CallHandle, Option<Job>),
    /// Applies the updates that were released to the session's contexts.
    CatchUp(Session),
    /// Queues an update as one of the child session's parent, which is where a sub-agent's reads stand.
    Forward(Session, Update),
    /// A child session has nothing left running for its parent.
    LetGo(Arc<Hold>),
    /// Gives a call of any session the verdict of its domain.
    Tell(News),
    Drop(Box<dyn Send>),
}

/// For a domain that has news on a thread of its own.
#[cfg(feature = "postgres")]
pub(crate) fn tell(news: Vec<News>) {
    run(news.into_iter().map(Effect::Tell).collect());
}

/// Carries out `effects`, and those that they cause in other sessions. That takes a loop and no
/// recursion, since a cancel goes down, and a release up, through any depth of child sessions.
pub(super) fn run(effects: Vec<Effect>) {
    let mut effects = VecDeque::from(effects);
    while let Some(effect) = effects.pop_front() {
        // A waker or a subscriber that panics must not keep the other effects from happening.
        if let Err(message) = contain(|| effect.run(&mut effects)) {
            tracing::error!(target: "tool_runtime", message, "a waker, a subscriber or a drop panicked");
        }
    }
}

impl Effect {
    /// What is left to do once the last events of a call are posted.
    pub(super) fn of_end((wakers, span): (Vec<Waker>, Option<SpanEnd>)) -> impl Iterator<Item = Self> {
        span.map(Self::Record).into_iter().chain(wakers.into_iter().map(Self::Wake))
    }

    /// Makes the release of a call that has run, and returns what is left to do.
    pub(super) fn of_release(Release { seat, kept }: Release) -> impl Iterator<Item = Self> {
        seat.release(kept, true).into_iter().map(Self::Tell)
    }

    fn run(self, more: &mut VecDeque<Self>) {
        let mut close_child = |call: &CallHandle| {
            more.extend(call.seal().into_iter().flat_map(|child| child.feed_only(|state| state.machine.close()).1));
        };
        match self {
            Self::Wake(waker) => waker.wake(),
            Self::Record(end) => end.record(),
            Self::Relay(session, handle, runtime) => {
                let relay = Relay(Some(session), runtime);
                handle.spawn(async move { relay.run() });
            }
            Self::Interrupt(call) => {
                close_child(&call);
                call.signal_cancel();
            }
            Self::Withdrawn(call, job) => {
                close_child(&call);
                discard(job);
            }
            Self::CatchUp(session) => session.settings().contexts.catch_up(),
            Self::Forward(child, update) => match child.parent() {
                Some(call) => more.extend(call.0.session.feed_only(|state| state.update(&call, update)).1),
                None => child.settings().contexts.write(update),
            },
            Self::LetGo(hold) => {
                if let Some((session, call)) = Arc::into_inner(hold).and_then(|mut hold| hold.let_go()) {
                    more.extend(session.feed_only(|state| state.let_go(call)).1);
                }
            }
            Self::Tell((call, verdict)) => more.extend(call.0.session.feed_only(|state| state.hear(&call, verdict)).1),
            Self::Drop(value) => drop(value),
        }
    }
}

/// The duty to tend a lane, on its way to a new task. A runtime that has shut down drops it.
struct Relay(Option<Session>, Id);

impl Relay {
    fn run(mut self) {
        if let Some(session) = self.0.take() {
            session.drive(&mut Starter::of_task(self.1, true), |_| ());
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        if let Some(session) = self.0.take() {
            session.feed(|state| state.give_up_lane(&session, self.1));
        }
    }
}
