//! Sees one started call to its end: approval, hooks, the tool, its timeout and its child session.

use std::future::{pending, poll_fn};
use std::task::Poll;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until};

use super::admit::Job;
use super::hook::{Decision, Guards, Ruling};
use super::scheduler::{Scheduler, Start};
use super::wording::{self, Answer};
use super::{CallHandle, Execution, Session};
use crate::call::Status;
use crate::contain::{BoxFuture, Contained, contain, discard};
use crate::order::Ticket;
use crate::tool::{Invocation, Returned, Work};

/// How a started call comes back to the scheduler.
pub(super) enum Ending {
    Approved(Job),
    /// Its claims can be released. The answer is absent if it was given early.
    Done(Option<Answer>),
}

impl Ending {
    #[inline]
    pub(super) fn record(self, ticket: Ticket, scheduler: &mut Scheduler) {
        match self {
            Self::Approved(job) => scheduler.approved(ticket, job),
            Self::Done(answer) => scheduler.end(ticket, answer),
        }
    }
}

/// A blocking tool's thread. It yields `None` if the call was cancelled before it had one.
type Thread = JoinHandle<Option<Result<Returned, String>>>;

#[inline]
pub(super) fn run(start: Start) -> BoxFuture<'static, Ending> {
    if start.job.needs_approval { Box::pin(approve(start)) } else { Box::pin(execute(start)) }
}

async fn approve(Start { call, mut job, .. }: Start) -> Ending {
    let approver = call.0.session.config().approver.as_ref().expect("the session was built with an approver");
    let asked = Box::pin(async { approver(call.clone()).await });
    job.needs_approval = false;
    match decide(&call, "the approver", asked, &mut job.guards).await {
        None => Ending::Approved(job),
        Some(answer) => {
            discard(job);
            if let Some(child) = call.close_child() {
                child.until(Scheduler::is_idle).await;
            }
            Ending::Done(Some(answer))
        }
    }
}

/// Each running call holds this future, so what few calls need is boxed apart.
async fn execute(Start { ticket, call, job, after }: Start) -> Ending {
    let Job { invocation, mut guards, .. } = job;
    catch_up_contexts(&call);
    let (mut allowed, mut thread) = (0, None);
    let mut answer = 'answer: {
        if (call.is_cancelled() || !call.0.session.config().hooks.is_empty())
            && let Some(refusal) = Box::pin(before(&call, &mut guards, &mut allowed)).await
        {
            discard(invocation);
            break 'answer refusal;
        }
        run_tool(&call, invocation, after, &mut thread).await
    };
    let child = call.close_child();
    if allowed == 0 && thread.is_none() && child.is_none() {
        return Ending::Done(Some(answer));
    }
    Box::pin(async {
        if let Some(child) = &child {
            child.until(Scheduler::is_answered).await;
        }
        rewrite(&call, allowed, &mut answer).await;
        wind_up(&call, ticket, answer, thread, child.as_ref()).await
    })
    .await
}

/// Asks the hooks, and counts those that allow the call. Returns the answer if it ends here.
async fn before(call: &CallHandle, guards: &mut Guards, allowed: &mut usize) -> Option<Answer> {
    for hook in &call.0.session.config().hooks {
        if let Some(answer) = decide(call, "a hook", hook.before(call), guards).await {
            return Some(answer);
        }
        *allowed += 1;
    }
    call.is_cancelled().then(wording::cancelled)
}

/// Shows the answer to the hooks that allowed the call, innermost first.
async fn rewrite(call: &CallHandle, allowed: usize, answer: &mut Answer) {
    for hook in call.0.session.config().hooks[..allowed].iter().rev() {
        // An output that a hook could not finish with may hold what it was meant to remove.
        if let Err(fault) = supervise(call, "a hook", hook.after(call, answer.0, &mut answer.1), None).await {
            *answer = match answer.0.never_ran() {
                true => (answer.0, "Not run, and a hook failed on the reason.".into()),
                false => fault,
            };
        }
    }
}

/// A thread cannot be stopped. If the call or its child session has left one running, the call is
/// answered now, and keeps its claims and guards until the thread returns.
async fn wind_up(
    call: &CallHandle,
    ticket: Ticket,
    answer: Answer,
    thread: Option<Thread>,
    child: Option<&Session>,
) -> Ending {
    if thread.is_none() && child.is_none_or(|child| child.update(|scheduler| scheduler.is_idle())) {
        return Ending::Done(Some(answer));
    }
    call.0.session.drive_elsewhere(|scheduler| scheduler.answer_early(ticket, answer));
    if let Some(thread) = thread {
        discard(thread.await);
    }
    if let Some(child) = child {
        child.until(Scheduler::is_idle).await;
    }
    Ending::Done(None)
}

