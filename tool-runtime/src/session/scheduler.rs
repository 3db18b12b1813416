//! Everything about a session that changes, as a state machine: which call may start, and which
//! is answered without running. It never waits, and never runs a tool or a hook.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll};

use slab::Slab;

use super::admit::Job;
use super::builder::Config;
use super::ledger::{Ledger, Line, Seat, TurnKey};
use super::slots::Slots;
use super::wording::{self, Answer};
use super::{CallHandle, EventKind};
use crate::arguments::Repair;
use crate::call::{Call, Outcome, Status};
use crate::order::{Access, Order, Ticket, Tickets};

/// How many of the calls ahead a `Queued` event names. Naming all would be quadratic.
const BEHIND: usize = 32;

pub(super) struct Scheduler {
    order: Order<Entry>,
    slots: Slots,
    turns: Slab<Ledger>,
    next_turn: u64,
    submitted: u64,
    /// A child session whose parent is done. Its turns are cancelled from the start.
    closed: bool,
    /// Somebody is starting calls. Only one does at a time, which keeps their order.
    pub(super) starting: bool,
    /// Where calls start when they are freed from outside a runtime.
    pub(super) runtime: Option<tokio::runtime::Handle>,
    /// To be done once the lock is released.
    pub(super) chores: Vec<Chore>,
}

struct Entry {
    call: CallHandle,
    /// Absent while the approver or the tool has it.
    job: Option<Job>,
    repairs: Vec<Repair>,
    stage: Stage,
    /// The number of the call that it last waited for.
    after: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// Waits for earlier calls.
    Blocked,
    /// Waits for its streaming turn to finish.
    Held,
    /// Waits in [`Slots`].
    Free,
    Approving,
    /// Occupies its slots.
    Running,
}

/// Work that may run a user's code.
pub(super) enum Chore {
    Discard(CallHandle, Option<Job>),
    Cancel(CallHandle),
    EndTurn { turn: TurnKey, keep_updates: bool },
}

/// A call that is to start now.
pub(super) struct Start {
    pub(super) ticket: Ticket,
    pub(super) call: CallHandle,
    pub(super) job: Job,
    pub(super) after: Option<u64>,
}

impl Scheduler {
    pub(super) fn new(config: &Config) -> Self {
        Self {
            order: Order::new(),
            slots: Slots::new(config),
            turns: Slab::with_capacity(1),
            next_turn: 0,
            submitted: 0,
            closed: false,
            starting: false,
            runtime: None,
            chores: Vec::new(),
        }
    }

    #[inline]
    pub(super) fn open_turn(&mut self, session: usize, streaming: bool, capacity: usize) -> TurnKey {
        self.next_turn += 1;
        let slot = self.turns.insert(Ledger::new(self.next_turn, streaming, self.closed, capacity));
        TurnKey { session, serial: self.next_turn, slot }
    }

    /// Returns `None` once the turn has ended.
    #[inline]
    fn ledger(&mut self, turn: TurnKey) -> Option<&mut Ledger> {
        self.turns.get_mut(turn.slot).filter(|ledger| ledger.serial == turn.serial)
    }

    /// Records a call that was refused at once, and so holds nobody up.
    pub(super) fn refuse(&mut self, seat: Seat, call: &Call, outcome: Outcome, config: &Config) {
        let ledger = &mut self.turns[seat.turn.slot];
        if config.skip_after_failure {
            ledger.mark_fault(seat.index, &Access::exclusive(), wording::skipped(call, outcome.status).into());
        }
        ledger.lines.push(Line::Answered(outcome));
    }

    #[inline]
    pub(super) fn submit(&mut self, call: CallHandle, job: Job, repairs: Vec<Repair>) {
        let access = call.0.session.config().execution.ordering(call.access());
        call.0.trail.emit(|| {
            let behind = self
                .order
                .blockers(access, BEHIND)
                .iter()
                .map(|(ticket, _)| self.order[*ticket].call.0.number)
                .collect();
            EventKind::Queued { access: call.access().clone(), behind }
        });
        let entry = Entry { call: call.clone(), job: Some(job), repairs, stage: Stage::Blocked, after: None };
        self.submitted += 1;
        let (ticket, free) = self.order.push(self.submitted, entry, access);
        let ledger = &mut self.turns[call.0.seat.turn.slot];
        ledger.lines.push(Line::Open(ticket));
        ledger.open += 1;
        if ledger.cancelled {
            self.end(ticket, Some(wording::cancelled()));
        } else if self.skip(ticket) {
            self.end(ticket, None);
        } else if free {
            self.set_free(ticket);
        }
    }

