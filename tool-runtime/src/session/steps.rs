//! What goes on around a tool: policies, approval, hooks, a blocking tool's thread, and a child session.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tokio::sync::oneshot;

use super::admit::{Extras, Job};
use super::handle::{CallHandle, NEEDS_APPROVAL};
use super::hold::{Guards, Hold};
use super::hook::{Decision, Ruling};
use super::supervise::Supervised;
use super::wording::{self, Answer};
use crate::call::{Standing, Status};
use crate::contain::{BoxFuture, Contained, contain, discard};
use crate::tool::{Invocation, Returned, Work};

pub(super) const TOOL: &str = "the tool";

/// How a step comes back to the machine.
pub(super) enum StepEnd {
    Approved(Job),
    Answered(Answer),
}

/// Asks the policies, and then the approver if the call needs it.
pub(super) async fn approve(call: CallHandle, hold: Arc<Hold>, mut job: Job) -> StepEnd {
    let settings = call.0.session.settings();
    let approver = || ("the approver", settings.approver.as_ref().expect("the session was built with an approver"));
    let policies = settings.policies.iter().map(|policy| ("a policy", policy));
    let mut judges = Vec::from_iter(policies.chain(call.has(NEEDS_APPROVAL).then(approver))).into_iter();
    let answer = loop {
        let Some((who, judge)) = judges.next() else { return StepEnd::Approved(job) };
        let asked = Box::pin(async { judge(call.clone()).await });
        if let Some(answer) = decide(&call, who, asked, &mut job.extras.get_or_insert_default().guards).await {
            break answer;
        }
    };
    hold.keep(job.extras.unwrap_or_default().guards);
    discard(job.invocation);
    conclude(call, 0, answer).await
}

/// Runs the tool, or what stands for it, inside the hooks.
pub(super) async fn run_hooked(call: CallHandle, hold: Arc<Hold>, job: Job, after: Option<u64>) -> StepEnd {
    let (invocation, Extras { mut guards, gate }) = (job.invocation, *job.extras.unwrap_or_default());
    let (mut allowed, mut refusal) = (0, None);
    for hook in &call.0.session.settings().hooks {
        refusal = decide(&call, "a hook", hook.before(&call), &mut guards).await;
        if refusal.is_some() {
            break;
        }
        allowed += 1;
    }
    hold.keep(guards);
    let instead = match refusal.or_else(|| call.before()?.answer()) {
        Some(answer) => Some(answer),
        None => gate.pass(&call).await.err().or_else(|| call.tool().is_external().then(|| call.defer())),
    };
    let answer = match instead {
        Some(answer) => {
            discard(invocation);
            answer
        }
        None => run_tool(&call, &hold, prepare(&call, invocation), after).await,
    };
    conclude(call, allowed, answer).await
}

/// The tool's work, none of which has run yet, or else the call's answer.
#[inline(always)]
pub(super) fn prepare(call: &CallHandle, invocation: Box<dyn Invocation>) -> Result<Work, Answer> {
    // A process that wakes from a freeze gets here before it is told.
    if call.is_cancelled() || call.has_lost_domain() {
        discard(invocation);
        return Err(wording::cancelled());
    }
    contain(|| invocation.start(call)).map_err(|panic| wording::panicked(TOOL, &panic))
}

/// Starts the clock of an async tool.
#[inline(always)]
pub(super) fn launch(
    call: &CallHandle,
    future: BoxFuture<'static, Returned>,
    after: Option<u64>,
) -> Supervised<'static, Returned> {
    call.0.observers.started(call.0.ticket.number(), after);
    Supervised::tool(future, call)
}

/// The answer for what a tool has `returned`, which it may have done only after its timeout had `expired`.
#[inline(always)]
pub(super) fn answer(returned: Result<Returned, Answer>, expired: Option<Duration>) -> Answer {
    match (returned, expired) {
        (Ok(Ok(output)), None) => (Status::Ok, output),
        (Ok(Err(error)), None) => (Status::Failed, error),
        (Ok(Ok(output) | Err(output)), Some(limit)) => wording::stopped_late(limit, output),
        (Err(fault), _) => fault,
    }
}

