//! Carries out what the machine asks for, as far as that can be done under the lock.

use tokio::runtime::{Handle, Id};

use super::{Kept, State, Turn};
use crate::schedule::{Action, Begun, Step, TurnId};
use crate::session::Session;
use crate::session::admit::Job;
use crate::session::contexts::Update;
use crate::session::effect::Effect;
use crate::session::handle::CallHandle;
use crate::session::lanes::Starter;

/// A call that is to take its step now.
pub(in crate::session) struct Start {
    pub(in crate::session) call: CallHandle,
    pub(in crate::session) job: Job,
    pub(in crate::session) begun: Begun,
}

impl State {
    /// Whether there may be more to do than to release the lock.
    #[inline]
    pub(in crate::session) fn has_more(&self) -> bool {
        self.machine.has_actions()
            || !self.effects.is_empty()
            || self.parent_task.is_some()
            || self.parent_hold.is_some()
    }

    /// What is to be done outside the lock, once all actions are carried out.
    pub(in crate::session) fn take_effects(&mut self) -> Vec<Effect> {
        self.effects.extend(self.parent_task.take_if(|_| self.machine.is_all_answered()).map(Effect::Wake));
        self.effects.extend(self.parent_hold.take_if(|_| self.machine.is_idle()).map(Effect::LetGo));
        std::mem::take(&mut self.effects)
    }

    /// Carries out what the inputs so far have caused. A lane that this opens is tended by `starter`
    /// if that is on its runtime, and else by a new task.
    #[inline(always)]
    pub(in crate::session) fn carry_out(&mut self, session: &Session, starter: &mut Starter) {
        while let Some(action) = self.machine.next_action() {
            let Action::Start(ticket, turn) = action else {
                self.carry_out_other(session, action);
                continue;
            };
            let handle = self.turns[turn.slot()].runtime.as_ref().expect("a turn with work has a runtime");
            let runtime = handle.id();
            if self.lanes.push(runtime, ticket) {
                if starter.runtime == Some(runtime) {
                    starter.tends = true;
                } else {
                    self.effects.push(Effect::Relay(session.clone(), handle.clone(), runtime));
                }
            }
        }
    }

    #[inline(never)]
    fn carry_out_other(&mut self, session: &Session, action: Action<Kept, Update>) {
        match action {
            Action::Start(..) => unreachable!("the caller has taken it"),
            Action::Ask(ticket) => self.ask(ticket),
            Action::GiveWay(ticket) => self.leave_domain(ticket),
            Action::Withdraw(kept, reason) => self.withdraw(kept, reason),
            Action::Interrupt(ticket) => self.effects.push(Effect::Interrupt(self.machine.data(ticket).call.clone())),
            Action::Apply(update) if session.as_child().is_some_and(|parent| parent.is_read_only) => {
                self.effects.push(Effect::Forward(session.clone(), update));
            }
            Action::Apply(update) => self.release(session, update, false),
            Action::Preview(update) => self.release(session, update, true),
            Action::Discard(update) => self.effects.push(Effect::Drop(Box::new(update))),
            Action::Forget(turn) => {
                let turn = self.take_turn(turn);
                self.effects.push(Effect::Drop(Box::new(turn)));
            }
        }
    }

    /// Carries out the actions, and takes the next call of the lane that `starter` tends. If there is
    /// none, or one that must not start on its stack, it ceases to tend the lane.
    #[inline(always)]
    pub(in crate::session) fn next_start(&mut self, session: &Session, starter: &mut Starter) -> Option<Start> {
        loop {
            if self.machine.has_actions() {
                self.carry_out(session, starter);
            }
            let runtime = starter.runtime.filter(|_| starter.tends)?;
            let due = self.lanes.due(runtime).expect("a tended lane is open");
            let Some(&ticket) = due.front() else {
                self.lanes.close(runtime);
                break;
            };
            if self.machine.turn_of(ticket).is_some_and(|turn| !starter.takes(turn)) {
                self.effects.push(Effect::Relay(session.clone(), Handle::current(), runtime));
                break;
            }
            due.pop_front();
            if let Some(begun) = self.machine.begin(ticket) {
                let Kept { call, job, .. } = self.machine.data(ticket);
                let mut start = Start { call: call.clone(), job: job.take().expect("a due call has its job"), begun };
                if !self.logs.is_empty() && begun.step == Step::Tool {
                    self.gate(&start.call, &mut start.job);
                }
                return Some(start);
            }
        }
        starter.tends = false;
        None
    }

    /// Cancels the turns that wait for a runtime which has shut down, and closes its lane.
    pub(in crate::session) fn give_up_lane(&mut self, session: &Session, runtime: Id) {
        while let Some(ticket) = self.lanes.due(runtime).and_then(|due| due.pop_front()) {
            if let Some(turn) = self.machine.turn_of(ticket) {
                self.machine.cancel(turn);
                self.carry_out(session, &mut { Starter::NOWHERE });
            }
        }
        self.lanes.close(runtime);
    }

    fn release(&mut self, session: &Session, update: Update, preview: bool) {
        session.settings().contexts.release(update, preview);
        if !matches!(self.effects.last(), Some(Effect::CatchUp(_))) {
            self.effects.push(Effect::CatchUp(session.clone()));
        }
    }

    #[inline]
    pub(super) fn wake_turn(&mut self, turn: TurnId) {
        let task = &mut self.turns[turn.slot()].task;
        if task.is_some() && self.machine.is_answered(turn) {
            self.effects.extend(task.take().map(Effect::Wake));
        }
    }

    #[inline]
    pub(super) fn take_turn(&mut self, turn: TurnId) -> Turn {
        let turn = std::mem::take(&mut self.turns[turn.slot()]);
        if self.turns.len() > 1 && !self.machine.has_turns() {
            self.turns = vec![Turn::default()];
        }
        turn
    }
}
