//! Sees one step of a call to its end, and brings it back to the machine whatever happens.

use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use super::effect::Effect;
use super::handle::CallHandle;
use super::hold::Hold;
use super::state::{Start, State};
use super::steps::{self, Ending, TOOL};
use super::supervise::Supervised;
use super::wording;
use crate::contain::{BoxFuture, contain, discard};
use crate::schedule::Step;
use crate::tool::{Returned, Work};

/// A call that is busy in the machine. If a runtime that shuts down drops this, the call still ends.
pub(super) struct Runner {
    call: CallHandle,
    stage: Stage,
    /// Present once the stage has been `Steps`.
    hold: Option<Arc<Hold>>,
}

enum Stage {
    /// An async tool with nothing around it, which needs no future but its own.
    Tool(Supervised<'static, Returned>),
    Steps(BoxFuture<'static, Ending>),
    /// Nothing of the call's code is left.
    Over,
}

pub(super) enum Progress {
    Suspended(Runner),
    Ended(Ended),
}

/// The end of a step. It is recorded under the lock, and dropped outside it.
pub(super) struct Ended {
    call: CallHandle,
    ending: Option<Ending>,
    /// Present if a thread still runs for the call.
    hold: Option<Arc<Hold>>,
}

impl Runner {
    /// Runs the step up to its first suspension. The task that takes it from there polls it again.
    #[inline]
    pub(super) fn start(Start { call, job, begun }: Start) -> Progress {
        let mut runner = Self { call, stage: Stage::Over, hold: None };
        let polled = runner.enter(|runner| {
            if begun.step == Step::Approval {
                runner.go_on(|call, hold| steps::approve(call, hold, job));
            } else if !job.guards.is_empty() || !runner.call.0.session.settings().hooks.is_empty() {
                runner.go_on(|call, hold| steps::run_hooked(call, hold, job, begun.after));
            } else {
                match steps::prepare(&runner.call, job.invocation) {
                    Ok(Work::Async(future)) => {
                        runner.stage = Stage::Tool(steps::launch(&runner.call, future, begun.after))
                    }
                    work => runner.go_on(|call, hold| async move {
                        let answer = steps::run_tool(&call, &hold, work, begun.after).await;
                        steps::conclude(call, 0, answer).await
                    }),
                }
            }
            runner.poll_stage(&mut Context::from_waker(Waker::noop()))
        });
        match polled {
            Poll::Ready(ended) => Progress::Ended(ended),
            Poll::Pending => Progress::Suspended(runner),
        }
    }

    pub(super) fn call(&self) -> &CallHandle {
        &self.call
    }

    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Ended> {
        self.enter(|runner| runner.poll_stage(cx))
    }

    /// Runs `code` as part of the call. Users' futures have their own guards against a panic. This one
    /// is for tokio and `tracing`, whose panic would leave the call's claims and its lane taken for good.
    #[inline]
    fn enter(&mut self, code: impl FnOnce(&mut Self) -> Poll<Ending>) -> Poll<Ended> {
        let call = self.call.clone();
        let polled = contain(|| call.enter(|| code(self)));
        let ending = ready!(polled.unwrap_or_else(|panic| {
            self.cut_off();
            Poll::Ready(Ending::Answered(wording::panicked("the runtime", &panic)))
        }));
        let hold = self.hold.take().and_then(|hold| shared_hold(&call, hold, &ending));
        Poll::Ready(Ended { call, ending: Some(ending), hold })
    }

    #[inline]
    fn poll_stage(&mut self, cx: &mut Context<'_>) -> Poll<Ending> {
        if let Stage::Tool(tool) = &mut self.stage {
            let answer = steps::answer(ready!(tool.poll(&self.call, TOOL, cx)));
            self.stage = Stage::Over;
            if self.call.seal().is_none() {
                return Poll::Ready(Ending::Answered(answer));
            }
            self.go_on(|call, _| steps::conclude(call, 0, answer));
        }
        let Stage::Steps(steps) = &mut self.stage else { unreachable!("a step is not polled after its end") };
        let ending = ready!(steps.as_mut().poll(cx));
        self.stage = Stage::Over;
        Poll::Ready(ending)
    }

    fn go_on<F: Future<Output = Ending> + Send + 'static>(&mut self, steps: impl FnOnce(CallHandle, Arc<Hold>) -> F) {
        self.stage = Stage::Steps(Box::pin(steps(self.call.clone(), self.hold.get_or_insert_default().clone())));
    }

    /// Drops the call's code, and tells what it has left running to stop.
    #[cold]
    fn cut_off(&mut self) {
        discard(std::mem::replace(&mut self.stage, Stage::Over));
        self.call.signal_cancel();
        self.call.seal().inspect(|child| child.close());
        self.hold.get_or_insert_default();
    }
}

/// Returns the hold if the call must linger. Otherwise its guards are dropped, before its claims are.
fn shared_hold(call: &CallHandle, hold: Arc<Hold>, ending: &Ending) -> Option<Arc<Hold>> {
    if let Some(child) = matches!(ending, Ending::Answered(_)).then(|| call.seal()).flatten() {
        child.feed(|state| state.hold_parent(hold.clone()));
    }
    Arc::try_unwrap(hold).err()
}

impl Drop for Runner {
    #[inline]
    fn drop(&mut self) {
        if !matches!(self.stage, Stage::Over) {
            self.cut_off();
            let call = self.call.clone();
            let ending = Ending::Answered(call.0.session.feed(|state| state.cut_off(&call)));
            let hold = self.hold.take().and_then(|hold| shared_hold(&call, hold, &ending));
            let mut ended = Ended { call, ending: Some(ending), hold };
            self.call.0.session.feed(|state| ended.record(state));
        }
    }
}

impl Ended {
    #[inline]
    pub(super) fn record(&mut self, state: &mut State) {
        match self.ending.take().expect("a step ends once") {
            Ending::Approved(job) => state.approve(&self.call, job),
            Ending::Answered(answer) => state.end(&self.call, answer, self.hold.is_some()),
        }
        if let Some(hold) = self.hold.take() {
            hold.linger(self.call.clone());
            state.effects.push(Effect::LetGo(hold));
        }
    }
}
