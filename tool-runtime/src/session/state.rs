//! All that changes about a session, which is behind its lock: the machine, and the things that
//! the machine's numbers stand for.

use std::sync::Arc;
use std::task::Waker;

use tokio::runtime::{Handle, Id};

use super::Session;
use super::admit::Job;
use super::contexts::{Stream, Update};
use super::effect::Effect;
use super::handle::CallHandle;
use super::hold::Hold;
use super::lanes::{Lanes, Starter};
use super::observers::Observers;
use super::settings::Settings;
use super::wording::{self, Answer};
use crate::arguments::Repair;
use crate::call::Outcome;
use crate::schedule::{self, Action, Begun, Ending, Machine, Position, Reason, TurnId};

pub(super) struct State {
    pub(super) machine: Machine<Update>,
    /// By the slots of the machine's turns. A slot that is not in use is empty.
    turns: Vec<Turn>,
    lanes: Lanes,
    /// A parent that waits until each call of this child session is answered.
    parent_task: Option<Waker>,
    /// Keeps the claims of that parent until no call is left here.
    parent_hold: Option<Arc<Hold>>,
    /// Empty whenever the lock is free.
    pub(super) effects: Vec<Effect>,
}

#[derive(Default)]
struct Turn {
    /// One for each call, in call order.
    entries: Vec<Entry>,
    /// Present by the time that a call is due.
    runtime: Option<Handle>,
    /// Waits for the outcomes.
    task: Option<Waker>,
}

enum Entry {
    Open {
        call: CallHandle,
        /// Absent exactly while the call is busy.
        job: Option<Job>,
        repairs: Vec<Repair>,
    },
    Answered(Outcome),
}

/// A call that is to take its step now.
pub(super) struct Start {
    pub(super) call: CallHandle,
    pub(super) job: Job,
    pub(super) begun: Begun,
}

