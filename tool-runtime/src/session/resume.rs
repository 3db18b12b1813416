//! Goes on with a turn from its checkpoint.

use std::cmp::Reverse;

use super::Session;
use super::admit::Admitted;
use super::handle::Resumed;
use super::lanes::Starter;
use super::pause::{Submitted, Unplaced};
use super::turn::Turn;
use super::wording::{self, Answer};
use crate::call::{Attempt, Call, Checkpoint, Entry, Outcome, Resolved, Stage, Standing, Status};
use crate::contain::discard;
use crate::order::ClaimIndex;

impl Session {
    /// Runs all the calls of `checkpoint` that can run, and records in it what has come of each.
    ///
    /// It returns once each call has ended, [awaits](Checkpoint::awaiting) a resolution, or waits for one that does.
    /// Nothing of the turn is then left in the session. Calls that go on are validated and classified afresh.
    ///
    /// If the future is dropped, running calls are cancelled and recorded as interrupted, and those that have not
    /// started stay pending.
    pub async fn advance(&self, checkpoint: &mut Checkpoint) {
        let mut advance = Advance { turn: Turn::new(self, false), checkpoint };
        advance.turn.resume(advance.checkpoint);
        let outcomes = advance.turn.outcomes().await;
        advance.record(outcomes);
    }
}

/// Keeps the checkpoint true, however the turn ends.
struct Advance<'a> {
    turn: Turn,
    checkpoint: &'a mut Checkpoint,
}

impl Advance<'_> {
    fn record(&mut self, outcomes: Vec<Outcome>) {
        for (index, (submitted, outcome)) in self.turn.calls.take().into_iter().flatten().zip(outcomes).enumerate() {
            self.checkpoint.set(index, submitted.entry(outcome));
        }
    }
}

impl Drop for Advance<'_> {
    fn drop(&mut self) {
        if self.turn.calls.is_some() {
            self.turn.session.feed(|state| state.halt(self.turn.id, true));
            let outcomes = self.turn.session.feed(|state| state.outcomes_so_far(self.turn.id));
            self.record(outcomes);
        }
    }
}

/// What becomes of a pending call.
enum Next {
    Submit(Admitted),
    /// It still awaits its resolution.
    Stay(Admitted),
    End(Answer),
    /// Its claims are unknown.
    Refuse(Answer),
}

impl Turn {
    /// Like [`Self::finish`], but returns all that is needed to [go on](Session::advance) if the turn has paused.
    ///
    /// A turn that was cancelled does not pause: its pending calls are cancelled too.
    pub async fn checkpoint(mut self) -> Checkpoint {
        let outcomes = self.outcomes().await;
        self.checkpoint_with(outcomes)
    }

    /// For a turn that was not resumed.
    pub(crate) fn checkpoint_with(&mut self, outcomes: Vec<Outcome>) -> Checkpoint {
        let calls = self.calls.take().expect("a turn that is opened by hand keeps its calls");
        let entry = |(submitted, outcome): (Submitted, _)| (submitted.call().clone(), submitted.entry(outcome));
        Checkpoint::of(self.key(), calls.into_iter().zip(outcomes).map(entry))
    }

    /// Gives an empty turn each call of `checkpoint`, so that they have the same positions.
    pub(super) fn resume(&mut self, checkpoint: &Checkpoint) {
        let (session, mut starter) = (self.session.clone(), self.move_here());
        // Whoever cancelled the turn may have died before it had recorded that for each call.
        let is_cancelled = checkpoint.outcomes().iter().any(|outcome| outcome.status == Status::Cancelled);
        let ran = session.claims_that_ran(checkpoint);
        session.inherit_writes(checkpoint);
        for index in 0..checkpoint.outcomes().len() {
            let (Entry { standing, outcome }, mut call) = (checkpoint.entry(index), checkpoint.call(index).clone());
            if outcome.status != Status::Pending {
                self.count(Unplaced { call, standing, outcome, ordering: None }, false);
                continue;
            }
            let overtaken = |admitted: &Admitted| {
                let loosened = session.loosened(session.registry().at(admitted.tool));
                let Reverse(latest) = *ran.conflict(loosened.as_ref().unwrap_or(&admitted.access))?;
                (latest > index).then(|| wording::overtaken(&checkpoint.outcomes()[latest]))
            };
            let next = session.next(&mut call, &standing, is_cancelled, overtaken);
            self.go_on(call, Resumed { key: checkpoint.key, standing, repairs: outcome.repairs }, next, &mut starter);
        }
    }

