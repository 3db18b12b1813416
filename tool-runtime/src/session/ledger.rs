//! The outcomes of one turn, as they come in.

use std::sync::Arc;
use std::task::Waker;

use crate::call::Outcome;
use crate::order::{Access, Marks, Ticket};

/// Identifies a turn among those of a session and its relatives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct TurnKey {
    /// The address of the session, which tells its turns from those of its children.
    pub(super) session: usize,
    pub(super) serial: u64,
    pub(super) slot: usize,
}

/// A call's turn, and its position in it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Seat {
    pub(super) turn: TurnKey,
    pub(super) index: usize,
}

pub(super) enum Line {
    Open(Ticket),
    Answered(Outcome),
}

/// The position of a call that went wrong, and the text for those that are skipped because of it.
type Fault = (usize, Arc<str>);

pub(super) struct Ledger {
    pub(super) serial: u64,
    /// One for each call, in call order.
    pub(super) lines: Vec<Line>,
    /// How many lines are open.
    pub(super) open: usize,
    /// Only read-only calls may start.
    pub(super) streaming: bool,
    pub(super) cancelled: bool,
    /// Nobody will collect the outcomes, so the last answer removes the ledger.
    pub(super) dropped: bool,
    pub(super) waker: Option<Waker>,
    faults: Option<Box<Marks<Fault>>>,
}

impl Ledger {
    pub(super) fn new(serial: u64, streaming: bool, cancelled: bool, capacity: usize) -> Self {
        let lines = Vec::with_capacity(capacity);
        Self { serial, lines, open: 0, streaming, cancelled, dropped: false, waker: None, faults: None }
    }

    pub(super) fn tickets(&self) -> Vec<Ticket> {
        let ticket = |line: &Line| if let Line::Open(ticket) = line { Some(*ticket) } else { None };
        self.lines.iter().filter_map(ticket).collect()
    }

    pub(super) fn answer(&mut self, index: usize, outcome: Outcome) {
        self.lines[index] = Line::Answered(outcome);
        self.open -= 1;
        if let Some(waker) = self.waker.take_if(|_| self.open == 0) {
            waker.wake();
        }
    }

    /// Has the later calls that conflict with `access` skipped.
    pub(super) fn mark_fault(&mut self, index: usize, access: &Access, text: Arc<str>) {
        self.faults.get_or_insert_default().insert(access, (index, text));
    }

    /// The text for the call at `index`, if it is to be skipped.
    #[inline]
    pub(super) fn fault_before(&self, index: usize, access: &Access) -> Option<Arc<str>> {
        let (earliest, text) = self.faults.as_ref()?.conflict(access)?;
        (*earliest < index).then(|| text.clone())
    }
}
