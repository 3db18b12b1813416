//! Runs calls in a real session, under a schedule that says which of them moves next.
//!
//! Each tool's future is put behind a gate, and is polled only when the schedule lets it. Between
//! two steps the paused clock runs until all that can wake has woken, so a step never depends on
//! how long a sleep is.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use crate::call::{Call, Outcome};
use crate::contain::{BoxFuture, lock};
use crate::error::BuildError;
use crate::order::Access;
use crate::registry::Registry;
use crate::session::{CallHandle, EventKind, Plan, PlannedCall, Session, SessionBuilder};
use crate::tool::{Invocation, Returned, State, Tool, Verdict, Work};

/// A call that has not woken after this long on the paused clock waits for another, or for I/O.
const PATIENCE: Duration = Duration::from_secs(60);
/// When no call can move for this long on the real clock, the run is stuck.
const STUCK: Duration = Duration::from_secs(5);
const MAX_STEPS: usize = 1_000_000;

/// Moves a call, given by its index, by at most this many steps.
pub(super) type Move = (usize, usize);
pub(super) const WHOLE: usize = usize::MAX;

pub(super) enum Schedule {
    /// These moves, and then call order.
    Moves(Vec<Move>),
    Random(u64),
}

pub(super) struct Run<T> {
    pub(super) registry: Registry,
    pub(super) plan: Plan,
    /// What the session has to say about the names of its groups.
    pub(super) oddities: Vec<String>,
    /// The outcomes and the observation, or else a call that never ended.
    pub(super) end: Result<(Vec<Outcome>, T), usize>,
    /// The moves that were made.
    pub(super) moves: Vec<Move>,
    /// For each call that narrowed, after how many of its steps it first did, and what it kept in the end.
    pub(super) narrowed: BTreeMap<usize, (usize, Access)>,
}

/// How many steps `moves` give a call.
pub(super) fn steps_of(call: usize, moves: &[Move]) -> usize {
    moves.iter().filter(|made| made.0 == call).map(|made| made.1).sum()
}

pub(super) fn run<T>(
    fresh: &impl AsyncFn() -> SessionBuilder,
    observe: &impl AsyncFn(Session) -> T,
    calls: &[Call],
    schedule: &Schedule,
) -> Result<Run<T>, BuildError> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build();
    runtime.expect("the system has the means for a runtime").block_on(async {
        let gates = Gates::default();
        let session = fresh().await.unlimited(|tool| gates.guard(tool))?.build()?;
        let plan = session.plan(calls.to_vec());
        let claims = plan.calls().iter().flat_map(PlannedCall::access).flat_map(Access::claims);
        let oddities = session.oddities(&Vec::from_iter(claims.cloned()));
        let (mut events, mut turn) = (session.events(), session.turn());
        calls.iter().for_each(|call| turn.submit(call.clone()));
        let outcomes = tokio::spawn(turn.finish());
        let (mut moves, registry) = (Vec::new(), session.registry().clone());
        let mut narrowed = BTreeMap::new();
        let is_finished = |made: &[Move]| {
            for event in events.drain().filter(|event| event.parent().is_none()) {
                let EventKind::Narrowed { access } = event.kind() else { continue };
                // The session is new, and no tool ran before all the calls had their numbers.
                let call = event.number() as usize - 1;
                narrowed.entry(call).or_insert_with(|| (steps_of(call, made), access.clone())).1 = access.clone();
            }
            outcomes.is_finished()
        };
        let end = match gates.play(schedule, &mut moves, is_finished).await {
            Ok(()) => Ok((outcomes.await.expect("a turn does not panic"), observe(session).await)),
            Err(stuck) => Err(stuck),
        };
        Ok(Run { registry, plan, oddities, end, moves, narrowed })
    })
}

/// The gates of the tools that have started and not returned, by call and order of creation.
#[derive(Clone, Default)]
struct Gates(Arc<Mutex<Open>>);

#[derive(Default)]
struct Open {
    gates: BTreeMap<(usize, usize), Arc<Gate>>,
    created: usize,
}

#[derive(Default)]
struct Gate(Mutex<Latch>);

#[derive(Default)]
struct Latch {
    /// The tool's future has suspended, and has not been woken since.
    asleep: bool,
    released: bool,
    task: Option<Waker>,
}

impl Wake for Gate {
    fn wake(self: Arc<Self>) {
        lock(&self.0).asleep = false;
    }
}

impl Gates {
    fn guard(&self, mut tool: Tool) -> Tool {
        let (parse, gates) = (tool.parse.clone(), self.clone());
        tool.parse = Arc::new(move |source| Ok(Box::new(Gated(parse(source)?, gates.clone()))));
        tool
    }

