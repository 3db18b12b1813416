//! All that can happen to the machine.

use std::any::TypeId;

use super::action::Action;
use super::machine::{Begun, Call, Claims, Ending, Machine, Narrowed};
use super::phase::{Phase, Step};
use super::turn::{Position, Reason, Turn, TurnId};
use crate::call::Status;
use crate::order::{Access, Ticket, Tickets};

/// Inputs about turns.
impl<C: Claims, U> Machine<C, U> {
    /// In a `streaming` turn, calls that are not read-only wait for [`Self::end_stream`].
    #[inline(always)]
    pub(crate) fn open(&mut self, streaming: bool) -> TurnId {
        self.opened += 1;
        TurnId { serial: self.opened, slot: self.turns.insert(Turn::new(self.opened, streaming, self.closed)) }
    }

    /// The turn's message has ended well.
    pub(crate) fn end_stream(&mut self, turn: TurnId) {
        self.turns[turn.slot].streaming = false;
        self.updates.share(turn);
        for ticket in self.turns[turn.slot].tickets.clone() {
            if self.phase(ticket) == Some(Phase::Held) {
                self.proceed(ticket);
            }
        }
    }

    /// Does nothing once the turn is gone.
    pub(crate) fn cancel(&mut self, turn: TurnId) {
        self.cancel_together([turn]);
    }

    /// Lets no more calls of the turn start, and leaves them pending. Does nothing once the turn is gone.
    pub(crate) fn halt(&mut self, turn: TurnId) {
        let Some(record) = self.turn(turn) else { return };
        let (tickets, mut freed) = (record.tickets.clone(), Tickets::new());
        self.turns[turn.slot].halt();
        for ticket in tickets {
            if !matches!(self.phase(ticket), None | Some(Phase::Busy(_) | Phase::Lingering(_))) {
                self.withdraw(ticket, Reason::Pending, &mut freed);
            }
        }
        self.advance(freed);
    }

    /// Cancels all turns, now and in future.
    pub(crate) fn close(&mut self) {
        self.closed = true;
        self.cancel_together(Vec::from_iter(
            self.turns.iter().map(|(slot, turn)| TurnId { serial: turn.serial, slot }),
        ));
    }

    /// Nobody will collect the turn's outcomes.
    pub(crate) fn drop_turn(&mut self, turn: TurnId) {
        self.cancel(turn);
        self.turns[turn.slot].dropped = true;
        self.sweep(turn);
    }

    /// Ends the turn if each of its calls is answered, and says whether it did.
    #[inline(always)]
    pub(crate) fn finish(&mut self, turn: TurnId) -> bool {
        let answered = self.is_answered(turn);
        if answered {
            self.remove_turn(turn);
        }
        answered
    }
}

/// Inputs about calls.
impl<C: Claims, U> Machine<C, U> {
    /// Puts a call after all others, whose numbers are less.
    #[inline(always)]
    pub(crate) fn submit(&mut self, turn: TurnId, number: u64, needs_approval: bool, data: C) {
        let record = &mut self.turns[turn.slot];
        let position = Position { turn, index: record.submitted };
        record.submitted += 1;
        record.unanswered += 1;
        self.unanswered += 1;
        let call = Call { data, phase: Phase::Queued, position, needs_approval, after: None, narrowed: None };
        let (ticket, free) = self.calls.push(number, call, |call| call.data.ordering());
        record.tickets.push(ticket);
        match self.obstacle(ticket) {
            // It is the last call, so it frees none.
            Some(reason) => self.withdraw(ticket, reason, &mut Tickets::new()),
            None if free => self.proceed(ticket),
            None => {}
        }
    }

    /// Counts a call that takes no place: it is refused at once, or has been answered before a pause. `held` are
    /// the claims that it ended with, or if it is still pending, those that it would have in the order.
    pub(crate) fn count(&mut self, turn: TurnId, held: &Access, is_read_only: bool, ending: Ending) {
        let is_fault = self.is_fault(ending, || is_read_only);
        let record = &mut self.turns[turn.slot];
        let index = record.submitted;
        record.submitted += 1;
        match ending.status {
            Status::Pending => record.mark_pending(index, held),
            Status::Skipped if is_read_only => {}
            Status::Skipped => record.mark_fault(index, held, record.fault_before(index, held).unwrap_or(index)),
            _ if is_fault => record.mark_fault(index, held, index),
            _ => {}
        }
    }

