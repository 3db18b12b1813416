//! The state of the machine, and the questions that it answers.

use std::collections::VecDeque;

use slab::Slab;

use super::action::Action;
use super::phase::{Phase, Step};
use super::places::{Groups, Limits, Places};
use super::turn::{Position, Reason, Turn, TurnId};
use super::updates::Updates;
use crate::call::Status;
use crate::order::{Access, Order, Ticket};

/// The room for actions that a machine keeps.
const SPARE_ACTIONS: usize = 2;

/// The calls and turns of one session. After each input, every call has gone as far as it can.
///
/// `C` is what the session keeps with a call, of which the machine reads the [`Claims`] alone. `U` is an
/// update of a context. Both are handed back, and never dropped here.
#[cfg_attr(test, derive(Clone))]
pub(crate) struct Machine<C, U> {
    pub(super) calls: Order<Call<C>>,
    pub(super) turns: Slab<Turn>,
    pub(super) places: Places,
    pub(super) updates: Updates<U>,
    pub(super) actions: VecDeque<Action<C, U>>,
    /// The sum of [`Turn::unanswered`].
    pub(super) unanswered: usize,
    /// How many turns there have been.
    pub(super) opened: u64,
    /// Every turn is cancelled, now and in future.
    pub(super) closed: bool,
    pub(super) skip_after_failure: bool,
    pub(super) forwards_updates: bool,
}

#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) limits: Limits,
    pub(crate) skip_after_failure: bool,
    /// Updates go to a read-only parent and not to the context, so no call here could see one.
    pub(crate) forwards_updates: bool,
}

/// What the machine reads of the data that is kept with a call. No answer ever changes.
pub(crate) trait Claims {
    /// Limits, faults and streaming go by these.
    fn admitted(&self) -> &Access;
    /// The claims with which the call takes its place in the order instead, if any. It never narrows those.
    fn stand_in(&self) -> Option<&Access>;
    /// Whether its tool needs the leave of a domain.
    fn is_shared(&self) -> bool;

    #[inline(always)]
    fn ordering(&self) -> &Access {
        self.stand_in().unwrap_or_else(|| self.admitted())
    }
}

#[cfg_attr(test, derive(Clone))]
pub(super) struct Call<C> {
    pub(super) data: C,
    pub(super) phase: Phase,
    /// The turn exists unless the call is `Lingering`.
    pub(super) position: Position,
    pub(super) needs_approval: bool,
    /// The number of the call whose end or narrowing last moved it on.
    pub(super) after: Option<u64>,
    /// Present only from `Busy(Step::Tool)` on.
    pub(super) narrowed: Option<Box<Narrowed>>,
}

/// What a call has kept.
#[cfg_attr(test, derive(Clone))]
pub(super) struct Narrowed {
    pub(super) access: Access,
    /// The limited groups in which it still has a place.
    pub(super) groups: Groups,
}

/// A step that the session is to take now.
#[derive(Clone, Copy)]
pub(crate) struct Begun {
    pub(crate) step: Step,
    /// The number of the call that let this one start, by freeing a claim or a place.
    pub(crate) after: Option<u64>,
}

/// How a step ended its call. With `Status::Pending`, it has deferred it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ending {
    pub(crate) status: Status,
    /// Its effect is unknown, whatever its status.
    pub(crate) in_doubt: bool,
}

impl<C: Claims> Call<C> {
    /// The claims that it has now.
    #[inline(always)]
    pub(super) fn held(&self) -> &Access {
        self.narrowed.as_ref().map_or_else(|| self.data.admitted(), |kept| &kept.access)
    }
}

impl<C: Claims, U> Machine<C, U> {
    pub(crate) fn new(settings: Settings) -> Self {
        Self {
            calls: Order::new(),
            turns: Slab::with_capacity(1),
            places: Places::new(settings.limits),
            updates: Updates::new(),
            actions: VecDeque::with_capacity(SPARE_ACTIONS),
            unanswered: 0,
            opened: 0,
            closed: false,
            skip_after_failure: settings.skip_after_failure,
            forwards_updates: settings.forwards_updates,
        }
    }

    #[inline(always)]
    pub(crate) fn has_actions(&self) -> bool {
        !self.actions.is_empty()
    }

    /// The next thing to do. Take all of them before the next input.
    #[inline(always)]
    pub(crate) fn next_action(&mut self) -> Option<Action<C, U>> {
        let action = self.actions.pop_front();
        if self.actions.is_empty() && self.actions.capacity() > SPARE_ACTIONS {
            self.actions.shrink_to(SPARE_ACTIONS);
        }
        action
    }

