//! The calls that are due, in one queue for each runtime, and who may start them.

use std::collections::VecDeque;

use tokio::runtime::Id;

use crate::order::Ticket;
use crate::schedule::TurnId;

/// How many calls one stack starts before it leaves the rest to a new task, so that others get a turn.
const BATCH: usize = 128;

/// A lane is open exactly while somebody tends it: one [`Starter`], or a task that will become one.
/// So the calls of a runtime start one after the other, and no runtime waits for another.
pub(super) struct Lanes(Vec<Lane>);

struct Lane {
    /// `None` once it is closed. The first lane is then kept for the next runtime, and others are removed.
    runtime: Option<Id>,
    /// Some may have been withdrawn since.
    due: VecDeque<Ticket>,
}

impl Lanes {
    pub(super) fn new() -> Self {
        Self(vec![Lane { runtime: None, due: VecDeque::with_capacity(1) }])
    }

    /// Returns whether this opened the lane, which the caller must then have tended.
    #[inline]
    pub(super) fn push(&mut self, runtime: Id, ticket: Ticket) -> bool {
        let open = self.0.iter().position(|lane| lane.runtime == Some(runtime));
        let position = open.unwrap_or_else(|| {
            if self.0[0].runtime.is_none() {
                return 0;
            }
            self.0.push(Lane { runtime: None, due: VecDeque::new() });
            self.0.len() - 1
        });
        let lane = &mut self.0[position];
        lane.runtime = Some(runtime);
        lane.due.push_back(ticket);
        open.is_none()
    }

    /// The queue of a lane that the caller tends. Returns `None`, and closes the lane, if it is empty.
    #[inline]
    pub(super) fn due(&mut self, runtime: Id) -> Option<&mut VecDeque<Ticket>> {
        let position = self.0.iter().position(|lane| lane.runtime == Some(runtime)).expect("a tended lane is open");
        if !self.0[position].due.is_empty() {
            return Some(&mut self.0[position].due);
        }
        if position == 0 {
            self.0[0].runtime = None;
            self.0[0].due.shrink_to(1);
        } else {
            self.0.swap_remove(position);
        }
        None
    }
}

/// A stack within a runtime, on which calls can start.
pub(super) struct Starter {
    pub(super) runtime: Id,
    /// On a user's stack, the turn that it works for. The call of another would see its task-locals and
    /// its span. `None` on a task of the session's own, which has neither.
    turn: Option<TurnId>,
    /// It tends the lane of its runtime.
    pub(super) tends: bool,
    started: usize,
}

impl Starter {
    #[inline]
    pub(super) fn of_turn(runtime: Id, turn: TurnId) -> Self {
        Self { runtime, turn: Some(turn), tends: false, started: 0 }
    }

    #[inline]
    pub(super) fn of_task(runtime: Id, tends: bool) -> Self {
        Self { runtime, turn: None, tends, started: 0 }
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
