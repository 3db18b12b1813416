//! Every interleaving of two sessions and their sub-agents, where the group `g` is in a domain and `h` is not.
//!
//! The rules within one session have their own check. These are those between sessions, and they are stated on cells.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::HashSet;

use super::Path;
use super::claims::{self, G};
use super::oracle::Cells;
use crate::call::Status;
use crate::order::{Access, Order, Ticket, Tickets};
use crate::schedule::phase::Phase;
use crate::schedule::{Action, Claims, Ending, Limits, Machine, Settings, Step, TurnId};

#[derive(Clone, Copy, Debug)]
struct Bound {
    calls: usize,
    claims: &'static [&'static str],
    /// Calls need approval, and are deferred.
    pauses: bool,
    /// Calls narrow, and make calls of their own, which may outlast them.
    children: bool,
    /// Turns are cancelled, and the domain turns calls away.
    faults: bool,
}

#[derive(Clone, Copy, Debug)]
enum Move {
    /// To the session with this index, or else to the child session of the call at `session - 2`.
    Submit {
        session: usize,
        claims: usize,
        asks: bool,
    },
    /// The domain's answer reaches the session, at any time after it was given.
    Grant(usize),
    TurnAway(usize),
    Begin(usize),
    Approve(usize),
    Narrow {
        call: usize,
        claims: usize,
    },
    End(usize, Status),
    Release(usize),
    Cancel(usize),
}

/// A call's index, its claims, and whether it asks the domain.
#[derive(Clone)]
struct Data(usize, Access, bool);

impl Claims for Data {
    fn admitted(&self) -> &Access {
        &self.1
    }

    fn stand_in(&self) -> Option<&Access> {
        None
    }

    fn is_shared(&self) -> bool {
        self.2
    }
}

#[derive(Clone)]
struct Call {
    session: usize,
    ticket: Ticket,
    held: Cells,
    /// Present while it is in the domain's order, with whether it is free there.
    seat: Option<(Ticket, bool)>,
    times_asked: u8,
}

/// A machine, its one turn, and whether that is cancelled.
type Session = (Machine<Data, ()>, TurnId, bool);

#[derive(Clone)]
struct World<'a> {
    claims: &'a [(Access, Cells)],
    limit: usize,
    /// Each is made when it is first used.
    sessions: Vec<Option<Session>>,
    calls: Vec<Call>,
    domain: Order<(usize, Access)>,
    /// The calls with seats, in order of asking.
    askers: Vec<usize>,
    asked: u64,
}

fn in_domain(cells: Cells) -> Cells {
    Cells { reads: cells.reads & G, writes: cells.writes & G, groups: 0 }
}

fn shared(access: &Access) -> Option<Access> {
    access.within(|group| group == "g")
}