    /// Whether each call of a turn has its outcome.
    #[inline(always)]
    pub(crate) fn is_answered(&self, turn: TurnId) -> bool {
        self.turn(turn).is_none_or(|record| record.unanswered == 0)
    }

    /// Whether a turn was cancelled, and so is not to go on after a pause.
    pub(crate) fn is_cancelled(&self, turn: TurnId) -> bool {
        self.turn(turn).is_some_and(|record| record.cancelled && !record.is_halted())
    }

    pub(crate) fn is_halted(&self, turn: TurnId) -> bool {
        self.turn(turn).is_some_and(Turn::is_halted)
    }

    pub(crate) fn is_all_answered(&self) -> bool {
        self.unanswered == 0
    }

    /// Whether no call holds or awaits a claim.
    pub(crate) fn is_idle(&self) -> bool {
        self.calls.is_empty()
    }

    #[inline(always)]
    pub(crate) fn has_turns(&self) -> bool {
        !self.turns.is_empty()
    }

    /// The greatest [serial](TurnId::serial) so far.
    pub(crate) fn turns_opened(&self) -> u64 {
        self.opened
    }

    /// Where the next call goes, if it is submitted to `turn` with this number.
    #[inline(always)]
    pub(crate) fn next_call(&self, turn: TurnId, number: u64) -> (Ticket, Position) {
        (self.calls.next_ticket(number), Position { turn, index: self.turns[turn.slot].submitted })
    }

    /// What is kept with a call that is in the order.
    #[inline(always)]
    pub(crate) fn data(&mut self, ticket: Ticket) -> &mut C {
        &mut self.calls[ticket].data
    }

    /// What is kept with each call of a turn that the approver or its tool has.
    pub(crate) fn busy(&self, turn: TurnId) -> impl Iterator<Item = &C> {
        let calls = self.turns[turn.slot].tickets.iter().filter_map(|&ticket| self.calls.get(ticket));
        calls.filter(|call| matches!(call.phase, Phase::Busy(_))).map(|call| &call.data)
    }

    /// What is kept with each call that is in the order, and the claims that it has now.
    pub(crate) fn holders(&self) -> impl Iterator<Item = (&C, &Access)> {
        self.calls.values().map(|call| (&call.data, call.held()))
    }

    /// The turn of a call that is in the order.
    #[inline(always)]
    pub(crate) fn turn_of(&self, ticket: Ticket) -> Option<TurnId> {
        self.calls.get(ticket).map(|call| call.position.turn)
    }

    /// Whether the call's tool may be having its effect.
    pub(crate) fn is_running(&self, ticket: Ticket) -> bool {
        self.phase(ticket) == Some(Phase::Busy(Step::Tool))
    }

    pub(crate) fn is_asking(&self, ticket: Ticket) -> bool {
        matches!(self.phase(ticket), Some(Phase::Asking { .. }))
    }

    /// The numbers of the latest `limit` calls that a new one would wait for, in call order.
    pub(crate) fn ahead_of(&self, ordering: &Access, limit: usize) -> Vec<u64> {
        self.calls.blockers(ordering, limit).iter().map(|(ticket, _)| ticket.number()).collect()
    }

    #[inline(always)]
    pub(super) fn phase(&self, ticket: Ticket) -> Option<Phase> {
        self.calls.get(ticket).map(|call| call.phase)
    }

    #[inline(always)]
    pub(super) fn turn(&self, turn: TurnId) -> Option<&Turn> {
        self.turns.get(turn.slot).filter(|record| record.serial == turn.serial)
    }

    /// Why a call that waits is not to run.
    #[inline(always)]
    pub(super) fn obstacle(&self, ticket: Ticket) -> Option<Reason> {
        let Call { position, data, .. } = &self.calls[ticket];
        let turn = &self.turns[position.turn.slot];
        if !turn.cancelled && turn.obstacles.is_none() {
            return None;
        }
        turn.obstacle(position.index, data.admitted(), data.ordering())
    }

    /// Whether the calls that depend on one which was not skipped itself are to be.
    #[inline(always)]
    pub(super) fn is_fault(&self, Ending { status, in_doubt }: Ending, is_read_only: impl FnOnce() -> bool) -> bool {
        !matches!(status, Status::Ok | Status::Cancelled | Status::Pending)
            && (self.skip_after_failure || (status.is_cut_short() || in_doubt) && !is_read_only())
    }
}
