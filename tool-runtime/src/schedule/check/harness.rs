//! Stands where a session does: feeds the machine, and shows the oracle what comes of it.

use std::hash::{BuildHasher, Hash, Hasher};

use super::claims;
use super::oracle::{CONTEXT, Cells, Doing, Fate, Oracle, Rules, Stance, Turn};
use crate::call::Status;
use crate::order::{Access, Ticket};
use crate::schedule::{Action, Claims, Ending, Limits, Machine, Reason, Settings, Step, TurnId};

/// What may happen, beside what always may: calls that succeed, fail or time out, and turns that are
/// finished, cancelled or dropped.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bound {
    /// In all turns together.
    pub(super) calls: usize,
    pub(super) turns: usize,
    pub(super) claims: &'static [&'static str],
    pub(super) approval: bool,
    pub(super) streaming: bool,
    /// A call may keep its claims past its outcome, as a thread does.
    pub(super) threads: bool,
    /// A running call may narrow to any of the claims that it holds.
    pub(super) narrowing: bool,
    /// Calls come through views with each execution.
    pub(super) views: bool,
}

/// One input. Calls and turns are named by their indices in the oracle.
#[derive(Clone, Copy, Debug)]
pub(super) enum Move {
    Open { streaming: bool },
    Submit { turn: usize, claims: usize, asks: bool, stance: Stance },
    Refuse(usize),
    EndStream(usize),
    Cancel(usize),
    Drop(usize),
    Finish(usize),
    Close,
    Begin(usize),
    Approve(usize),
    Narrow { call: usize, claims: usize },
    End(usize, Fate),
    Linger(usize, Fate),
    Release(usize),
    Update(usize),
}

/// A call's index, its claims and their stand-in.
#[derive(Clone)]
struct Data(usize, Access, Option<Access>);

impl Claims for Data {
    fn admitted(&self) -> &Access {
        &self.1
    }

    fn stand_in(&self) -> Option<&Access> {
        self.2.as_ref()
    }
}

#[derive(Clone)]
pub(super) struct Harness<'a> {
    bound: &'a Bound,
    claims: &'a [(Access, Cells)],
    /// An update is the index of the call that made it.
    machine: Machine<Data, usize>,
    oracle: Oracle,
    /// A call's number is its index. A refused one has no ticket.
    tickets: Vec<Option<Ticket>>,
    turns: Vec<TurnId>,
    closed: bool,
}

impl<'a> Harness<'a> {
    pub(super) fn new(bound: &'a Bound, claims: &'a [(Access, Cells)], rules: Rules) -> Self {
        let limited = ["g", "h"].into_iter().filter(|_| rules.group_limit < usize::MAX);
        let limits =
            Limits { total: rules.limit, groups: limited.map(|name| (name.into(), rules.group_limit)).collect() };
        let machine =
            Machine::new(Settings { limits, skip_after_failure: rules.skip_after_failure, forwards_updates: false });
        Self {
            bound,
            claims,
            machine,
            oracle: Oracle::new(rules),
            tickets: Vec::new(),
            turns: Vec::new(),
            closed: false,
        }
    }

