//! Sees one step of a call to its end, and brings it back to the machine whatever happens.

use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use super::admit::Job;
use super::effect::Effect;
use super::handle::CallHandle;
use super::hold::Hold;
use super::state::State;
use super::steps::{self, StepEnd, TOOL};
use super::supervise::Supervised;
use super::wording::{self, Answer};
use crate::contain::{BoxFuture, contain, discard};
use crate::schedule::{Begun, Step};
use crate::tool::{Returned, Work};

/// A call that is busy in the machine. If a runtime that shuts down drops this, the call still ends.
pub(super) struct Runner {
    call: CallHandle,
    progress: Progress,
}

struct Progress {
    stage: Stage,
    /// Present with `Steps`. With `Ended`, present only if something still runs for the call.
    hold: Option<Arc<Hold>>,
}

enum Stage {
    /// Before the start, and once the end is recorded.
    Idle,
    /// An async tool with nothing around it, which needs no future but its own.
    Tool(Supervised<'static, Returned>),
    Steps(BoxFuture<'static, StepEnd>),
    /// Nothing of the call's code is left.
    Ended(StepEnd),
}

impl Runner {
    #[inline]
    pub(super) fn new(call: CallHandle) -> Self {
        Self { call, progress: Progress { stage: Stage::Idle, hold: None } }
    }

    pub(super) fn call(&self) -> &CallHandle {
        &self.call
    }

    /// Runs the step up to its first suspension. The task that takes it from there polls it again.
    #[inline(always)]
    pub(super) fn start(&mut self, job: Job, begun: Begun) -> Poll<()> {
        self.enter(|progress, call| {
            progress.begin(call, job, begun);
            progress.poll(call, &mut Context::from_waker(Waker::noop()))
        })
    }

    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.enter(|progress, call| progress.poll(call, cx))
    }

    /// Tells the machine of the end, once a poll is ready.
    #[inline(always)]
    pub(super) fn record(&mut self, state: &mut State) {
        let Self { call, progress: Progress { stage, hold } } = self;
        match std::mem::replace(stage, Stage::Idle) {
            Stage::Ended(StepEnd::Answered(answer)) => state.end(call, answer, hold.is_some()),
            Stage::Ended(StepEnd::Approved(job)) => state.approve(call, job),
            _ => unreachable!("a step is recorded once, at its end"),
        }
        if let Some(hold) = hold.take() {
            hold.linger(call.0.session.clone(), call.0.ticket);
            state.effects.push(Effect::LetGo(hold));
        }
    }

    /// Runs `code` as part of the call. Users' futures have their own guards against a panic. This one
    /// is for tokio and `tracing`, whose panic would leave the call's claims and its lane taken for good.
    #[inline(always)]
    fn enter(&mut self, code: impl FnOnce(&mut Progress, &CallHandle) -> Poll<()>) -> Poll<()> {
        let Self { call, progress } = self;
        contain(|| call.enter(|| code(progress, call))).unwrap_or_else(|panic| {
            progress.cut_off(call, wording::panicked("the runtime", &panic));
            Poll::Ready(())
        })
    }
}

impl Progress {
    #[inline(always)]
    fn begin(&mut self, call: &CallHandle, job: Job, Begun { step, after }: Begun) {
        if step == Step::Approval {
            return self.go_on(call, |call, hold| steps::approve(call, hold, job));
        }
        if job.extras.is_some() || !call.0.session.settings().hooks.is_empty() {
            return self.go_on(call, |call, hold| steps::run_hooked(call, hold, job, after));
        }
        match steps::prepare(call, job.invocation) {
            Ok(Work::Async(future)) => self.stage = Stage::Tool(steps::launch(call, future, after)),
            work => self.go_on(call, |call, hold| async move {
                let answer = steps::run_tool(&call, &hold, work, after).await;
                steps::conclude(call, 0, answer).await
            }),
        }
    }

    #[inline(always)]
    fn poll(&mut self, call: &CallHandle, cx: &mut Context<'_>) -> Poll<()> {
        if let Stage::Tool(tool) = &mut self.stage {
            let answer = steps::answer(ready!(tool.poll(call, TOOL, cx)), tool.expired());
            if call.seal().is_none() && !call.is_held() {
                self.stage = Stage::Ended(StepEnd::Answered(answer));
                return Poll::Ready(());
            }
            self.go_on(call, |call, _| steps::conclude(call, 0, answer));
        }
        self.poll_steps(call, cx)
    }

    fn poll_steps(&mut self, call: &CallHandle, cx: &mut Context<'_>) -> Poll<()> {
        let Stage::Steps(steps) = &mut self.stage else { unreachable!("a step is not polled after its end") };
        let ending = ready!(steps.as_mut().poll(cx));
        self.end(call, ending);
        Poll::Ready(())
    }

    #[inline(never)]
    fn go_on<F>(&mut self, call: &CallHandle, steps: impl FnOnce(CallHandle, Arc<Hold>) -> F)
    where
        F: Future<Output = StepEnd> + Send + 'static,
    {
        self.stage = Stage::Steps(Box::pin(steps(call.clone(), self.hold.get_or_insert_with(|| call.hold()).clone())));
    }

    /// Drops the call's code, and then its guards, unless something still runs for it.
    fn end(&mut self, call: &CallHandle, ending: StepEnd) {
        let child = matches!(ending, StepEnd::Answered(_)).then(|| call.seal()).flatten();
        let hold = self.hold.take().unwrap_or_else(|| call.hold());
        discard(std::mem::replace(&mut self.stage, Stage::Ended(ending)));
        if let Some(child) = child {
            child.feed(|state| state.hold_parent(hold.clone()));
        }
        self.hold = Arc::try_unwrap(hold).err();
    }

    /// Ends the call from outside, and tells what it has left running to stop.
    #[cold]
    fn cut_off(&mut self, call: &CallHandle, answer: Answer) {
        call.signal_cancel();
        call.seal().inspect(|child| child.close());
        self.end(call, StepEnd::Answered(answer));
    }
}

impl Drop for Runner {
    #[inline]
    fn drop(&mut self) {
        #[cold]
        fn abandon(runner: &mut Runner) {
            let call = runner.call.clone();
            runner.progress.cut_off(&call, call.0.session.feed(|state| state.cut_off(&call)));
            call.0.session.feed(|state| runner.record(state));
        }
        if !matches!(self.progress.stage, Stage::Idle) {
            abandon(self);
        }
    }
}
