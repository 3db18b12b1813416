//! Stands where a session does: feeds the machine, and shows the oracle what comes of it.

use std::hash::{BuildHasher, Hash, Hasher};

use super::claims;
use super::moves::{Bound, Move, moves};
use super::oracle::{Cells, Doing, Fate, Oracle, Rules, Stance, Turn};
use crate::call::Status;
use crate::order::{Access, Ticket};
use crate::schedule::{Action, Claims, Ending, Limits, Machine, Reason, Settings, Step, TurnId};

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

    fn is_shared(&self) -> bool {
        false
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
    /// For each call, its index in `claims` and the claims that it has kept. A refused one has neither.
    held: Vec<Option<(usize, Access)>>,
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
            held: Vec::new(),
            turns: Vec::new(),
            closed: false,
        }
    }

    pub(super) fn moves(&self) -> Vec<Move> {
        moves(self.bound, self.claims, &self.oracle, self.closed)
    }

    pub(super) fn make(&mut self, next: Move) {
        if let Move::Resume { turn, mut leaves_one } = next {
            self.make(Move::Open { streaming: false });
            for call in Vec::from_iter(self.oracle.calls_of(turn)) {
                let fate = self.oracle.calls[call].fate;
                let stays = fate == Some(Fate::Deferred) && std::mem::take(&mut leaves_one);
                self.make(Move::Again { call, submits: self.oracle.calls[call].is_pending() && !stays });
            }
            return;
        }
        let busy = Vec::from_iter((0..self.tickets.len()).filter(|&call| self.is_interruptible(call)));
        self.feed(next);
        let mut interrupted = self.take_actions(next);
        interrupted.sort_unstable();
        let cancelled = busy.into_iter().filter(|&call| self.oracle.turns[self.oracle.calls[call].turn].cancelled);
        assert!(interrupted.into_iter().eq(cancelled), "a cancel reaches each busy call once");
        self.oracle.check();
        self.check_updates(next);
        self.check_answers();
    }

    pub(super) fn is_over(&self) -> bool {
        self.turns.len() >= self.bound.turns
            && !self.machine.has_turns()
            && self.machine.is_idle()
            && self.moves().is_empty()
    }

    /// For a state without moves.
    pub(super) fn check_end(&self) {
        self.oracle.check_serial_run(self.bound.turns == 1);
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
        self.oracle.fingerprint(&mut state, self.bound.pausing && self.turns.len() <= self.bound.turns);
        (self.closed && self.turns.len() < self.bound.turns + usize::from(self.bound.pausing)).hash(&mut state);
        for phase in self.tickets.iter().flatten().filter_map(|&ticket| self.machine.phase(ticket)) {
            std::mem::discriminant(&phase).hash(&mut state);
        }
        state.finish()
    }

    fn feed(&mut self, next: Move) {
        let Self { machine, oracle, tickets, held, turns, .. } = self;
        let ticket = |call: usize| tickets[call].expect("the call was admitted");
        let ending = |fate| {
            let status = match fate {
                Fate::Ok => Status::Ok,
                Fate::Failed => Status::Failed,
                Fate::Denied => Status::Denied,
                Fate::CutShort => Status::TimedOut,
                Fate::Invalid => Status::Invalid,
                Fate::Cancelled => Status::Cancelled,
                Fate::Skipped => Status::Skipped,
                Fate::Deferred | Fate::Pending => Status::Pending,
            };
            Ending { status, in_doubt: false }
        };
        let stand_in = |stance| match stance {
            Stance::Claimed => None,
            Stance::Alone => Some(Access::exclusive()),
            Stance::Loose => Some(Access::independent()),
        };
        match next {
            Move::Open { streaming } => {
                oracle.turns.push(Turn { streaming, cancelled: self.closed, ..Turn::default() });
                turns.push(machine.open(streaming));
            }
            Move::Submit { turn, claims, asks, stance } => {
                let (access, cells) = self.claims[claims].clone();
                held.push(Some((claims, access.clone())));
                oracle.submit(turn, cells, asks, stance);
                let call = tickets.len();
                let (ticket, position) = machine.next_call(turns[turn], call as u64);
                machine.submit(turns[turn], call as u64, asks, Data(call, access, stand_in(stance)));
                tickets.push(Some(ticket));
                assert_eq!(self.call_at(position.turn, position.index), call);
            }
            Move::Refuse(turn) => {
                oracle.refuse(turn);
                machine.count(turns[turn], &Access::exclusive(), false, ending(Fate::Invalid));
                tickets.push(None);
                held.push(None);
            }
            Move::Resume { .. } => unreachable!("it is made of other moves"),
            Move::Again { call, submits: true } => {
                let (turn, before) = (turns.len() - 1, oracle.calls[call].clone());
                let (claims, asks) =
                    (held[call].as_ref().unwrap().0, before.asks && before.fate != Some(Fate::Deferred));
                self.feed(Move::Submit { turn, claims, asks, stance: before.stance });
                self.oracle.calls.last_mut().unwrap().origin = call;
            }
            Move::Again { call, submits: false } => {
                let (turn, before) = (turns.len() - 1, &oracle.calls[call]);
                let claims = held[call].clone().map_or(Access::exclusive(), |(_, kept)| kept);
                let claims = stand_in(before.stance).filter(|_| before.is_pending()).unwrap_or(claims);
                machine.count(turns[turn], &claims, before.cells.is_read_only(), ending(before.fate.unwrap()));
                oracle.recall(turn, call);
                tickets.push(None);
                held.push(None);
            }
            Move::Halt(turn) => {
                oracle.turns[turn].halted = true;
                machine.halt(turns[turn]);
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
                held[call].as_mut().unwrap().1 = access.clone();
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
                    match reason {
                        Reason::Skipped(index) => {
                            self.oracle.skip(call, self.call_at(self.turns[self.oracle.calls[call].turn], index));
                        }
                        Reason::Cancelled => self.oracle.withdraw(call, Fate::Cancelled),
                        Reason::Pending => self.oracle.withdraw(call, Fate::Pending),
                    }
                    // A cancel may hand a place to a call that it is about to withdraw.
                    started.retain(|&other| other != call);
                    assert!(self.machine.begin(self.tickets[call].unwrap()).is_none(), "a withdrawn call never begins");
                }
                Action::Interrupt(ticket) => interrupted.push(self.machine.data(ticket).0),
                Action::Ask(_) | Action::GiveWay(_) => unreachable!("there is no domain"),
                Action::Forget(turn) => {
                    let turn = self.turns.iter().position(|&id| id == turn).unwrap();
                    assert!(
                        self.oracle.turns[turn].dropped
                            && !self.oracle.turns[turn].gone
                            && self.oracle.is_answered(turn)
                    );
                    self.oracle.turns[turn].gone = true;
                }
                Action::Apply(call) | Action::Preview(call) | Action::Discard(call) => {
                    assert!(std::mem::take(&mut self.oracle.calls[call].has_update), "an update comes out once");
                    let turn = self.oracle.calls[call].turn;
                    let Turn { streaming, dropped, gone, .. } = self.oracle.turns[turn];
                    let is_over = gone || dropped && self.oracle.is_answered(turn);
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
            assert_eq!(self.machine.is_answered(self.turns[n]), self.oracle.is_answered(n));
            assert!(turn.gone || !turn.dropped || !self.oracle.is_answered(n), "a dropped turn is forgotten");
        }
        assert_eq!(self.machine.is_all_answered(), calls.iter().all(|call| call.fate.is_some()));
        assert_eq!(self.machine.is_idle(), calls.iter().all(|call| call.doing == Doing::Gone));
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