    /// All that can happen next. There is nothing only once every turn has been and gone.
    pub(super) fn moves(&self) -> Vec<Move> {
        let (Bound { approval, streaming, threads, .. }, Oracle { calls, turns, .. }) = (*self.bound, &self.oracle);
        let mut moves = Vec::new();
        let choices = |allowed| [false, true].into_iter().filter(move |&yes| allowed || !yes);
        if turns.len() < self.bound.turns {
            moves.extend(choices(streaming).map(|streaming| Move::Open { streaming }));
        }
        for (turn, state) in turns.iter().enumerate().filter(|(_, state)| !state.gone && !state.dropped) {
            if calls.len() < self.bound.calls {
                for (claims, stance) in (0..self.claims.len()).flat_map(|claims| self.stances(claims)) {
                    moves.extend(choices(approval).map(|asks| Move::Submit { turn, claims, asks, stance }));
                }
                moves.push(Move::Refuse(turn));
            }
            moves.push(Move::Drop(turn));
            moves.extend((!state.cancelled).then_some(Move::Cancel(turn)));
            moves.extend(state.streaming.then_some(Move::EndStream(turn)));
            moves.extend((!state.streaming && self.is_answered(turn)).then_some(Move::Finish(turn)));
        }
        moves.extend((!self.closed && turns.iter().any(|turn| !turn.gone)).then_some(Move::Close));
        for (n, call) in calls.iter().enumerate() {
            match call.doing {
                Doing::Due => moves.push(Move::Begin(n)),
                Doing::Busy if call.asks => moves.extend([Move::Approve(n), Move::End(n, Fate::Denied)]),
                Doing::Busy => {
                    moves.extend([Fate::Ok, Fate::Failed, Fate::CutShort].map(|fate| Move::End(n, fate)));
                    moves.extend(
                        [Fate::Ok, Fate::CutShort].map(|fate| Move::Linger(n, fate)).iter().filter(|_| threads),
                    );
                }
                Doing::Lingering => moves.push(Move::Release(n)),
                Doing::Waiting | Doing::Gone => {}
            }
            let runs = call.doing == Doing::Busy && !call.asks;
            let narrows = |&claims: &usize| claims::narrowed(call.held, &self.claims[claims]).is_some();
            let smaller = (0..self.claims.len()).filter(|_| runs && self.bound.narrowing).filter(narrows);
            moves.extend(smaller.map(|claims| Move::Narrow { call: n, claims }));
            let reads_context = call.cells.is_read_only() && call.held.reads & CONTEXT != 0 && call.held.groups != 0;
            moves.extend((runs && reads_context && !call.has_update).then_some(Move::Update(n)));
        }
        moves
    }

    fn stances(&self, claims: usize) -> impl Iterator<Item = (usize, Stance)> {
        let (views, sequential) = (self.bound.views, self.oracle.rules.sequential);
        let is_open = views && self.claims[claims].1.is_exclusive();
        let all = [(Stance::Claimed, !sequential), (Stance::Alone, sequential || views), (Stance::Loose, is_open)];
        all.into_iter().filter_map(move |(stance, is_tried)| is_tried.then_some((claims, stance)))
    }

    pub(super) fn make(&mut self, next: Move) {
        let busy = Vec::from_iter((0..self.tickets.len()).filter(|&call| self.is_interruptible(call)));
        self.feed(next);
        let mut interrupted = self.take_actions(next);
        interrupted.sort_unstable();
        let cancelled = busy.into_iter().filter(|&call| self.oracle.turns[self.oracle.calls[call].turn].cancelled);
        assert_eq!(interrupted, Vec::from_iter(cancelled), "a cancel reaches each busy call once");
        self.oracle.check();
        self.check_updates(next);
        self.check_answers();
    }

    pub(super) fn is_over(&self) -> bool {
        self.turns.len() == self.bound.turns && !self.machine.has_turns() && self.machine.is_idle()
    }

    /// For a state without moves.
    pub(super) fn check_end(&self) {
        self.oracle.check_serial_run();
        let Machine { calls, turns, places, updates, .. } = &self.machine;
        assert!(
            calls.is_empty() && turns.is_empty() && places.waiting.is_empty() && updates.is_empty(),
            "nothing is left"
        );
        assert_eq!(places.vacant.total, self.oracle.rules.limit);
        assert!(places.vacant.groups.iter().all(|group| group.1 == self.oracle.rules.group_limit));
    }

    /// Two states are taken for one if the oracle's agree, and the machine has each call in the same
    /// phase. How the order lays out its locks is left out, and has a test of its own.
    pub(super) fn fingerprint(&self) -> u64 {
        let mut state = foldhash::quality::FixedState::default().build_hasher();
        self.oracle.fingerprint(&mut state);
        (self.closed && self.turns.len() < self.bound.turns).hash(&mut state);
        for phase in self.tickets.iter().flatten().filter_map(|&ticket| self.machine.phase(ticket)) {
            std::mem::discriminant(&phase).hash(&mut state);
        }
        state.finish()
    }