    /// Hands over a call that is due. Returns `None` if it has been withdrawn since, or is now.
    #[inline(always)]
    pub(crate) fn begin(&mut self, ticket: Ticket) -> Option<Begun> {
        let Phase::Due(step) = self.phase(ticket)? else { unreachable!("a call begins once for each `Start`") };
        // A call with a stand-in can be free beside one that it depends on, and that one may have gone wrong since.
        if let Some(reason) = self.obstacle(ticket) {
            self.withdraw_alone(ticket, reason);
            return None;
        }
        let call = &mut self.calls[ticket];
        call.phase = Phase::Busy(step);
        let begun = Begun { step, after: call.after };
        if !self.updates.is_empty() && step == Step::Tool && !self.forwards_updates {
            self.catch_up(ticket);
        }
        Some(begun)
    }

    /// The approver has allowed the call.
    pub(crate) fn approve(&mut self, ticket: Ticket) {
        self.calls[ticket].needs_approval = false;
        match self.obstacle(ticket) {
            None | Some(Reason::Skipped(_)) => self.proceed(ticket),
            Some(reason) => self.withdraw_alone(ticket, reason),
        }
    }

    /// The domain has given a call that is asking its claims.
    pub(crate) fn grant(&mut self, ticket: Ticket) {
        let Call { data, phase, position, .. } = &mut self.calls[ticket];
        let placed = if phase.has_place() { Ok(()) } else { self.places.take(ticket, data.admitted()) };
        *phase = placed.map_or_else(Phase::Limited, |()| Phase::Due(Step::Tool));
        self.actions.push_back(placed.map_or(Action::GiveWay(ticket), |()| Action::Start(ticket, position.turn)));
    }

    /// The domain has turned away a call that is asking. It is busy from now on, and is to be [ended](Self::end) at once.
    pub(crate) fn turn_away(&mut self, ticket: Ticket) {
        let phase = &mut self.calls[ticket].phase;
        *phase = Phase::Busy(if phase.has_place() { Step::Tool } else { Step::Approval });
    }

    /// A call whose tool is running keeps just `access`, which its claims cover.
    pub(crate) fn narrow(&mut self, ticket: Ticket, access: Access) {
        let (call, after) = (&mut self.calls[ticket], Some(ticket.number()));
        debug_assert_eq!(call.phase, Phase::Busy(Step::Tool));
        let groups = call.narrowed.take().map_or_else(|| self.places.groups(call.data.admitted()), |kept| kept.groups);
        let has_stand_in = call.data.stand_in().is_some();
        call.narrowed =
            Some(Box::new(Narrowed { groups: self.places.narrow(groups, &access), access: access.clone() }));
        self.fill_places(after);
        if !has_stand_in {
            let freed = self.calls.narrow(ticket, &access);
            freed.iter().for_each(|&next| self.calls[next].after = after);
            self.advance(freed);
        }
    }

    /// The step has ended the call, and nothing of it runs any more.
    #[inline(always)]
    pub(crate) fn end(&mut self, ticket: Ticket, ending: Ending) -> C {
        let mut freed = Tickets::new();
        self.answer(ticket, ending, &mut freed);
        self.leave(ticket, freed)
    }

    /// Like [`Self::end`], but the call keeps its claims and its place until [`Self::release`].
    pub(crate) fn linger(&mut self, ticket: Ticket, ending: Ending) {
        let mut freed = Tickets::new();
        let turn = self.answer(ticket, ending, &mut freed);
        self.advance(freed);
        // Calls are otherwise skipped as they become free, which those behind this one may never do.
        // A skipped call can doom the next, so this goes on until a round skips none.
        while let Some(&last) = self.turn(turn).and_then(|record| record.tickets.last()) {
            let is_own = |call: &Call<C>| call.position.turn == turn;
            let goes_on = |later, call: &Call<C>| later <= last && (!is_own(call) || self.obstacle(later).is_some());
            let mut doomed = Tickets::from_vec(self.calls.behind(ticket, goes_on));
            doomed.retain(|later| is_own(&self.calls[*later]));
            if doomed.is_empty() {
                break;
            }
            self.advance(doomed);
        }
    }

    /// Frees the claims and the place of a call that lingered.
    pub(crate) fn release(&mut self, ticket: Ticket) -> C {
        self.leave(ticket, Tickets::new())
    }

    /// The read-only call with this `number` changes a context. The call may have ended.
    pub(crate) fn update(&mut self, turn: TurnId, number: u64, context: TypeId, update: U) {
        let Some(streaming) = self.turn(turn).map(|record| record.streaming) else {
            return self.actions.push_back(Action::Apply(update));
        };
        self.updates.push(turn, number, context, update);
        if !streaming {
            self.updates.share(turn);
        }
    }

    /// Applies the updates of all turns whose message has ended.
    pub(crate) fn apply_updates(&mut self) {
        self.actions.extend(self.updates.take_shared().map(Action::Apply));
    }
}
