//! What the machine knows of the calls of one message.

use crate::order::{Access, ClaimIndex, Tickets};

/// Names a turn of one machine, and never a later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TurnId {
    pub(super) serial: u64,
    pub(super) slot: usize,
}

impl TurnId {
    /// A small number that no other open turn has, for a table beside the machine.
    #[inline]
    pub(crate) fn slot(self) -> usize {
        self.slot
    }

    /// A number that no other turn of the machine has had.
    pub(crate) fn serial(self) -> u64 {
        self.serial
    }
}

/// A call's turn, and its index in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Position {
    pub(crate) turn: TurnId,
    pub(crate) index: usize,
}

/// Why a call leaves without running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Cancelled,
    /// It depends on the call at this index of its turn, which went wrong.
    Skipped(usize),
    /// It must wait for a call of its turn that was deferred, or its turn is halted. It may be submitted again.
    Pending,
}

/// A turn exists until it is finished, or is dropped and has no unanswered call.
#[cfg_attr(test, derive(Clone))]
pub(super) struct Turn {
    pub(super) serial: u64,
    /// Its calls that entered the order, in call order, including those that have left it.
    pub(super) tickets: Tickets,
    /// Counts refused calls too.
    pub(super) submitted: usize,
    pub(super) unanswered: usize,
    /// Its message has not ended. A turn that is dropped meanwhile stays so.
    pub(super) streaming: bool,
    /// Each of its calls in the order is `Busy` or `Lingering`.
    pub(super) cancelled: bool,
    /// Implies `cancelled`.
    pub(super) dropped: bool,
    pub(super) obstacles: Option<Box<Obstacles>>,
}

/// What keeps later calls of a turn from running, beside a cancel. Most turns have nothing of the kind.
#[derive(Default)]
#[cfg_attr(test, derive(Clone))]
pub(super) struct Obstacles {
    faults: ClaimIndex<Fault>,
    /// The indices of the calls that are pending, on the claims that they had in the order. No later call that
    /// conflicts with those is `Queued`.
    pending: ClaimIndex<usize>,
    /// Each of the turn's calls in the order is `Busy` or `Lingering`.
    is_halted: bool,
}

/// A call whose dependants are skipped. The earliest compares least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Fault {
    index: usize,
    /// The call that went wrong: this one, or the one for which it was skipped.
    cause: usize,
}

impl Turn {
    #[inline]
    pub(super) fn new(serial: u64, streaming: bool, cancelled: bool) -> Self {
        let tickets = Tickets::new();
        Self { serial, tickets, submitted: 0, unanswered: 0, streaming, cancelled, dropped: false, obstacles: None }
    }

    /// Has the calls after `index` that conflict with `access` skipped, on account of the call at `cause`.
    pub(super) fn mark_fault(&mut self, index: usize, access: &Access, cause: usize) {
        self.obstacles.get_or_insert_default().faults.insert(access, Fault { index, cause });
    }

    /// Has the calls after `index` that would wait for `ordering` left pending.
    pub(super) fn mark_pending(&mut self, index: usize, ordering: &Access) {
        self.obstacles.get_or_insert_default().pending.insert(ordering, index);
    }

    pub(super) fn halt(&mut self) {
        self.obstacles.get_or_insert_default().is_halted = true;
    }

    pub(super) fn is_halted(&self) -> bool {
        self.obstacles.as_ref().is_some_and(|obstacles| obstacles.is_halted)
    }

    /// The index of the call on whose account the call at `index` is to be skipped.
    pub(super) fn fault_before(&self, index: usize, access: &Access) -> Option<usize> {
        self.obstacles.as_ref()?.faults.conflict(access).filter(|fault| fault.index < index).map(|fault| fault.cause)
    }

    /// Why the call at `index` is not to run.
    #[cold]
    pub(super) fn obstacle(&self, index: usize, admitted: &Access, ordering: &Access) -> Option<Reason> {
        let pending = self.obstacles.as_ref().and_then(|obstacles| obstacles.pending.conflict(ordering));
        if self.cancelled && !self.is_halted() {
            Some(Reason::Cancelled)
        } else if self.is_halted() || pending.is_some_and(|&earliest| earliest < index) {
            Some(Reason::Pending)
        } else {
            self.fault_before(index, admitted).map(Reason::Skipped)
        }
    }
}