    /// Asks whether the turn `is_finished` after each step.
    async fn play(
        &self,
        schedule: &Schedule,
        made: &mut Vec<Move>,
        mut is_finished: impl FnMut(&[Move]) -> bool,
    ) -> Result<(), usize> {
        let (mut moves, mut random) = match schedule {
            Schedule::Moves(moves) => (moves.iter().rev().copied().collect(), None),
            Schedule::Random(seed) => (Vec::new(), Some(fastrand::Rng::with_seed(*seed))),
        };
        let (mut idle, mut steps) = (Duration::ZERO, 0);
        loop {
            let (awake, first) = self.settle().await;
            if is_finished(made) {
                return Ok(());
            }
            let can_move = |call: usize| awake.iter().filter(move |(owner, _)| *owner == call);
            while moves.pop_if(|(call, steps)| *steps == 0 || can_move(*call).next().is_none()).is_some() {}
            let chosen = match (moves.last_mut(), &mut random) {
                (Some((call, steps)), _) => {
                    *steps -= 1;
                    can_move(*call).next()
                }
                (None, Some(random)) => random.choice(&awake),
                // A serial run waits for its call. Another may have left it waiting for a later one.
                (None, None) if matches!(schedule, Schedule::Moves(moves) if moves.is_empty()) => {
                    first.and_then(|first| can_move(first).next())
                }
                (None, None) => awake.first(),
            };
            if idle >= STUCK || steps == MAX_STEPS {
                return Err(first.unwrap_or_default());
            }
            let Some((call, gate)) = chosen else {
                let pause = idle.clamp(Duration::from_micros(50), Duration::from_millis(20));
                std::thread::sleep(pause);
                idle += pause;
                continue;
            };
            (idle, steps) = (Duration::ZERO, steps + 1);
            match made.last_mut() {
                Some((last, steps)) if last == call => *steps += 1,
                _ => made.push((*call, 1)),
            }
            let mut latch = lock(&gate.0);
            latch.released = true;
            latch.task.take().into_iter().for_each(Waker::wake);
        }
    }

    /// Lets time pass. Returns the gates that can move with their calls, and the earliest open call.
    async fn settle(&self) -> (Vec<(usize, Arc<Gate>)>, Option<usize>) {
        let mut pause = Duration::from_millis(1);
        loop {
            tokio::time::sleep(pause).await;
            let open = lock(&self.0);
            let awake = open.gates.iter().filter(|(_, gate)| !lock(&gate.0).asleep);
            let awake: Vec<_> = awake.map(|(&(call, _), gate)| (call, gate.clone())).collect();
            if awake.len() == open.gates.len() && !awake.is_empty() || pause > PATIENCE {
                return (awake, open.gates.keys().next().map(|&(call, _)| call));
            }
            pause *= 4;
        }
    }
}

struct Gated(Box<dyn Invocation>, Gates);

impl Invocation for Gated {
    fn classify(self: Box<Self>, state: State<'_>, verdict: &mut Verdict) -> Box<dyn Invocation> {
        Box::new(Self(self.0.classify(state, verdict), self.1))
    }

    fn start(self: Box<Self>, call: &CallHandle) -> Work {
        // The steps of a sub-agent's calls count as steps of the call that made them.
        let outermost = std::iter::successors(Some(call.clone()), CallHandle::parent).last();
        let entry = Entry::new(self.1, outermost.map_or(0, |call| call.position()));
        let mut future: BoxFuture<'static, Returned> = match self.0.start(call) {
            Work::Async(future) => future,
            Work::Blocking(work) => Box::pin(async {
                tokio::task::spawn_blocking(work)
                    .await
                    .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
            }),
        };
        Work::Async(Box::pin(poll_fn(move |cx| entry.poll(&mut future, cx))))
    }
}

/// A gate, for as long as its tool has not returned.
struct Entry {
    gates: Gates,
    key: (usize, usize),
    gate: Arc<Gate>,
}

impl Entry {
    fn new(gates: Gates, call: usize) -> Self {
        let (mut open, gate) = (lock(&gates.0), Arc::<Gate>::default());
        open.created += 1;
        let key = (call, open.created);
        open.gates.insert(key, gate.clone());
        drop(open);
        Self { gates, key, gate }
    }

    fn poll(&self, future: &mut BoxFuture<'static, Returned>, cx: &Context<'_>) -> Poll<Returned> {
        let mut latch = lock(&self.gate.0);
        latch.task = Some(cx.waker().clone());
        if !std::mem::take(&mut latch.released) {
            return Poll::Pending;
        }
        latch.asleep = true;
        drop(latch);
        future.as_mut().poll(&mut Context::from_waker(&self.gate.clone().into()))
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        lock(&self.gates.0).gates.remove(&self.key);
    }
}