    fn go_on(&mut self, call: Call, resumed: Resumed, next: Next, starter: &mut Starter) {
        match next {
            Next::Submit(mut admitted) => {
                let Standing { stage, attempt, .. } = &resumed.standing;
                admitted.needs_approval &= *stage == Stage::Waiting && attempt.is_none();
                admitted.repairs.splice(..0, resumed.repairs.iter().cloned());
                self.enter(call, admitted, self.session.caller(), Some(Box::new(resumed)), starter);
            }
            Next::Stay(admitted) => {
                let ordering = Some(admitted.ordering().clone());
                discard(admitted.invocation);
                let (status, output) = wording::pending(true, resumed.standing.attempt.is_some());
                let outcome = Outcome { repairs: resumed.repairs, ..Outcome::new(&call, status, output) };
                self.count(Unplaced { call, standing: resumed.standing, outcome, ordering }, false);
            }
            Next::End(answer) => self.count(Unplaced::new(&self.session, call, answer, Some(&resumed)), true),
            Next::Refuse(answer) => self.count(Unplaced::refused(&self.session, call, answer, Some(&resumed)), true),
        }
    }
}

impl Session {
    /// Another session may have begun the turn, and its writes are not those of somebody else.
    fn inherit_writes(&self, checkpoint: &Checkpoint) {
        let handed_out = checkpoint.standings().iter().flat_map(|standing| &standing.mark);
        let marks = checkpoint.outcomes().iter().flat_map(|outcome| &outcome.mark).chain(handed_out);
        let ended = marks.filter(|mark| !mark.claims.access(&[]).is_read_only()).map(|mark| mark.number);
        let earlier = checkpoint.standings().iter().flat_map(|standing| &standing.basis).flat_map(|basis| &basis.own);
        self.feed(|state| state.inherit(earlier.copied().chain(ended)));
    }

    /// The index of the latest call that may have had an effect, on the claims of each.
    fn claims_that_ran(&self, checkpoint: &Checkpoint) -> ClaimIndex<Reverse<usize>> {
        let (mut ran, contexts) = (ClaimIndex::default(), self.settings().contexts.types());
        for (index, (standing, outcome)) in checkpoint.standings().iter().zip(checkpoint.outcomes()).enumerate() {
            let may_have_run = standing.attempt.is_some() || !outcome.status.never_ran();
            if let Some(footprint) = standing.footprint.as_ref().filter(|_| may_have_run) {
                ran.insert(&footprint.claims.access(&contexts), Reverse(index));
            }
        }
        ran
    }

    fn next(
        &self,
        call: &mut Call,
        standing: &Standing,
        is_cancelled: bool,
        overtaken: impl FnOnce(&Admitted) -> Option<Answer>,
    ) -> Next {
        if is_cancelled || matches!(standing.stage, Stage::Resolved(Resolved::Denied(_))) {
            return Next::End(standing.answer().unwrap_or_else(wording::cancelled));
        }
        if standing.attempt == Some(Attempt::Final) {
            return Next::End(wording::interrupted());
        }
        let admitted = match (self.admit(call, self.caller().as_ref()), standing.answer()) {
            (Ok(admitted), Some(_)) => return Next::Submit(admitted),
            // The result is at hand, whatever has become of the tool.
            (Err(_), Some(answer)) => return Next::End(answer),
            (Err(refusal), None) => return Next::Refuse(refusal),
            (Ok(admitted), None) if standing.stage == Stage::Awaiting => return Next::Stay(admitted),
            (Ok(admitted), None) => admitted,
        };
        let may_repeat = self.registry().at(admitted.tool).may_repeat(&admitted.access);
        let refusal =
            if standing.attempt.is_some() && !may_repeat { Some(wording::interrupted()) } else { overtaken(&admitted) };
        let Some(refusal) = refusal else { return Next::Submit(admitted) };
        discard(admitted.invocation);
        Next::Refuse(refusal)
    }
}
