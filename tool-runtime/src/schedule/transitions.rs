//! The moves from one phase to the next that the inputs are made of.

use slab::Slab;

use super::action::Action;
use super::machine::{Call, Claims, Ending, Machine};
use super::phase::{Phase, Step};
use super::turn::{Position, Reason, TurnId};
use crate::call::Status;
use crate::order::{Ticket, Tickets};

impl<C: Claims, U> Machine<C, U> {
    /// Withdraws those of the queued `calls` that have an obstacle, and moves on the others, which
    /// are free. It does the same for the calls that this frees.
    pub(super) fn advance(&mut self, mut calls: Tickets) {
        let mut next = 0;
        while let Some(&ticket) = calls.get(next) {
            next += 1;
            if let Some(reason) = self.phase(ticket).and_then(|_| self.obstacle(ticket)) {
                self.withdraw(ticket, reason, &mut calls);
            }
        }
        calls.sort_unstable();
        for ticket in calls {
            if self.phase(ticket).is_some() {
                self.proceed(ticket);
            }
        }
    }

    /// Takes a free call to the next thing that it must wait for.
    #[inline(always)]
    pub(super) fn proceed(&mut self, ticket: Ticket) {
        let Call { data, phase, position, needs_approval, .. } = &mut self.calls[ticket];
        *phase = if self.turns[position.turn.slot].streaming && !data.admitted().is_read_only() {
            Phase::Held
        } else if *needs_approval {
            Phase::Due(Step::Approval)
        } else if data.is_shared() {
            self.actions.push_back(Action::Ask(ticket));
            Phase::Asking { has_place: false }
        } else {
            self.places.take(ticket, data.admitted()).map_or_else(Phase::Limited, |()| Phase::Due(Step::Tool))
        };
        if let Phase::Due(_) = phase {
            self.actions.push_back(Action::Start(ticket, position.turn));
        }
    }

    /// Applies the updates that a call must see. Later readers of what it writes conflict with it,
    /// so these come from earlier ones.
    pub(super) fn catch_up(&mut self, ticket: Ticket) {
        let Call { data, position, .. } = &self.calls[ticket];
        if data.ordering().is_exclusive() {
            self.actions.extend(self.updates.take_shared().map(Action::Apply));
            self.actions.extend(self.updates.take_private(position.turn).map(Action::Preview));
        } else {
            for context in data.ordering().written_contexts() {
                self.actions.extend(self.updates.take_shared_of_context(context).map(Action::Apply));
            }
        }
    }

    /// No call moves on until all of `turns` are cancelled, so none of theirs is freed by the others.
    pub(super) fn cancel_together(&mut self, turns: impl IntoIterator<Item = TurnId>) {
        let mut freed = Tickets::new();
        for turn in turns {
            let Some(record) = self.turn(turn).filter(|record| !record.cancelled) else { continue };
            let tickets = record.tickets.clone();
            self.turns[turn.slot].cancelled = true;
            for ticket in tickets {
                match self.phase(ticket) {
                    None | Some(Phase::Lingering(_)) => {}
                    Some(Phase::Busy(_)) => self.actions.push_back(Action::Interrupt(ticket)),
                    Some(_) => self.withdraw(ticket, Reason::Cancelled, &mut freed),
                }
            }
        }
        self.advance(freed);
    }

    /// Takes a call out that neither the approver nor the tool has.
    pub(super) fn withdraw(&mut self, ticket: Ticket, reason: Reason, freed: &mut Tickets) {
        let Call { position, data, .. } = &self.calls[ticket];
        let Position { turn, index } = *position;
        match reason {
            Reason::Skipped(cause) if !data.admitted().is_read_only() => {
                self.turns[turn.slot].mark_fault(index, data.admitted(), cause);
            }
            Reason::Pending => self.turns[turn.slot].mark_pending(index, data.ordering()),
            Reason::Skipped(_) | Reason::Cancelled => {}
        }
        let data = self.remove(ticket, freed);
        self.actions.push_back(Action::Withdraw(data, reason));
        self.count_answer(turn);
    }

    /// Like [`Self::withdraw`], and moves on the calls that this frees.
    #[cold]
    pub(super) fn withdraw_alone(&mut self, ticket: Ticket, reason: Reason) {
        let mut freed = Tickets::new();
        self.withdraw(ticket, reason, &mut freed);
        self.advance(freed);
    }