/// Inputs that go with a change of the tables. Others go straight to the machine.
impl State {
    pub(super) fn new(settings: &Settings, forwards_updates: bool) -> Self {
        let (limits, skip_after_failure) = (settings.limits.clone(), settings.skip_after_failure);
        Self {
            machine: Machine::new(schedule::Settings { limits, skip_after_failure, forwards_updates }),
            turns: vec![Turn::default()],
            lanes: Lanes::new(),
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
        self.turns[id.slot()] = Turn { entries: Vec::with_capacity(capacity), runtime, task: None };
        id
    }

    /// Returns the earlier runtime, to be dropped outside the lock.
    pub(super) fn set_runtime(&mut self, turn: TurnId, runtime: Handle) -> Option<Handle> {
        self.turns[turn.slot()].runtime.replace(runtime)
    }

    /// Adds the call that was just submitted to the machine.
    #[inline]
    pub(super) fn add(&mut self, call: CallHandle, job: Job, repairs: Vec<Repair>) {
        self.turns[call.0.position.turn.slot()].entries.push(Entry::Open { call, job: Some(job), repairs });
    }

    pub(super) fn refuse(&mut self, turn: TurnId, number: u64, outcome: Outcome, observers: &Observers) {
        self.announce(number, &outcome, observers);
        self.turns[turn.slot()].entries.push(Entry::Answered(outcome));
        self.machine.refuse(turn);
    }

    pub(super) fn approve(&mut self, call: &CallHandle, approved: Job) {
        *self.open_entry(call.0.position).1 = Some(approved);
        self.machine.approve(call.0.ticket);
    }

    /// Gives a busy call its outcome. One that `lingers` keeps its claims.
    #[inline]
    pub(super) fn end(&mut self, call: &CallHandle, answer: Answer, lingers: bool) {
        let ending = Ending { status: answer.0, in_doubt: call.is_in_doubt() };
        // The caller's handle keeps the one that this drops from being the last.
        self.answer(call, answer);
        if lingers {
            self.machine.linger(call.0.ticket, ending);
        } else {
            self.machine.end(call.0.ticket, ending);
        }
        self.wake_turn(call.0.position.turn);
    }

    pub(super) fn update(&mut self, call: &CallHandle, mut update: Update) {
        update.stream.clone_from(&call.0.stream);
        if update.stream.as_ref().is_some_and(Stream::broke_off) {
            self.effects.push(Effect::Drop(Box::new(update)));
        } else {
            self.machine.update(call.0.position.turn, call.0.ticket.number(), update.context, update);
        }
    }

    /// Ends the turn if each of its calls is answered, and else has `task` woken when they are. The
    /// caller drops what else is returned.
    #[inline]
    pub(super) fn collect(&mut self, turn: TurnId, task: Option<Waker>) -> (Option<Vec<Outcome>>, impl Sized + use<>) {
        if !self.machine.finish(turn) {
            return (None, (None, [std::mem::replace(&mut self.turns[turn.slot()].task, task), None]));
        }
        let Turn { entries, runtime, task: earlier } = self.take_turn(turn);
        let outcome = |entry| match entry {
            Entry::Answered(outcome) => outcome,
            Entry::Open { .. } => unreachable!("each call is answered"),
        };
        (Some(entries.into_iter().map(outcome).collect()), (runtime, [earlier, task]))
    }

    /// The outcomes of a cancelled turn, with those of its busy calls as if they were cut off now.
    pub(super) fn outcomes_so_far(&self, turn: TurnId) -> Vec<Outcome> {
        let outcome = |entry: &Entry| match entry {
            Entry::Answered(outcome) => outcome.clone(),
            Entry::Open { call, .. } => {
                let (status, text) = self.cut_off(call);
                Outcome::new(&call.0.call, status, text)
            }
        };
        self.turns[turn.slot()].entries.iter().map(outcome).collect()
    }

    /// The answer of a busy call whose end nobody sees.
    pub(super) fn cut_off(&self, call: &CallHandle) -> Answer {
        if self.machine.is_running(call.0.ticket) { wording::interrupted() } else { wording::cancelled() }
    }

    /// In a child session, has `task` woken once each call is answered. Returns the earlier task.
    pub(super) fn wake_parent(&mut self, task: Waker) -> Option<Waker> {
        self.parent_task.replace(task)
    }

    /// In a child session, keeps `hold` until no call is left.
    pub(super) fn hold_parent(&mut self, hold: Arc<Hold>) {
        self.effects.extend(self.parent_hold.replace(hold).map(Effect::LetGo));
    }

    #[inline]
    pub(super) fn wake(&mut self, wakers: Vec<Waker>) {
        if !wakers.is_empty() {
            self.effects.extend(wakers.into_iter().map(Effect::Wake));
        }
    }
}

/// The machine's actions.
impl State {
    /// Carries out what the inputs so far have caused. A lane that this opens is tended by `starter`
    /// if that is on its runtime, and else by a new task.
    #[inline]
    pub(super) fn carry_out(&mut self, session: &Session, mut starter: Option<&mut Starter>) {
        while let Some(action) = self.machine.next_action() {
            let Action::Start(ticket, turn) = action else {
                self.carry_out_other(session, action);
                continue;
            };
            let handle = self.turns[turn.slot()].runtime.as_ref().expect("a turn with work has a runtime");
            let runtime = handle.id();
            if self.lanes.push(runtime, ticket) {
                match starter.as_deref_mut().filter(|starter| starter.runtime == runtime) {
                    Some(starter) => starter.tends = true,
                    None => self.effects.push(Effect::Relay(session.clone(), handle.clone(), runtime)),
                }
            }
        }
        if self.parent_task.is_some() && self.machine.is_all_answered() {
            self.effects.extend(self.parent_task.take().map(Effect::Wake));
        }
        if self.parent_hold.is_some() && self.machine.is_idle() {
            self.effects.extend(self.parent_hold.take().map(Effect::LetGo));
        }
    }