impl World<'_> {
    fn machine(&mut self, session: usize) -> &mut Session {
        let limits = Limits { total: self.limit, groups: Vec::new() };
        self.sessions[session].get_or_insert_with(|| {
            let mut machine = Machine::new(Settings { limits, skip_after_failure: false, forwards_updates: false });
            let turn = machine.open(false);
            (machine, turn, false)
        })
    }

    fn phase(&self, call: usize) -> Option<Phase> {
        self.sessions[self.calls[call].session].as_ref()?.0.phase(self.calls[call].ticket)
    }

    fn has_children(&self, call: usize) -> bool {
        self.sessions[call + 2].as_ref().is_some_and(|(child, ..)| !child.is_idle())
    }

    /// The session in which the call, or its parent, was made.
    fn owner(&self, call: usize) -> usize {
        self.calls[call].session.checked_sub(2).map_or(self.calls[call].session, |parent| self.owner(parent))
    }

    /// The moves that need nothing but time.
    fn steps(&self) -> impl Iterator<Item = Move> {
        (0..self.calls.len()).filter_map(|call| match self.phase(call)? {
            Phase::Asking { .. } if self.calls[call].seat?.1 => Some(Move::Grant(call)),
            Phase::Due(_) => Some(Move::Begin(call)),
            Phase::Busy(Step::Approval) => Some(Move::Approve(call)),
            Phase::Busy(Step::Tool) => Some(Move::End(call, Status::Ok)),
            Phase::Lingering(_) if !self.has_children(call) => Some(Move::Release(call)),
            _ => None,
        })
    }

    fn moves(&self, bound: &Bound) -> Vec<Move> {
        let (mut moves, has_room) = (Vec::from_iter(self.steps()), self.calls.len() < bound.calls);
        // The two sessions are alike until one has a call.
        for session in (0..2).take(self.calls.len() + 1) {
            for claims in (0..self.claims.len()).filter(|_| has_room) {
                moves.extend(
                    [false, true]
                        .map(|asks| Move::Submit { session, claims, asks })
                        .iter()
                        .take(1 + usize::from(bound.pauses)),
                );
            }
            let can_cancel =
                self.sessions[session].as_ref().is_some_and(|(machine, _, done)| !done && !machine.is_idle());
            moves.extend((bound.faults && can_cancel).then_some(Move::Cancel(session)));
        }
        for call in 0..self.calls.len() {
            let (phase, &Call { session, held, .. }) = (self.phase(call), &self.calls[call]);
            moves.extend((bound.faults && matches!(phase, Some(Phase::Asking { .. }))).then_some(Move::TurnAway(call)));
            moves.extend(
                (bound.pauses && matches!(phase, Some(Phase::Busy(_)))).then_some(Move::End(call, Status::Pending)),
            );
            for claims in (0..self.claims.len())
                .filter(|_| bound.children && session < 2 && phase == Some(Phase::Busy(Step::Tool)))
            {
                let is_less = claims::narrowed(held, &self.claims[claims]).is_some();
                moves.extend((is_less && !self.has_children(call)).then_some(Move::Narrow { call, claims }));
                let is_held = is_less || held == self.claims[claims].1;
                moves.extend((is_held && has_room).then_some(Move::Submit { session: call + 2, claims, asks: false }));
            }
        }
        moves
    }

    fn make(&mut self, next: Move) {
        let (session, ticket) = match next {
            Move::Submit { session, .. } | Move::Cancel(session) => (session, None),
            Move::Grant(call)
            | Move::TurnAway(call)
            | Move::Begin(call)
            | Move::Approve(call)
            | Move::Narrow { call, .. }
            | Move::End(call, _)
            | Move::Release(call) => (self.calls[call].session, Some(self.calls[call].ticket)),
        };
        let (number, all, ticket) = (self.calls.len(), self.claims, move || ticket.unwrap());
        let lingers = matches!(next, Move::End(call, _) if self.has_children(call));
        let (machine, turn, is_cancelled) = self.machine(session);
        match next {
            Move::Submit { claims, asks, .. } => {
                let ((access, held), (ticket, _)) = (all[claims].clone(), machine.next_call(*turn, number as u64));
                let is_shared = session < 2 && shared(&access).is_some();
                machine.submit(*turn, number as u64, asks, Data(number, access, is_shared));
                self.calls.push(Call { session, ticket, held, seat: None, times_asked: 0 });
            }
            Move::Cancel(_) => {
                *is_cancelled = true;
                machine.cancel(*turn);
            }
            Move::Grant(_) => machine.grant(ticket()),
            Move::Begin(_) => _ = machine.begin(ticket()),
            Move::Approve(_) => machine.approve(ticket()),
            Move::Narrow { call, claims } => {
                let (access, cells) = &all[claims];
                machine.narrow(ticket(), access.clone());
                self.calls[call].held = *cells;
                self.keep(call, shared(access));
            }
            Move::End(_, status) if lingers => machine.linger(ticket(), Ending { status, in_doubt: false }),
            Move::End(call, status) => {
                machine.end(ticket(), Ending { status, in_doubt: false });
                self.keep(call, None);
            }
            Move::TurnAway(call) => {
                machine.turn_away(ticket());
                return self.make(Move::End(call, Status::Denied));
            }
            Move::Release(call) => {
                machine.release(ticket());
                self.keep(call, None);
            }
        }
        while let Some(action) = self.machine(session).0.next_action() {
            match action {
                Action::Ask(ticket) if self.machine(session).0.is_asking(ticket) => {
                    let Data(call, access, _) = self.machine(session).0.data(ticket).clone();
                    self.asked += 1;
                    let seat = self.domain.push(self.asked, (call, shared(&access).unwrap()), |entry| &entry.1);
                    assert!(self.calls[call].seat.replace(seat).is_none(), "a call has one seat");
                    self.calls[call].times_asked += 1;
                    self.askers.push(call);
                }
                Action::GiveWay(ticket) => self.keep(ticket.number() as usize, None),
                Action::Withdraw(Data(call, ..), _) => self.keep(call, None),
                _ => {}
            }
        }
    }

    /// Has a call keep just `access` in the domain.
    fn keep(&mut self, call: usize, access: Option<Access>) {
        let (Some((seat, _)), mut freed) = (self.calls[call].seat, Tickets::new()) else { return };
        match access {
            Some(access) => freed = self.domain.narrow(seat, &access),
            None => {
                drop(self.domain.remove(seat, &mut freed));
                self.calls[call].seat = None;
                self.askers.retain(|&other| other != call);
            }
        }
        freed.into_iter().for_each(|seat| self.calls[self.domain[seat].0].seat = Some((seat, true)));
    }

    fn check(&self) {
        let conflict = |a: usize, b: usize| in_domain(self.calls[a].held).conflicts(in_domain(self.calls[b].held));
        let runs = |call| {
            matches!(
                self.phase(call),
                Some(Phase::Due(Step::Tool) | Phase::Busy(Step::Tool) | Phase::Lingering(Step::Tool))
            )
        };
        for (call, Call { session, seat, times_asked, .. }) in self.calls.iter().enumerate() {
            let overlaps = |other| runs(other) && self.owner(other) != self.owner(call) && conflict(call, other);
            assert!(!runs(call) || !(0..call).any(overlaps), "#{call} overlaps with a call of the other session");
            assert!(
                *times_asked <= if *session < 2 { 2 } else { 0 },
                "#{call} gives way once, and a child asks for nothing"
            );
            match self.phase(call) {
                Some(Phase::Asking { has_place }) => assert!(seat.is_some() && has_place == (*times_asked == 2)),
                _ => assert!(runs(call) || seat.is_none(), "#{call} blocks others while it waits for something else"),
            }
            let takes_place = |other: &usize| {
                self.calls[*other].session == *session && self.phase(*other).is_some_and(Phase::has_place)
            };
            let places = (0..self.calls.len()).filter(takes_place).count();
            assert!(
                places <= self.limit && (places == self.limit || !matches!(self.phase(call), Some(Phase::Limited(_))))
            );
        }
        for (position, &call) in self.askers.iter().enumerate() {
            let has_cause = self.askers[..position].iter().any(|&earlier| conflict(call, earlier));
            assert_eq!(self.calls[call].seat.unwrap().1, !has_cause, "#{call} is served in order of asking");
        }
        let is_over = (0..self.calls.len()).all(|call| self.phase(call).is_none());
        assert!(self.steps().next().is_some() || is_over && self.domain.is_empty(), "there is a deadlock");
    }

    fn fingerprint(&self) -> u64 {
        let mut state = foldhash::quality::FixedState::default().build_hasher();
        for (n, Call { session, held, times_asked, ticket, .. }) in self.calls.iter().enumerate() {
            let (machine, _, is_cancelled) = self.sessions[*session].as_ref().unwrap();
            let call = machine.calls.get(*ticket).map(|call| (call.phase, call.needs_approval, *times_asked));
            // A call that is gone matters only by what it has left pending.
            let is_pending =
                |access: &(Access, Cells)| machine.turns[0].obstacle(usize::MAX, &access.0, &access.0).is_some();
            self.claims.iter().for_each(|claims| is_pending(claims).hash(&mut state));
            (n, session, is_cancelled, call.map(|call| (call, held))).hash(&mut state);
        }
        self.askers.hash(&mut state);
        state.finish()
    }
}