    /// Makes a busy call linger, and returns its turn, which this may have ended.
    #[inline(always)]
    pub(super) fn answer(&mut self, ticket: Ticket, ending: Ending, freed: &mut Tickets) -> TurnId {
        let Call { phase, position, .. } = &mut self.calls[ticket];
        let (Phase::Busy(step), Position { turn, index }) = (*phase, *position) else {
            unreachable!("a call ends once")
        };
        *phase = Phase::Lingering(step);
        if self.is_fault(ending, || self.calls[ticket].data.admitted().is_read_only()) {
            self.turns[turn.slot].mark_fault(index, self.calls[ticket].held(), index);
        } else if ending.status == Status::Pending {
            self.defer(ticket, freed);
        }
        self.count_answer(turn);
        turn
    }

    /// Withdraws the calls of its turn that wait for a deferred call, or for one of those. They go at once, free or
    /// not, so that the turn can pause, and no other turn waits for them.
    #[cold]
    fn defer(&mut self, ticket: Ticket, freed: &mut Tickets) {
        let Call { data, position, .. } = &self.calls[ticket];
        let turn = position.turn;
        self.turns[turn.slot].mark_pending(position.index, data.ordering());
        let mut pending = vec![(ticket, data.ordering().clone())];
        while let Some((earlier, ordering)) = pending.pop() {
            for later in self.calls.later(earlier, &ordering) {
                let Call { data, position, phase, .. } = &self.calls[later];
                if position.turn == turn && *phase == Phase::Queued {
                    pending.push((later, data.ordering().clone()));
                    self.withdraw(later, Reason::Pending, freed);
                }
            }
        }
    }

    /// Takes an answered call out of the order, and moves on the calls that this frees, with those `freed` already.
    #[inline(always)]
    pub(super) fn leave(&mut self, ticket: Ticket, mut freed: Tickets) -> C {
        let data = self.remove(ticket, &mut freed);
        if !freed.is_empty() {
            self.advance(freed);
        }
        data
    }

    #[inline(always)]
    fn count_answer(&mut self, turn: TurnId) {
        self.unanswered -= 1;
        let record = &mut self.turns[turn.slot];
        record.unanswered -= 1;
        if record.dropped {
            self.sweep(turn);
        }
    }

    /// Takes an answered call out of the order. Its place goes to those who wait for one already,
    /// before the calls that it has `freed` can ask.
    #[inline(always)]
    pub(super) fn remove(&mut self, ticket: Ticket, freed: &mut Tickets) -> C {
        let (already, after) = (freed.len(), Some(ticket.number()));
        let Call { data, phase, narrowed, .. } = self.calls.remove(ticket, freed);
        freed[already..].iter().for_each(|&next| self.calls[next].after = after);
        if let Phase::Limited(arrival) = phase {
            self.places.withdraw(arrival, data.admitted());
        } else if phase.has_place() {
            self.places.vacate(|places| narrowed.map_or_else(|| places.groups(data.admitted()), |kept| kept.groups));
            self.fill_places(after);
        }
        data
    }

    /// Gives the places that the call numbered `after` has left to the calls that wait for them.
    #[inline(always)]
    pub(super) fn fill_places(&mut self, after: Option<u64>) {
        while let Some(next) = self.places.next() {
            let call = &mut self.calls[next];
            let (phase, action) = match call.data.is_shared() {
                true => (Phase::Asking { has_place: true }, Action::Ask(next)),
                false => (Phase::Due(Step::Tool), Action::Start(next, call.position.turn)),
            };
            (call.phase, call.after) = (phase, after);
            self.actions.push_back(action);
        }
    }

    /// Ends a dropped turn once each of its calls is answered.
    pub(super) fn sweep(&mut self, turn: TurnId) {
        if self.is_answered(turn) {
            self.remove_turn(turn);
            self.actions.push_back(Action::Forget(turn));
        }
    }

    #[inline(always)]
    pub(super) fn remove_turn(&mut self, turn: TurnId) {
        if !self.updates.is_empty() {
            self.end_updates(turn);
        }
        self.turns.remove(turn.slot);
        if self.turns.is_empty() && self.turns.capacity() > 1 {
            self.turns = Slab::with_capacity(1);
        }
    }

    /// What is still private comes from a message that never ended.
    fn end_updates(&mut self, turn: TurnId) {
        self.actions.extend(self.updates.take_private(turn).map(Action::Discard));
        self.actions.extend(self.updates.end_turn(turn).map(Action::Apply));
    }
}