    fn carry_out_other(&mut self, session: &Session, action: Action<Update>) {
        match action {
            Action::Start(..) => unreachable!("the caller has taken it"),
            Action::Withdraw(position, reason) => self.withdraw(position, reason),
            Action::Interrupt(position) => {
                let call = self.open_entry(position).0.clone();
                self.effects.push(Effect::Interrupt(call));
            }
            Action::Apply(update) if session.0.parent.as_ref().is_some_and(|parent| parent.is_read_only) => {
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

    /// Takes the next call of the lane that `starter` tends. If there is none, or one that must not
    /// start on its stack, it ceases to tend the lane.
    #[inline]
    pub(super) fn next_start(&mut self, session: &Session, starter: &mut Starter) -> Option<Start> {
        while starter.tends
            && let Some(due) = self.lanes.due(starter.runtime)
        {
            let ticket = due[0];
            if self.machine.turn_of(ticket).is_some_and(|turn| !starter.takes(turn)) {
                self.effects.push(Effect::Relay(session.clone(), Handle::current(), starter.runtime));
                break;
            }
            due.pop_front();
            if let Some(begun) = self.machine.begin(ticket) {
                let (call, job) = self.open_entry(begun.position);
                return Some(Start { call: call.clone(), job: job.take().expect("a due call has its job"), begun });
            }
        }
        starter.tends = false;
        None
    }

    /// Cancels the turns that wait for a runtime which has shut down, and closes its lane.
    pub(super) fn give_up_lane(&mut self, session: &Session, runtime: Id) {
        while let Some(ticket) = self.lanes.due(runtime).and_then(|due| due.pop_front()) {
            if let Some(turn) = self.machine.turn_of(ticket) {
                self.machine.cancel(turn);
                self.carry_out(session, None);
            }
        }
    }

    fn withdraw(&mut self, position: Position, reason: Reason) {
        let answer = match reason {
            Reason::Cancelled => wording::cancelled(),
            Reason::Skipped(cause) => match &self.turns[position.turn.slot()].entries[cause] {
                Entry::Answered(outcome) => wording::skipped(outcome),
                Entry::Open { .. } => unreachable!("a call has its outcome before it is a fault"),
            },
        };
        let (call, job) = self.open_entry(position);
        let (call, job) = (call.clone(), job.take());
        self.answer(&call, answer);
        self.effects.push(Effect::Withdrawn(call, job));
        self.wake_turn(position.turn);
    }

    fn release(&mut self, session: &Session, update: Update, preview: bool) {
        session.settings().contexts.release(update, preview);
        if !matches!(self.effects.last(), Some(Effect::CatchUp(_))) {
            self.effects.push(Effect::CatchUp(session.clone()));
        }
    }

    #[inline]
    fn answer(&mut self, call: &CallHandle, (status, mut output): Answer) {
        output.cap(call.0.session.settings().max_result_bytes);
        let mut outcome = Outcome::new(&call.0.call, status, output);
        let Position { turn, index } = call.0.position;
        if let Entry::Open { repairs, .. } = &mut self.turns[turn.slot()].entries[index] {
            outcome.repairs = std::mem::take(repairs);
        }
        self.announce(call.0.ticket.number(), &outcome, &call.0.observers);
        self.turns[turn.slot()].entries[index] = Entry::Answered(outcome);
    }

    #[inline]
    fn announce(&mut self, number: u64, outcome: &Outcome, observers: &Observers) {
        if let Some((wakers, span)) = observers.ended(number, outcome) {
            self.effects.extend(span.map(Effect::Record));
            self.wake(wakers);
        }
    }

    #[inline]
    fn wake_turn(&mut self, turn: TurnId) {
        let task = &mut self.turns[turn.slot()].task;
        if task.is_some() && self.machine.is_answered(turn) {
            self.effects.extend(task.take().map(Effect::Wake));
        }
    }

    #[inline]
    fn open_entry(&mut self, Position { turn, index }: Position) -> (&CallHandle, &mut Option<Job>) {
        match &mut self.turns[turn.slot()].entries[index] {
            Entry::Open { call, job, .. } => (call, job),
            Entry::Answered(_) => unreachable!("the machine names no call that has its outcome"),
        }
    }

    #[inline]
    fn take_turn(&mut self, turn: TurnId) -> Turn {
        let turn = std::mem::take(&mut self.turns[turn.slot()]);
        if self.turns.len() > 1 && !self.machine.has_turns() {
            self.turns = vec![Turn::default()];
        }
        turn
    }
}
