//! Runs a turn whose every change is saved before anything follows from it.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use super::Session;
use super::canceller::Canceller;
use super::effect::{self, Effect};
use super::handle::DEFERRED;
use super::log::{Change, Log};
use super::pause::Submitted;
use super::turn::Turn;
use crate::call::{Checkpoint, Entry, Outcome};

/// Where the changes of a turn go.
pub(crate) trait Keeper: Send {
    type Error: Send;

    /// The call at `index` has a new entry, or the same again.
    fn note(&mut self, index: usize, entry: Entry);

    /// Makes all that was noted durable.
    fn save(&mut self) -> impl Future<Output = Result<(), Self::Error>> + Send;
}

/// No tool of its turn starts unless [`Logged::run`] is being polled. Dropping it leaves unstarted calls pending.
pub(crate) struct Logged {
    turn: Turn,
    log: Arc<Log>,
    /// Those that a keeper has noted, and is saving.
    saving: Vec<Change>,
}

impl Logged {
    /// Goes on from `checkpoint`.
    pub(crate) fn resume(session: &Session, checkpoint: &Checkpoint) -> Self {
        let (mut logged, _) = Self::new(Turn::unrecorded(session, checkpoint.outcomes().len()));
        logged.turn.resume(checkpoint);
        logged
    }

    /// Takes over a streaming turn that has all its calls, and says how they stand.
    pub(crate) fn adopt(turn: Turn) -> (Self, Checkpoint) {
        let (mut logged, outcomes) = Self::new(turn);
        let checkpoint = logged.turn.checkpoint_with(outcomes);
        (logged, checkpoint)
    }

    fn new(turn: Turn) -> (Self, Vec<Outcome>) {
        let log = Arc::new(Log::new());
        let outcomes = turn.session.feed(|state| state.keep_log(turn.id, log.clone()));
        (Self { turn, log, saving: Vec::new() }, outcomes)
    }

    pub(crate) fn canceller(&self) -> Canceller {
        self.turn.canceller()
    }

    /// Runs all that can run. If a save fails, nothing more starts, and running calls finish. If `lost` ends, they
    /// are cancelled too. However it ends, `keeper` has noted all that is known.
    pub(crate) async fn run<K: Keeper>(
        self,
        keeper: &mut K,
        lost: impl Future<Output = K::Error>,
    ) -> Result<(), K::Error> {
        let (mut run, mut lost) = (Run { logged: self, keeper, is_answered: false }, pin!(lost));
        let (mut failure, mut is_lost) = (None, false);
        while !run.is_answered {
            let saved = tokio::select! {
                biased;
                error = &mut lost, if !is_lost => {
                    is_lost = true;
                    Err(error)
                }
                saved = run.step(failure.is_none()) => saved,
            };
            failure = failure.or(saved.err());
            if failure.is_some() {
                run.logged.halt(is_lost);
            }
            run.logged.end_save(failure.is_none());
        }
        let Some(error) = failure else { return Ok(()) };
        drop(run);
        // The store may be back, and the outcomes of the calls that were running are nowhere else.
        _ = keeper.save().await;
        Err(error)
    }

    fn halt(&self, cancels: bool) {
        self.turn.session.feed(|state| state.halt(self.turn.id, cancels));
    }

    /// Posts the events that were held back, and then lets the calls go on that come after those.
    fn end_save(&mut self, succeeded: bool) {
        let ends = self.saving.drain(..).filter_map(|change| {
            let Change::Answered { submitted, outcome, observers, number, .. } = change else { return None };
            Some(observers.ended(
                number,
                &outcome,
                matches!(submitted, Submitted::Admitted(call) if call.has(DEFERRED)),
            ))
        });
        effect::run(ends.flat_map(Effect::of_end).collect());
        self.release(succeeded);
    }

    fn release(&self, succeeded: bool) {
        effect::run(self.log.end_save(succeeded).into_iter().flat_map(Effect::of_release).collect());
    }

    /// Takes the turn from its log, and all the changes that are left into `saving`.
    fn close(&mut self) {
        self.release(false);
        self.halt(true);
        self.turn.session.feed(|state| state.drop_log(self.turn.id));
        self.saving.extend(self.log.begin_save());
    }
}

impl Drop for Logged {
    fn drop(&mut self) {
        self.close();
        self.end_save(false);
    }
}

struct Run<'a, K: Keeper> {
    logged: Logged,
    keeper: &'a mut K,
    /// The turn is gone, and its log gets no more changes.
    is_answered: bool,
}

impl<K: Keeper> Run<'_, K> {
    /// Waits for changes, and notes them.
    async fn step(&mut self, saves: bool) -> Result<(), K::Error> {
        let Logged { turn, log, saving } = &mut self.logged;
        poll_fn(|cx| {
            self.is_answered = turn.poll_outcomes(cx).is_ready();
            if self.is_answered || log.is_due(cx.waker()) { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
        // Calls that are about to end or start get the chance to share this save.
        let mut seen = 0;
        while !self.is_answered && std::mem::replace(&mut seen, log.backlog()) < seen {
            tokio::task::yield_now().await;
        }
        *saving = log.begin_save();
        saving.iter().for_each(|change| note(self.keeper, change, true));
        if saves { self.keeper.save().await } else { Ok(()) }
    }
}

impl<K: Keeper> Drop for Run<'_, K> {
    fn drop(&mut self) {
        self.logged.close();
        self.logged.saving.iter().for_each(|change| note(self.keeper, change, false));
    }
}

/// A start that waits for its save is taken back, unless it still `may_start`.
fn note(keeper: &mut impl Keeper, change: &Change, may_start: bool) {
    match change {
        Change::Admitted(call) => keeper.note(call.0.position.index, call.unanswered(false)),
        Change::Starting(call) => keeper.note(call.0.position.index, call.unanswered(may_start)),
        Change::Narrowed(call) => keeper.note(call.0.position.index, call.unanswered(true)),
        Change::Answered { index, submitted, outcome, .. } => keeper.note(*index, submitted.entry(outcome.clone())),
    }
}