    /// Takes the next call that may start.
    #[inline]
    pub(super) fn next(&mut self) -> Option<Start> {
        loop {
            let waiting @ (_, ticket) = self.slots.pop()?;
            let Some(entry) = self.order.get_mut(ticket) else { continue };
            if entry.job.as_ref().is_some_and(|job| job.needs_approval) {
                entry.stage = Stage::Approving;
            } else if self.slots.occupy(waiting, entry.call.access()) {
                entry.stage = Stage::Running;
                entry.after = self.slots.predecessor(waiting).or(entry.after);
            } else {
                continue;
            }
            let job = entry.job.take().expect("a free call has its job");
            return Some(Start { ticket, call: entry.call.clone(), job, after: entry.after });
        }
    }

    /// Whether [`Self::next`] may have a call.
    pub(super) fn has_candidate(&self) -> bool {
        self.slots.has_candidate()
    }

    /// Takes back a call that the approver allowed, to wait for a slot.
    pub(super) fn approved(&mut self, ticket: Ticket, job: Job) {
        let entry = self.entry(ticket);
        entry.job = Some(job);
        let turn = entry.call.0.seat.turn;
        match self.turns[turn.slot].cancelled {
            true => self.end(ticket, Some(wording::cancelled())),
            false => self.set_free(ticket),
        }
    }

    /// Answers a call that keeps its claims, because its work cannot be stopped.
    pub(super) fn answer_early(&mut self, ticket: Ticket, answer: Answer) {
        self.answer(ticket, answer);
        // Calls are otherwise skipped as they become free, which these may never do.
        for later in self.order.behind(ticket, |_, _| true) {
            if self.order.get(later).is_some() && self.skip(later) {
                self.end(later, None);
            }
        }
    }

    /// Answers a call unless it has been, releases its claims, and moves on those that waited.
    #[inline]
    pub(super) fn end(&mut self, ticket: Ticket, answer: Option<Answer>) {
        if let Some(answer) = answer {
            self.answer(ticket, answer);
        }
        let mut freed = Tickets::new();
        let number = self.release(ticket, &mut freed);
        if !freed.is_empty() {
            self.move_on(freed, number);
        }
    }

    /// Skips or sets free the calls that waited for the call with this `number`.
    fn move_on(&mut self, mut freed: Tickets, number: u64) {
        let mut ready = Vec::new();
        while let Some(ticket) = freed.pop() {
            if self.skip(ticket) {
                self.release(ticket, &mut freed);
            } else {
                ready.push(ticket);
            }
        }
        ready.sort_unstable();
        for ticket in ready {
            self.entry(ticket).after = Some(number);
            self.set_free(ticket);
        }
    }

    pub(super) fn cancel(&mut self, turn: TurnKey) {
        let Some(ledger) = self.ledger(turn).filter(|ledger| !ledger.cancelled) else { return };
        ledger.cancelled = true;
        for ticket in ledger.tickets() {
            let entry = self.entry(ticket);
            if entry.job.is_some() {
                self.end(ticket, Some(wording::cancelled()));
            } else {
                let call = entry.call.clone();
                self.chores.push(Chore::Cancel(call));
            }
        }
    }

    pub(super) fn close(&mut self, session: usize) {
        self.closed = true;
        let turns: Vec<_> =
            self.turns.iter().map(|(slot, ledger)| TurnKey { session, serial: ledger.serial, slot }).collect();
        turns.into_iter().for_each(|turn| self.cancel(turn));
    }

    pub(super) fn drop_turn(&mut self, turn: TurnKey) {
        if let Some(tickets) = self.ledger(turn).filter(|ledger| ledger.streaming).map(|ledger| ledger.tickets()) {
            // A retry may write a context before this turn's last reader has ended.
            tickets.into_iter().for_each(|ticket| self.entry(ticket).call.0.signals.void.store(true, Ordering::SeqCst));
            self.chores.push(Chore::EndTurn { turn, keep_updates: false });
        }
        self.cancel(turn);
        if let Some(ledger) = self.ledger(turn) {
            ledger.dropped = true;
            self.sweep(turn);
        }
    }

    /// Lets the held calls of a streaming turn start.
    pub(super) fn end_stream(&mut self, turn: TurnKey) {
        let ledger = &mut self.turns[turn.slot];
        ledger.streaming = false;
        for ticket in ledger.tickets() {
            if self.entry(ticket).stage == Stage::Held {
                self.set_free(ticket);
            }
        }
    }

    /// Ends the turn once each of its calls is answered.
    #[inline]
    pub(super) fn poll_turn(&mut self, turn: TurnKey, cx: &Context<'_>) -> Poll<Vec<Outcome>> {
        let ledger = &mut self.turns[turn.slot];
        if ledger.open > 0 {
            ledger.waker = Some(cx.waker().clone());
            return Poll::Pending;
        }
        let outcome = |line| match line {
            Line::Answered(outcome) => outcome,
            Line::Open(_) => unreachable!("no line is open"),
        };
        Poll::Ready(self.remove_turn(turn).lines.into_iter().map(outcome).collect())
    }