pub(super) async fn run_tool(
    call: &CallHandle,
    hold: &Arc<Hold>,
    work: Result<Work, Answer>,
    after: Option<u64>,
) -> Answer {
    match work {
        Ok(Work::Async(future)) => {
            let mut tool = launch(call, future, after);
            answer(tool.finish(call, TOOL).await, tool.expired())
        }
        Ok(Work::Blocking(work)) => run_blocking(call, hold, work, after).await,
        Err(answer) => answer,
    }
}

/// Closes the child session and waits for its outcomes. Then shows the answer to the hooks that
/// `allowed` the call, innermost first.
pub(super) async fn conclude(call: CallHandle, allowed: usize, mut answer: Answer) -> StepEnd {
    if answer.0 == Status::Cancelled && call.has_lost_domain() {
        answer = wording::unreachable("the hold on it was lost");
    }
    if let Some(child) = call.seal() {
        child.close();
        poll_fn(|cx| {
            let task = cx.waker().clone();
            let (drained, _unused) = child.feed(|state| match state.machine.is_all_answered() {
                true => (true, Some(task)),
                false => (false, state.wake_parent(task)),
            });
            if drained { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
        // A turn there may never be finished or dropped, and its updates belong before this call's end.
        child.feed(|state| state.machine.apply_updates());
    }
    for hook in call.0.session.settings().hooks[..allowed].iter().rev() {
        let rewritten = Supervised::new(hook.after(&call, answer.0, &mut answer.1)).finish(&call, "a hook").await;
        // An output that a hook could not finish with may hold what it was meant to remove.
        if let Err(fault) = rewritten {
            answer = match answer.0.never_ran() {
                true => (answer.0, "Not run, and a hook failed on the reason.".into()),
                false => fault,
            };
        }
    }
    StepEnd::Answered(answer)
}

/// Awaits a decision. Returns the answer if the call ends here.
async fn decide(
    call: &CallHandle,
    who: &str,
    decision: BoxFuture<'_, Decision>,
    guards: &mut Guards,
) -> Option<Answer> {
    let mut decision = Contained::new(decision);
    let decided = poll_fn(|cx| if call.is_cancelled() { Poll::Ready(None) } else { decision.poll(cx).map(Some) });
    let Some(decided) = decided.await else { return Some(wording::cancelled()) };
    let decision = decided.unwrap_or_else(|panic| Decision::deny(format!("{who} panicked: {panic}")));
    guards.append(decision.guards);
    match decision.ruling {
        Ruling::Allow => None,
        Ruling::Defer => (!call.before().is_some_and(Standing::is_answered)).then(|| call.defer()),
        Ruling::Deny(reason) => Some(wording::denied(&reason)),
        Ruling::Answer(output) => Some((Status::Ok, output)),
    }
}

async fn run_blocking(
    call: &CallHandle,
    hold: &Arc<Hold>,
    work: Box<dyn FnOnce() -> Returned + Send>,
    after: Option<u64>,
) -> Answer {
    let (begin, mut begun) = oneshot::channel();
    // The thread holds nothing while it waits in the pool's queue.
    let (handle, hold) = (call.clone(), Arc::downgrade(hold));
    let thread = tokio::task::spawn_blocking(move || {
        let _hold = hold.upgrade().filter(|_| !handle.is_cancelled() && begin.send(()).is_ok())?;
        handle.0.observers.started(handle.0.ticket.number(), after);
        Some(handle.enter(|| contain(work)))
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
        return wording::cancelled();
    }
    let mut thread = Supervised::tool(Box::pin(thread), call);
    let returned = thread.finish(call, TOOL).await.and_then(|joined| match joined {
        Ok(Some(returned)) => returned.map_err(|panic| wording::panicked(TOOL, &panic)),
        _ => Err(wording::interrupted()),
    });
    answer(returned, thread.expired())
}
