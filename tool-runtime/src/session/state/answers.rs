//! Gives calls their outcomes, and tells those who wait for them.

use super::{Kept, State};
use crate::call::{Outcome, Status};
use crate::order::Access;
use crate::schedule::{Ending, Position, Reason, TurnId};
use crate::session::Session;
use crate::session::effect::Effect;
use crate::session::event::EventKind;
use crate::session::handle::{CallHandle, DEFERRED};
use crate::session::log::Change;
use crate::session::observers::Observers;
use crate::session::pause::{Submitted, Unplaced};
use crate::session::wording::{self, Answer};

impl State {
    /// Gives a busy call its outcome. One that `lingers` keeps its claims.
    #[inline(always)]
    pub(in crate::session) fn end(&mut self, call: &CallHandle, mut answer: Answer, lingers: bool) {
        if answer.0 != Status::Ok || call.0.resumed.is_some() {
            answer = self.amend(call, answer);
        }
        let ending = Ending { status: answer.0, in_doubt: call.is_in_doubt() };
        self.answer(call, answer);
        if lingers {
            self.machine.linger(call.0.ticket, ending);
        } else {
            // The caller's handle keeps this one from being the last.
            drop(self.machine.end(call.0.ticket, ending));
            if call.0.share.is_some() {
                self.leave_domain(call.0.ticket);
            }
        }
        self.wake_turn(call.0.position.turn);
    }

    pub(super) fn withdraw(&mut self, Kept { call, job, .. }: Kept, reason: Reason) {
        let turn = call.0.position.turn;
        let answer = match reason {
            Reason::Cancelled => wording::cancelled(),
            Reason::Pending => call.pending(),
            Reason::Skipped(cause) => wording::skipped(&self.turns[turn.slot()].outcomes[cause]),
        };
        let answer = self.amend(&call, answer);
        self.answer(&call, answer);
        self.leave_domain(call.0.ticket);
        self.effects.push(Effect::Withdrawn(call, job));
        self.wake_turn(turn);
    }

    /// Adds the turn's next call, which takes no place in the order. Its outcome is news if there are `observers`.
    #[cold]
    pub(in crate::session) fn count(
        &mut self,
        session: &Session,
        turn: TurnId,
        Unplaced { call, standing, outcome, ordering }: &Unplaced,
        observers: Option<&Observers>,
    ) {
        if let Some(observers) = observers {
            let (index, number) = (self.turns[turn.slot()].outcomes.len(), session.settings().next_number());
            let queued = || EventKind::Queued { access: Access::independent(), behind: Vec::new() };
            self.wake(observers.queued(number, queued).unwrap_or_default());
            let change = || {
                let submitted = Submitted::Unplaced(Box::new((call.clone(), standing.clone())));
                Change::Answered { index, submitted, outcome: outcome.clone(), observers: observers.clone(), number }
            };
            if !self.log(turn, change, None) {
                self.effects.extend(Effect::of_end(observers.ended(number, outcome, false)));
            }
        }
        let record = &mut self.turns[turn.slot()];
        record.outcomes.push(outcome.clone());
        record.has_paused |= outcome.status == Status::Pending;

        // A call without claims could have meant anything.
        let footprint = standing.footprint.as_ref();
        let held = ordering.clone().or_else(|| {
            let held = footprint.map(|footprint| footprint.held.as_ref().unwrap_or(&footprint.claims));
            Some(held?.access(&session.settings().contexts.types()))
        });
        let (is_read_only, in_doubt) = footprint.map(|known| (known.is_read_only, known.in_doubt)).unwrap_or_default();
        let ending = Ending { status: outcome.status, in_doubt };
        self.machine.count(turn, &held.unwrap_or(Access::exclusive()), is_read_only, ending);
    }

    /// The outcomes of a cancelled turn, with those of its busy calls as if they were cut off now.
    pub(in crate::session) fn outcomes_so_far(&self, turn: TurnId) -> Vec<Outcome> {
        let mut outcomes = self.turns[turn.slot()].outcomes.clone();
        for Kept { call, .. } in self.machine.busy(turn) {
            let outcome = &mut outcomes[call.0.position.index];
            (outcome.status, outcome.output) = call.amend(self.cut_off(call), self.machine.is_halted(turn));
        }
        outcomes
    }

    /// The answer of a busy call whose end nobody sees.
    pub(in crate::session) fn cut_off(&self, call: &CallHandle) -> Answer {
        let has_tool = !call.before().is_some_and(|standing| standing.is_answered());
        if has_tool && self.machine.is_running(call.0.ticket) { wording::interrupted() } else { wording::cancelled() }
    }

    #[cold]
    fn amend(&mut self, call: &CallHandle, answer: Answer) -> Answer {
        let turn = call.0.position.turn;
        let answer = call.amend(answer, self.machine.is_halted(turn));
        let record = &mut self.turns[turn.slot()];
        record.has_paused |= answer.0 == Status::Pending;
        record.outcomes[call.0.position.index].mark = call.before().and_then(|standing| standing.mark.clone());
        answer
    }

    #[inline(always)]
    fn answer(&mut self, call: &CallHandle, answer: Answer) {
        let Position { turn, index } = call.0.position;
        let outcome = &mut self.turns[turn.slot()].outcomes[index];
        (outcome.status, outcome.output) = answer;
        outcome.output.cap(call.tool().max_result_bytes.unwrap_or(call.0.session.settings().max_result_bytes));
        if call.0.share.is_some() {
            self.mark(call);
        }
        if call.0.observers.any() || !self.logs.is_empty() {
            self.tell(call);
        }
    }

    /// Tells the turn's log of a call's outcome, or if it has none, the observers.
    fn tell(&mut self, call: &CallHandle) {
        let (Position { turn, index }, number, observers) =
            (call.0.position, call.0.ticket.number(), &call.0.observers);
        let outcome = &self.turns[turn.slot()].outcomes[index];
        match self.log_of(turn) {
            Some(log) => {
                let claims = (!outcome.status.never_ran()).then(|| call.access());
                let (submitted, outcome, observers) =
                    (Submitted::Admitted(call.clone()), outcome.clone(), observers.clone());
                let task = log.push(Change::Answered { index, submitted, outcome, observers, number }, claims);
                self.effects.extend(task.map(Effect::Wake));
            }
            None => self.effects.extend(Effect::of_end(observers.ended(number, outcome, call.has(DEFERRED)))),
        }
    }
}
