//! What the machine knows of the calls of one message.

use crate::order::{Access, Marks, Tickets};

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
}

/// A call's turn, and its index in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Position {
    pub(crate) turn: TurnId,
    pub(crate) index: usize,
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
    faults: Option<Box<Marks<Fault>>>,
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
        Self { serial, tickets, submitted: 0, unanswered: 0, streaming, cancelled, dropped: false, faults: None }
    }

    /// Has the calls after `index` that conflict with `access` skipped, on account of the call at `cause`.
    pub(super) fn mark_fault(&mut self, index: usize, access: &Access, cause: usize) {
        self.faults.get_or_insert_default().insert(access, Fault { index, cause });
    }

    /// The index of the call on whose account the call at `index` is to be skipped.
    #[inline]
    pub(super) fn fault_before(&self, index: usize, access: &Access) -> Option<usize> {
        self.faults.as_ref()?.conflict(access).filter(|fault| fault.index < index).map(|fault| fault.cause)
    }
}