    /// The outcomes of a cancelled turn so far, with those of running calls as interrupted.
    pub(super) fn outcomes_so_far(&mut self, turn: TurnKey) -> Vec<Outcome> {
        let outcome = |line: &Line| match line {
            Line::Answered(outcome) => outcome.clone(),
            Line::Open(ticket) => {
                let entry = self.order.get_mut(*ticket).expect("an open line is in the order");
                let (status, text) =
                    if entry.stage == Stage::Running { wording::interrupted() } else { wording::cancelled() };
                Outcome::new(&entry.call.0.call, status, text)
            }
        };
        self.turns[turn.slot].lines.iter().map(outcome).collect()
    }

    pub(super) fn is_answered(&self) -> bool {
        self.turns.iter().all(|(_, ledger)| ledger.open == 0)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.order.is_empty()
    }

    #[inline]
    fn entry(&mut self, ticket: Ticket) -> &mut Entry {
        self.order.get_mut(ticket).expect("a call is in the order until it is released")
    }

    #[inline]
    fn set_free(&mut self, ticket: Ticket) {
        let entry = self.order.get_mut(ticket).expect("a freed call is in the order");
        if self.turns[entry.call.0.seat.turn.slot].streaming && !entry.call.access().is_read_only() {
            entry.stage = Stage::Held;
        } else {
            entry.stage = Stage::Free;
            self.slots.push(ticket, entry.job.as_ref().is_some_and(|job| job.needs_approval));
        }
    }

    /// Answers a call that has not started if it depends on a fault, and says whether it did.
    #[inline]
    fn skip(&mut self, ticket: Ticket) -> bool {
        let call = &self.order.get_mut(ticket).expect("a waiting call is in the order").call;
        let Seat { turn, index } = call.0.seat;
        let ledger = &mut self.turns[turn.slot];
        let Some(text) = ledger.fault_before(index, call.access()).filter(|_| !ledger.cancelled) else {
            return false;
        };
        if !call.access().is_read_only() {
            ledger.mark_fault(index, call.access(), Arc::clone(&text));
        }
        self.answer(ticket, (Status::Skipped, (*text).into()));
        true
    }

    #[inline]
    fn answer(&mut self, ticket: Ticket, (status, mut output): Answer) {
        let Entry { call, repairs, .. } = self.order.get_mut(ticket).expect("an unanswered call is in the order");
        let (config, Seat { turn, index }) = (call.0.session.config(), call.0.seat);
        let ledger = &mut self.turns[turn.slot];
        let fault = match status {
            Status::Ok | Status::Skipped | Status::Cancelled => false,
            _ => {
                let unknown = status.is_cut_short() || call.0.signals.doubted.load(Ordering::SeqCst);
                config.skip_after_failure || unknown && !call.access().is_read_only()
            }
        };
        if fault {
            ledger.mark_fault(index, call.access(), wording::skipped(&call.0.call, status).into());
        }
        output.cap(config.max_result_bytes);
        let mut outcome = Outcome::new(&call.0.call, status, output);
        outcome.repairs = std::mem::take(repairs);
        call.set_answered();
        call.0.trail.ended(&outcome);
        ledger.answer(index, outcome);
        self.sweep(turn);
    }

    /// Takes an answered call out of the order, and returns its number.
    #[inline]
    fn release(&mut self, ticket: Ticket, freed: &mut Tickets) -> u64 {
        let Entry { call, job, stage, .. } = self.order.remove(ticket, freed);
        let number = call.0.number;
        call.set_released();
        if stage == Stage::Running {
            self.slots.vacate(number, call.access());
        }
        if self.order.is_empty() {
            self.slots.reset();
        }
        // Whoever ends a started call holds a handle to it, so this one is not the last.
        if job.is_some() {
            self.chores.push(Chore::Discard(call, job));
        }
        number
    }

    /// Ends a dropped turn once each of its calls is answered.
    #[inline]
    fn sweep(&mut self, turn: TurnKey) {
        let ledger = &self.turns[turn.slot];
        if ledger.dropped && ledger.open == 0 {
            self.remove_turn(turn);
            self.chores.push(Chore::EndTurn { turn, keep_updates: true });
        }
    }

    #[inline]
    fn remove_turn(&mut self, turn: TurnKey) -> Ledger {
        let ledger = self.turns.remove(turn.slot);
        if self.turns.is_empty() && self.turns.capacity() > 1 {
            self.turns = Slab::with_capacity(1);
        }
        ledger
    }
}