#[inline]
fn catch_up_contexts(call: &CallHandle) {
    let config = call.0.session.config();
    config.contexts.catch_up(|context| {
        let alone = config.execution == Execution::Sequential && call.parent().is_none();
        let takes = call.tool().contexts.iter().any(|taken| taken.id == context);
        alone || call.access().is_exclusive() || takes && !call.access().is_read_only()
    });
}

/// Awaits a hook's or the approver's decision. Returns the answer if the call ends here.
async fn decide(
    call: &CallHandle,
    who: &str,
    decision: BoxFuture<'_, Decision>,
    guards: &mut Guards,
) -> Option<Answer> {
    let decided = tokio::select! {
        biased;
        () = call.cancelled() => return Some(wording::cancelled()),
        decided = Contained::new(decision).finish() => decided,
    };
    let decision = decided.unwrap_or_else(|panic| Decision::deny(format!("{who} panicked: {panic}")));
    guards.append(decision.guards);
    match decision.ruling {
        Ruling::Allow => None,
        Ruling::Deny(reason) => Some(wording::denied(&reason)),
        Ruling::Answer(output) => Some((Status::Ok, output)),
    }
}

/// Runs the tool. If it leaves a thread running, that is put in `thread`.
async fn run_tool(
    call: &CallHandle,
    invocation: Box<dyn Invocation>,
    after: Option<u64>,
    thread: &mut Option<Thread>,
) -> Answer {
    let timeout = call.tool().timeout.or(call.0.session.config().timeout);
    let returned = match contain(|| invocation.start(call.clone())) {
        Ok(Work::Async(future)) => {
            call.0.trail.started(after);
            supervise(call, "the tool", future, timeout).await
        }
        Ok(Work::Blocking(work)) => Box::pin(run_blocking(call, work, after, timeout, thread)).await,
        Err(panic) => Err(wording::panicked("the tool", &panic)),
    };
    match returned {
        Ok(Ok(output)) => (Status::Ok, output),
        Ok(Err(error)) => (Status::Failed, error),
        Err(fault) => fault,
    }
}

async fn run_blocking(
    call: &CallHandle,
    work: Box<dyn FnOnce() -> Returned + Send>,
    after: Option<u64>,
    timeout: Option<Duration>,
    left_running: &mut Option<Thread>,
) -> Result<Returned, Answer> {
    let (begin, mut begun) = oneshot::channel();
    let handle = call.clone();
    let mut thread: Thread = tokio::task::spawn_blocking(move || {
        (!handle.is_cancelled() && begin.send(()).is_ok()).then(|| {
            handle.0.trail.started(after);
            handle.enter(|| contain(work))
        })
    });
    // Waiting for a thread is not running time, and a call cancelled meanwhile never runs.
    let begun = tokio::select! {
        biased;
        begun = &mut begun => begun.is_ok(),
        () = call.cancelled() => {
            begun.close();
            begun.try_recv().is_ok()
        }
    };
    if !begun {
        return Err(wording::cancelled());
    }
    match supervise(call, "the tool", Box::pin(&mut thread), timeout).await {
        Ok(Ok(Some(returned))) => returned.map_err(|panic| wording::panicked("the tool", &panic)),
        Ok(_) => Err(wording::interrupted()),
        Err(fault) => {
            *left_running = Some(thread);
            Err(fault)
        }
    }
}

/// Polls `future` until it returns, panics, times out, or outlasts the grace period of a cancel.
#[inline]
fn supervise<'a, T>(
    call: &'a CallHandle,
    who: &'a str,
    future: BoxFuture<'a, T>,
    timeout: Option<Duration>,
) -> impl Future<Output = Result<T, Answer>> {
    let deadline = timeout.and_then(|limit| Some((Instant::now().checked_add(limit)?, limit)));
    let mut future = Contained::new(future);
    let mut watching = None;
    poll_fn(move |cx| {
        if let Poll::Ready(result) = future.poll(cx) {
            return Poll::Ready(result.map_err(|panic| wording::panicked(who, &panic)));
        }
        // A tool that spends its task's whole budget on each poll must not starve the timers.
        let watching = watching.get_or_insert_with(|| Box::pin(tokio::task::unconstrained(watch(call, deadline))));
        watching.as_mut().poll(cx).map(Err)
    })
}

/// Resolves when a running call must be given up. Timers are large, and most calls need none.
async fn watch(call: &CallHandle, deadline: Option<(Instant, Duration)>) -> Answer {
    let overdue = async {
        let Some((deadline, limit)) = deadline else { return pending().await };
        Box::pin(sleep_until(deadline)).await;
        call.cancel();
        wording::timed_out(limit)
    };
    let abandoned = async {
        call.cancelled().await;
        Box::pin(sleep(call.0.session.config().grace_period)).await;
        wording::interrupted()
    };
    tokio::select! {
        biased;
        answer = overdue => answer,
        answer = abandoned => answer,
    }
}