    fn feed(&mut self, next: Move) {
        let Self { machine, oracle, tickets, turns, .. } = self;
        let ticket = |call: usize| tickets[call].expect("the call was admitted");
        let ending = |fate| {
            let status = match fate {
                Fate::Ok => Status::Ok,
                Fate::Failed => Status::Failed,
                Fate::Denied => Status::Denied,
                _ => Status::TimedOut,
            };
            Ending { status, in_doubt: false }
        };
        match next {
            Move::Open { streaming } => {
                oracle.turns.push(Turn { streaming, cancelled: self.closed, ..Turn::default() });
                turns.push(machine.open(streaming));
            }
            Move::Submit { turn, claims, asks, stance } => {
                let (access, cells) = self.claims[claims].clone();
                let stand_in = match stance {
                    Stance::Claimed => None,
                    Stance::Alone => Some(Access::exclusive()),
                    Stance::Loose => Some(Access::independent()),
                };
                oracle.submit(turn, cells, asks, stance);
                let call = tickets.len();
                let (ticket, position) = machine.next_call(turns[turn], call as u64);
                machine.submit(turns[turn], call as u64, asks, Data(call, access, stand_in));
                tickets.push(Some(ticket));
                assert_eq!(self.call_at(position.turn, position.index), call);
            }
            Move::Refuse(turn) => {
                oracle.refuse(turn);
                machine.refuse(turns[turn]);
                tickets.push(None);
            }
            Move::EndStream(turn) => {
                oracle.turns[turn].streaming = false;
                machine.end_stream(turns[turn]);
            }
            Move::Cancel(turn) => {
                oracle.turns[turn].cancelled = true;
                machine.cancel(turns[turn]);
            }
            Move::Drop(turn) => {
                (oracle.turns[turn].cancelled, oracle.turns[turn].dropped) = (true, true);
                machine.drop_turn(turns[turn]);
            }
            Move::Finish(turn) => {
                oracle.turns[turn].gone = true;
                assert!(machine.finish(turns[turn]));
            }
            Move::Close => {
                oracle.turns.iter_mut().for_each(|turn| turn.cancelled = true);
                machine.close();
                self.closed = true;
            }
            Move::Begin(call) => {
                let begun = machine.begin(ticket(call));
                assert_eq!(begun.is_none(), oracle.is_doomed(call), "a due call begins unless it is to be skipped");
                let Some(begun) = begun else { return };
                assert_eq!(begun.step == Step::Approval, oracle.calls[call].asks, "a tool runs only once approved");
                oracle.begin(call);
            }
            Move::Approve(call) => {
                oracle.approve(call);
                machine.approve(ticket(call));
            }
            Move::Narrow { call, claims } => {
                let (access, cells) = claims::narrowed(oracle.calls[call].held, &self.claims[claims]).unwrap();
                oracle.narrow(call, cells);
                machine.narrow(ticket(call), access);
            }
            Move::End(call, fate) => {
                oracle.answer(call, fate);
                oracle.release(call);
                machine.end(ticket(call), ending(fate));
            }
            Move::Linger(call, fate) => {
                oracle.answer(call, fate);
                machine.linger(ticket(call), ending(fate));
            }
            Move::Release(call) => {
                oracle.release(call);
                machine.release(ticket(call));
            }
            Move::Update(call) => {
                oracle.calls[call].has_update = true;
                machine.update(turns[oracle.calls[call].turn], call as u64, claims::context(), call);
            }
        }
    }

