//! All that changes about a session, which is behind its lock: the machine, and the things that
//! the machine's numbers stand for.

mod actions;
mod answers;
mod logs;
mod sharing;

use std::sync::Arc;
use std::task::Waker;

use tokio::runtime::Handle;

use super::admit::Job;
use super::bounds::Bounds;
use super::contexts::{Stream, Update};
use super::effect::Effect;
use super::handle::CallHandle;
use super::hold::Hold;
use super::lanes::Lanes;
use super::log::Log;
use super::nesting::Parent;
use super::settings::Settings;
use crate::arguments::Repair;
use crate::call::{Call, Outcome, Output, Status};
use crate::order::{Access, Ticket};
use crate::schedule::{self, Claims, Machine, Position, TurnId};
pub(super) use actions::Start;
use sharing::Sharing;

pub(super) struct State {
    pub(super) machine: Machine<Kept, Update>,
    /// By the slots of the machine's turns. A slot that is not in use is empty.
    turns: Vec<Turn>,
    lanes: Lanes,
    /// Those of the turns that are logged. One stays a little longer than its turn, until all of it is saved.
    logs: Vec<(TurnId, Arc<Log>)>,
    sharing: Option<Box<Sharing>>,
    /// In a child session, what its parent holds. These cover each call in the machine.
    pub(super) bounds: Option<Box<Bounds>>,
    /// A parent that waits until each call of this child session is answered.
    parent_task: Option<Waker>,
    /// Keeps the claims of that parent until no call is left here.
    parent_hold: Option<Arc<Hold>>,
    /// Empty whenever the lock is free.
    pub(super) effects: Vec<Effect>,
}

#[derive(Default)]
pub(super) struct Turn {
    /// One for each call, in call order. That of a call which is not answered yet is pending, and has no text.
    pub(super) outcomes: Vec<Outcome>,
    /// Present by the time that a call is due.
    runtime: Option<Handle>,
    /// Waits for the outcomes.
    task: Option<Waker>,
    /// Some call was answered as pending.
    has_paused: bool,
}

/// What is kept with a call while it is in the machine.
pub(super) struct Kept {
    call: CallHandle,
    stand_in: Option<Box<Access>>,
    /// Absent exactly while the call is busy or lingers.
    job: Option<Job>,
}

impl Claims for Kept {
    #[inline(always)]
    fn admitted(&self) -> &Access {
        self.call.access()
    }

    #[inline(always)]
    fn stand_in(&self) -> Option<&Access> {
        self.stand_in.as_deref()
    }

    #[inline(always)]
    fn is_shared(&self) -> bool {
        self.call.0.share.is_some()
    }
}

/// Inputs that go with a change of the tables. Others go straight to the machine.
impl State {
    pub(super) fn new(settings: &Settings, parent: Option<&Parent>) -> Self {
        let forwards_updates = parent.is_some_and(|parent| parent.is_read_only);
        let (limits, skip_after_failure) = (settings.limits.clone(), settings.skip_after_failure);
        Self {
            machine: Machine::new(schedule::Settings { limits, skip_after_failure, forwards_updates }),
            turns: vec![Turn::default()],
            lanes: Lanes::new(),
            logs: Vec::new(),
            sharing: parent.map_or_else(|| Sharing::new(settings), |_| None),
            bounds: None,
            parent_task: None,
            parent_hold: None,
            effects: Vec::new(),
        }
    }

    #[inline]
    pub(super) fn open(&mut self, streaming: bool, capacity: usize, runtime: Option<Handle>) -> TurnId {
        let id = self.machine.open(streaming);
        if id.slot() >= self.turns.len() {
            self.turns.resize_with(id.slot() + 1, Turn::default);
        }
        let turn = &mut self.turns[id.slot()];
        (turn.outcomes, turn.runtime) = (Vec::with_capacity(capacity), runtime);
        id
    }

    /// Returns the earlier runtime, to be dropped outside the lock.
    pub(super) fn set_runtime(&mut self, turn: TurnId, runtime: Handle) -> Option<Handle> {
        self.turns[turn.slot()].runtime.replace(runtime)
    }

