//! The calls that are due, in one queue for each runtime, and who may start them.

use std::collections::VecDeque;

use tokio::runtime::Id;

use crate::order::Ticket;
use crate::schedule::TurnId;

/// How many calls one stack starts before it leaves the rest to a new task, so that others get a turn.
const BATCH: usize = 128;

/// A lane is open exactly while somebody tends it: one [`Starter`], or a task that will become one.
/// So the calls of a runtime start one after the other, and no runtime waits for another.
pub(super) struct Lanes {
    /// Kept when it closes, since most sessions have one runtime.
    first: Lane,
    /// All of them are open.
    others: Vec<Lane>,
}

struct Lane {
    /// `None` while it is closed.
    runtime: Option<Id>,
    /// Some may have been withdrawn since.
    due: VecDeque<Ticket>,
}

impl Lanes {
    pub(super) fn new() -> Self {
        Self { first: Lane { runtime: None, due: VecDeque::with_capacity(1) }, others: Vec::new() }
    }

    /// Returns whether this opened the lane, which the caller must then have tended.
    #[inline]
    pub(super) fn push(&mut self, runtime: Id, ticket: Ticket) -> bool {
        if let Some(due) = self.due(runtime) {
            due.push_back(ticket);
            return false;
        }
        if self.first.runtime.is_none() {
            self.first.runtime = Some(runtime);
            self.first.due.push_back(ticket);
        } else {
            self.others.push(Lane { runtime: Some(runtime), due: [ticket].into() });
        }
        true
    }

    /// The queue of a lane that is open.
    #[inline]
    pub(super) fn due(&mut self, runtime: Id) -> Option<&mut VecDeque<Ticket>> {
        if self.first.runtime == Some(runtime) {
            return Some(&mut self.first.due);
        }
        self.others.iter_mut().find(|lane| lane.runtime == Some(runtime)).map(|lane| &mut lane.due)
    }

    /// For whoever tends the lane, once it is empty.
    #[inline]
    pub(super) fn close(&mut self, runtime: Id) {
        if self.first.runtime != Some(runtime) {
            return self.others.retain(|lane| lane.runtime != Some(runtime));
        }
        self.first.runtime = None;
        if self.first.due.capacity() > 1 {
            self.first.due.shrink_to(1);
        }
    }
}

/// A stack on which calls may start.
pub(super) struct Starter {
    /// The runtime that it is in. `None` if no call may start on it.
    pub(super) runtime: Option<Id>,
    /// On a user's stack, the turn that it works for. The call of another would see its task-locals and
    /// its span. `None` on a task of the session's own, which has neither.
    turn: Option<TurnId>,
    /// It tends the lane of its runtime.
    pub(super) tends: bool,
    started: usize,
}

impl Starter {
    pub(super) const NOWHERE: Self = Self { runtime: None, turn: None, tends: false, started: 0 };

    #[inline]
    pub(super) fn of_turn(runtime: Option<Id>, turn: TurnId) -> Self {
        Self { runtime, turn: Some(turn), tends: false, started: 0 }
    }

    #[inline]
    pub(super) fn of_task(runtime: Id, tends: bool) -> Self {
        Self { runtime: Some(runtime), turn: None, tends, started: 0 }
    }

    /// Whether a call of `turn` may start here. It is counted if so.
    #[inline]
    pub(super) fn takes(&mut self, turn: TurnId) -> bool {
        // With its task's budget spent, a tool would suspend before it could queue for a lock.
        let takes = self.turn.is_none_or(|own| own == turn)
            && self.started < BATCH
            && tokio::task::coop::has_budget_remaining();
        self.started += usize::from(takes);
        takes
    }
}