    /// Returns the calls that were interrupted.
    fn take_actions(&mut self, cause: Move) -> Vec<usize> {
        let (mut started, mut interrupted, mut applied) = (Vec::new(), Vec::new(), Vec::new());
        while let Some(action) = self.machine.next_action() {
            match action {
                Action::Start(ticket, turn) => {
                    assert_eq!(turn, self.turns[self.oracle.calls[ticket.number() as usize].turn]);
                    started.push(ticket.number() as usize);
                }
                Action::Withdraw(Data(call, ..), reason) => {
                    let cause = match reason {
                        Reason::Skipped(index) => Some(self.call_at(self.turns[self.oracle.calls[call].turn], index)),
                        Reason::Cancelled => None,
                    };
                    self.oracle.withdraw(call, cause);
                    // A cancel may hand a place to a call that it is about to withdraw.
                    started.retain(|&other| other != call);
                    assert!(self.machine.begin(self.tickets[call].unwrap()).is_none(), "a withdrawn call never begins");
                }
                Action::Interrupt(ticket) => interrupted.push(self.machine.data(ticket).0),
                Action::Forget(turn) => {
                    let turn = self.turns.iter().position(|&id| id == turn).unwrap();
                    assert!(self.oracle.turns[turn].dropped && !self.oracle.turns[turn].gone && self.is_answered(turn));
                    self.oracle.turns[turn].gone = true;
                }
                Action::Apply(call) | Action::Preview(call) | Action::Discard(call) => {
                    assert!(std::mem::take(&mut self.oracle.calls[call].has_update), "an update comes out once");
                    let turn = self.oracle.calls[call].turn;
                    let Turn { streaming, dropped, gone, .. } = self.oracle.turns[turn];
                    let is_over = gone || dropped && self.is_answered(turn);
                    let seer = if let Move::Begin(seer) = cause {
                        Some(seer).filter(|&seer| self.oracle.catches_up(seer))
                    } else {
                        None
                    };
                    assert!(
                        match action {
                            Action::Apply(_) => !streaming && (is_over || seer.is_some_and(|seer| call < seer)),
                            Action::Preview(_) =>
                                streaming && seer.is_some_and(|seer| self.oracle.calls[seer].turn == turn),
                            _ => streaming && is_over,
                        },
                        "the update of #{call} comes out at its time"
                    );
                    applied.push((streaming, call));
                }
            }
        }
        assert!(applied.is_sorted(), "updates apply in call order");
        self.oracle.start(&started);
        interrupted
    }

    fn check_updates(&self, last: Move) {
        let Oracle { calls, turns, .. } = &self.oracle;
        for call in calls.iter().filter(|call| call.has_update) {
            assert!(!turns[call.turn].gone, "a turn's updates come out when it ends");
            if let Move::Begin(seer) = last {
                let is_private = turns[call.turn].streaming && calls[seer].turn != call.turn;
                assert!(is_private || !self.oracle.catches_up(seer), "#{seer} sees the updates before it");
            }
        }
    }

    /// The session wakes a turn and a parent on these answers.
    fn check_answers(&self) {
        let Oracle { calls, turns, .. } = &self.oracle;
        for (n, turn) in turns.iter().enumerate() {
            assert_eq!(self.machine.is_answered(self.turns[n]), self.is_answered(n));
            assert!(turn.gone || !turn.dropped || !self.is_answered(n), "a dropped turn is forgotten");
        }
        assert_eq!(self.machine.is_all_answered(), calls.iter().all(|call| call.fate.is_some()));
        assert_eq!(self.machine.is_idle(), calls.iter().all(|call| call.doing == Doing::Gone));
    }

    fn is_answered(&self, turn: usize) -> bool {
        self.oracle.calls.iter().all(|call| call.turn != turn || call.fate.is_some())
    }

    fn is_interruptible(&self, call: usize) -> bool {
        let call = &self.oracle.calls[call];
        call.doing == Doing::Busy && !self.oracle.turns[call.turn].cancelled
    }

    fn call_at(&self, turn: TurnId, index: usize) -> usize {
        let calls = &self.oracle.calls;
        (0..calls.len())
            .filter(|&call| self.turns[calls[call].turn] == turn)
            .nth(index)
            .expect("the turn has that call")
    }
}