    /// Makes room for the outcome of the turn's next call, and returns where the machine will put that call.
    #[inline(always)]
    pub(super) fn reserve(
        &mut self,
        turn: TurnId,
        number: u64,
        call: &Call,
        repairs: Vec<Repair>,
    ) -> (Ticket, Position) {
        let unanswered = Outcome { repairs: repairs.into(), ..Outcome::new(call, Status::Pending, Output::default()) };
        self.turns[turn.slot()].outcomes.push(unanswered);
        self.machine.next_call(turn, number)
    }

    /// Follows [`Self::reserve`].
    #[inline(always)]
    pub(super) fn submit(&mut self, call: CallHandle, stand_in: Option<Box<Access>>, needs_approval: bool, job: Job) {
        let (turn, number) = (call.0.position.turn, call.0.ticket.number());
        self.machine.submit(turn, number, needs_approval, Kept { call, stand_in, job: Some(job) });
    }

    /// In a child session, takes smaller bounds. Changes nothing if a call here exceeds them.
    pub(super) fn confine(&mut self, bounds: Bounds) -> Result<(), String> {
        let excess = self.machine.holders().find_map(|(kept, held)| Some((&kept.call, bounds.exceeded_by(held)?)));
        if let Some((call, claim)) = excess {
            return Err(format!("its child call to `{}` still needs to {claim}", call.tool().name()));
        }
        self.bounds = Some(Box::new(bounds));
        // The parent may be giving up the contexts that they change.
        self.machine.apply_updates();
        Ok(())
    }

    /// Leaves the calls of a turn pending that have not started. If it `cancels`, it also tells the others to stop.
    pub(super) fn halt(&mut self, turn: TurnId, cancels: bool) {
        self.machine.halt(turn);
        if cancels {
            self.machine.cancel(turn);
        }
    }

    pub(super) fn approve(&mut self, call: &CallHandle, approved: Job) {
        self.machine.data(call.0.ticket).job = Some(approved);
        self.machine.approve(call.0.ticket);
    }

    pub(super) fn update(&mut self, call: &CallHandle, mut update: Update) {
        update.stream.clone_from(&call.0.stream);
        if update.stream.as_ref().is_some_and(Stream::broke_off) {
            self.effects.push(Effect::Drop(Box::new(update)));
        } else {
            self.machine.update(call.0.position.turn, call.0.ticket.number(), update.context, update);
        }
    }

    /// Ends the turn if each of its calls is answered. The caller drops the rest of it outside the lock.
    #[inline(always)]
    pub(super) fn collect(&mut self, turn: TurnId) -> Option<Turn> {
        if self.turns[turn.slot()].has_paused && self.machine.is_cancelled(turn) && self.machine.is_answered(turn) {
            self.turns[turn.slot()].outcomes.iter_mut().for_each(Outcome::cancel);
        }
        let turn = self.machine.finish(turn).then(|| self.take_turn(turn))?;
        if self.sharing.is_some() {
            self.hand_over(turn.outcomes.iter().filter_map(Outcome::marked));
        }
        Some(turn)
    }

    /// Frees a call that lingered. The caller drops it outside the lock.
    pub(super) fn let_go(&mut self, ticket: Ticket) -> Kept {
        let kept = self.machine.release(ticket);
        self.leave_domain(ticket);
        kept
    }

    /// Has `task` woken once each call of the turn is answered. Returns the earlier task.
    pub(super) fn wake_when_answered(&mut self, turn: TurnId, task: Waker) -> Option<Waker> {
        let earlier = self.turns[turn.slot()].task.replace(task);
        self.wake_turn(turn);
        earlier
    }

    /// In a child session, has `task` woken once each call is answered. Returns the earlier task.
    pub(super) fn wake_parent(&mut self, task: Waker) -> Option<Waker> {
        self.parent_task.replace(task)
    }

    /// In a child session, keeps `hold` until no call is left.
    pub(super) fn hold_parent(&mut self, hold: Arc<Hold>) {
        self.effects.extend(self.parent_hold.replace(hold).map(Effect::LetGo));
    }

    pub(super) fn wake(&mut self, wakers: Vec<Waker>) {
        self.effects.extend(wakers.into_iter().map(Effect::Wake));
    }
}