fn explore(world: &World<'_>, bound: &Bound, seen: &mut HashSet<u64>, path: &mut Path<Move>) {
    let before = world.fingerprint();
    for next in world.moves(bound) {
        let mut world = world.clone();
        path.1.push(next);
        world.make(next);
        world.check();
        let after = world.fingerprint();
        assert_ne!(after, before, "each move changes something, so no call waits for good");
        if seen.insert(after) {
            explore(&world, bound, seen, path);
        }
        path.1.pop();
    }
}

fn explore_all(bounds: &[Bound]) {
    for bound in bounds {
        let claims = Vec::from_iter(bound.claims.iter().copied().map(claims::named));
        let count = |limit| {
            let (sessions, mut seen) = (vec![None; bound.calls + 2], HashSet::default());
            let world = World {
                claims: &claims,
                limit,
                sessions,
                calls: Vec::new(),
                domain: Order::new(),
                askers: Vec::new(),
                asked: 0,
            };
            explore(&world, bound, &mut seen, &mut Path::new((bound, limit)));
            seen.len()
        };
        println!("{:>11} states of two sessions: {bound:?}", [1, 2, usize::MAX].map(count).iter().sum::<usize>());
    }
}

const PLAIN: Bound =
    Bound { calls: 3, claims: &["r:g", "w:g/a", "w:g/b", "w:h"], pauses: false, children: false, faults: false };
const NESTED: &[&str] = &["exclusive", "w:g/a", "w:h"];

#[test]
fn two_sessions_with_a_few_calls_never_overlap_deadlock_or_starve() {
    explore_all(&[
        Bound { faults: true, ..PLAIN },
        Bound { claims: &PLAIN.claims[..2], pauses: true, ..PLAIN },
        Bound { claims: NESTED, children: true, ..PLAIN },
    ]);
}

#[test]
#[ignore = "needs optimisation"]
fn every_interleaving_of_two_sessions_keeps_the_rules() {
    explore_all(&[
        Bound { calls: 4, faults: true, ..PLAIN },
        Bound { calls: 4, claims: NESTED, children: true, ..PLAIN },
        Bound { calls: 3, claims: NESTED, pauses: true, children: true, faults: true },
    ]);
}
