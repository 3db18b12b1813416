//! The manual's rules, applied by brute force to all the calls so far. Nothing here comes from the
//! machine or from the order: a claim is a set of cells, and a question is a loop over earlier calls.

use std::hash::{Hash, Hasher};

/// What a call reads and writes, with one bit for each cell of the world.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(super) struct Cells {
    pub(super) reads: u8,
    pub(super) writes: u8,
    /// The limited groups that it names, one bit each.
    pub(super) groups: u8,
}

/// The cell that stands for the context.
pub(super) const CONTEXT: u8 = 1 << 7;

const NOTHING: Cells = Cells { reads: 0, writes: 0, groups: 0 };

impl Cells {
    pub(super) fn is_exclusive(self) -> bool {
        self.writes == u8::MAX
    }

    pub(super) fn is_read_only(self) -> bool {
        self.writes == 0 && self.reads != 0
    }

    pub(super) fn conflicts(self, other: Self) -> bool {
        let writes_into = |a: Self, b: Self| a.is_exclusive() || a.writes & (b.reads | b.writes) != 0;
        writes_into(self, other) || writes_into(other, self)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Rules {
    pub(super) limit: usize,
    /// Of each of the two groups.
    pub(super) group_limit: usize,
    pub(super) skip_after_failure: bool,
    pub(super) sequential: bool,
}

/// How a call waits, and is waited for.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(super) enum Stance {
    Claimed,
    /// As if it were exclusive.
    Alone,
    /// As if it claimed nothing. It is exclusive otherwise, and nothing is promised about what it sees.
    Loose,
}

/// What a call is seen to be doing.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(super) enum Doing {
    Waiting,
    Due,
    Busy,
    Lingering,
    Gone,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(super) enum Fate {
    Ok,
    Failed,
    CutShort,
    Denied,
    Invalid,
    Cancelled,
    Skipped,
    Deferred,
    /// It waits for a deferred call, or for its halted turn.
    Pending,
}

#[derive(Clone, Debug)]
pub(super) struct Call {
    pub(super) turn: usize,
    /// Its own index, or in a resumed turn, the one that it had before the pause.
    pub(super) origin: usize,
    /// As admitted.
    pub(super) cells: Cells,
    /// What is left of those. Its `groups` are those in which it still has a place.
    pub(super) held: Cells,
    pub(super) stance: Stance,
    /// It has yet to be approved. Only a call that is not takes a place.
    pub(super) asks: bool,
    pub(super) doing: Doing,
    pub(super) fate: Option<Fate>,
    /// It has made an update of the context that is still queued.
    pub(super) has_update: bool,
    /// The world as its tool found it, and each cell as it was when the tool let go of it.
    saw: Option<[World; 2]>,
}

impl Call {
    pub(super) fn is_pending(&self) -> bool {
        matches!(self.fate, Some(Fate::Deferred | Fate::Pending))
    }

    fn ordering(&self) -> Cells {
        match self.stance {
            Stance::Claimed => self.held,
            Stance::Alone => Cells { writes: u8::MAX, ..NOTHING },
            Stance::Loose => NOTHING,
        }
    }
}

/// For each cell, one more than the index of the call that wrote it last.
type World = [u16; 8];

#[derive(Clone, Copy, Debug, Default, Hash)]
pub(super) struct Turn {
    pub(super) streaming: bool,
    pub(super) cancelled: bool,
    pub(super) halted: bool,
    pub(super) dropped: bool,
    pub(super) gone: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Oracle {
    pub(super) rules: Rules,
    /// In call order.
    pub(super) calls: Vec<Call>,
    pub(super) turns: Vec<Turn>,
    /// The calls that wait for nothing but a place, in the order in which they began to.
    line: Vec<usize>,
    world: World,
}

/// What is seen to happen.
impl Oracle {
    pub(super) fn new(rules: Rules) -> Self {
        Self { rules, calls: Vec::new(), turns: Vec::new(), line: Vec::new(), world: World::default() }
    }

    pub(super) fn submit(&mut self, turn: usize, cells: Cells, asks: bool, stance: Stance) {
        let (origin, doing, held) = (self.calls.len(), Doing::Waiting, cells);
        self.calls.push(Call {
            turn,
            origin,
            cells,
            held,
            stance,
            asks,
            doing,
            fate: None,
            has_update: false,
            saw: None,
        });
    }

    pub(super) fn refuse(&mut self, turn: usize) {
        self.submit(turn, Cells { reads: 0, writes: u8::MAX, groups: 0 }, false, Stance::Claimed);
        self.answer(self.calls.len() - 1, Fate::Invalid);
        self.release(self.calls.len() - 1);
    }

    /// A resumed turn has `call` as it stood at the pause.
    pub(super) fn recall(&mut self, turn: usize, call: usize) {
        self.calls.push(Call { turn, doing: Doing::Gone, has_update: false, saw: None, ..self.calls[call] });
    }

    /// `started` came due in this order, after one input.
    pub(super) fn start(&mut self, started: &[usize]) {
        for &call in started {
            assert_eq!(self.calls[call].doing, Doing::Waiting, "#{call} starts once");
            self.calls[call].doing = Doing::Due;
        }
        let (waited, fresh): (Vec<_>, Vec<_>) = started.iter().partition(|call| self.line.contains(*call));
        assert!(fresh.is_sorted() && started.starts_with(&waited), "calls start in the order in which they are free");
    }

    pub(super) fn begin(&mut self, call: usize) {
        self.calls[call].doing = Doing::Busy;
        if !self.calls[call].asks && self.calls[call].stance != Stance::Loose {
            self.calls[call].saw = Some([self.world; 2]);
        }
    }

    pub(super) fn approve(&mut self, call: usize) {
        (self.calls[call].doing, self.calls[call].asks) = (Doing::Waiting, false);
    }

    pub(super) fn answer(&mut self, call: usize, fate: Fate) {
        assert_eq!(self.calls[call].fate.replace(fate), None, "#{call} ends once");
        self.calls[call].doing = Doing::Lingering;
        self.calls[call].saw.take_if(|_| fate == Fate::Deferred);
    }

    /// A tool writes at the last moment, which a call that overlapped it would notice.
    pub(super) fn narrow(&mut self, call: usize, kept: Cells) {
        let Call { saw, held, .. } = &mut self.calls[call];
        if let Some([_, last]) = saw {
            let given_up = held.writes & !kept.writes;
            let looked_at = given_up | held.reads & !(kept.reads | kept.writes);
            (0..8).filter(|cell| looked_at >> cell & 1 == 1 && self.world[*cell] != call as u16 + 1).for_each(|cell| {
                last[cell] = self.world[cell];
            });
            write(&mut self.world, given_up, call);
        }
        *held = Cells { groups: held.groups & kept.groups, ..kept };
    }

    pub(super) fn release(&mut self, call: usize) {
        // What it held in the end decides whom its fault dooms.
        let held = self.calls[call].held;
        self.narrow(call, NOTHING);
        (self.calls[call].doing, self.calls[call].held) = (Doing::Gone, held);
    }

    pub(super) fn skip(&mut self, call: usize, cause: usize) {
        assert!(self.is_doomed(call), "#{call} is skipped for a fault");
        assert!(cause < call && self.is_fault(cause) && self.calls[cause].fate != Some(Fate::Skipped));
        self.withdraw(call, Fate::Skipped);
    }

    /// A call leaves without running.
    pub(super) fn withdraw(&mut self, call: usize, fate: Fate) {
        assert!(matches!(self.calls[call].doing, Doing::Waiting | Doing::Due), "#{call} is withdrawn before it begins");
        let Turn { cancelled, halted, .. } = self.turns[self.calls[call].turn];
        assert_eq!(fate == Fate::Cancelled, cancelled && !halted, "#{call} has the right status");
        assert!(fate != Fate::Pending || halted || self.is_behind_pause(call), "#{call} is pending without cause");
        self.answer(call, fate);
        self.release(call);
    }

    pub(super) fn calls_of(&self, turn: usize) -> impl Iterator<Item = usize> {
        (0..self.calls.len()).filter(move |&call| self.calls[call].turn == turn)
    }

    pub(super) fn is_answered(&self, turn: usize) -> bool {
        self.calls_of(turn).all(|call| self.calls[call].fate.is_some())
    }

    /// A turn that is cancelled without being halted, or whose message broke off, does not go on.
    pub(super) fn can_resume(&self, turn: usize) -> bool {
        let Turn { streaming, cancelled, halted, .. } = self.turns[turn];
        !streaming && (halted || !cancelled) && self.calls_of(turn).any(|call| self.calls[call].is_pending())
    }

    /// Whether the call must see the updates that are queued before it.
    pub(super) fn catches_up(&self, call: usize) -> bool {
        let call = &self.calls[call];
        !call.asks && call.doing == Doing::Busy && call.ordering().writes & CONTEXT != 0
    }
}

/// What must hold.
impl Oracle {
    /// After each input.
    pub(super) fn check(&mut self) {
        assert!(self.has_room(0, 0), "the limits hold");
        let (mut line, has_stand_in) = (Vec::new(), self.calls.iter().any(|call| call.stance != Stance::Claimed));
        for (n, call) in self.calls.iter().enumerate().filter(|(_, call)| call.doing != Doing::Gone) {
            let mut ahead = (0..n).filter(|&earlier| self.holds_up(earlier, n)).peekable();
            let turn = self.turns[call.turn];
            let is_held = turn.streaming && !call.cells.is_read_only();
            let has_begun = matches!(call.doing, Doing::Busy | Doing::Lingering);
            assert!(has_begun || !turn.cancelled && !turn.halted, "#{n} is cancelled or halted");
            assert!(turn.halted || !self.is_behind_pause(n), "#{n} stays, though it must wait for a pending call");
            if call.doing != Doing::Waiting {
                assert_eq!(ahead.next(), None, "#{n} overlaps or overtakes a call that it conflicts with");
                assert!(!is_held && !self.is_surely_doomed(n), "#{n} must not have started");
            } else if ahead.peek().is_some() {
                let is_stuck = |earlier: usize| self.calls[earlier].doing == Doing::Lingering && self.dooms(earlier, n);
                assert!(has_stand_in || !ahead.any(is_stuck), "#{n} waits for a thread only to be skipped");
            } else {
                assert!(!self.is_surely_doomed(n), "#{n} is free, and must have been skipped");
                assert!(is_held || !call.asks && !self.has_room(1, call.cells.groups), "#{n} waits without cause");
                line.extend((!is_held).then_some(n));
            }
        }
        for (place, &call) in self.line.iter().enumerate().filter(|&(_, &call)| self.calls[call].doing == Doing::Due) {
            let is_passed = |other: &usize| {
                line.contains(other) && self.calls[*other].cells.groups == self.calls[call].cells.groups
            };
            assert!(!self.line[..place].iter().any(is_passed), "#{call} takes the place of one that waited longer");
        }
        self.line.retain(|call| line.contains(call));
        line.retain(|call| !self.line.contains(call));
        self.line.extend(line);
    }

    /// Once all is over: runs the calls one by one, and compares what each saw, and what was skipped. A resumed call
    /// comes last, but where no other turn can have come between, that must be as good as its place before the pause.
    pub(super) fn check_serial_run(&self, is_one_turn: bool) {
        let (mut world, mut serial) = (World::default(), Vec::from_iter(self.calls.iter().enumerate()));
        serial.sort_by_key(|&(n, call)| if is_one_turn { call.origin } else { n });
        for (n, call) in serial {
            assert!(call.doing == Doing::Gone && !call.has_update, "#{n} is left over");
            let is_recalled = call.origin != n && !self.calls[call.origin].is_pending();
            if !matches!(call.fate, Some(Fate::Cancelled | Fate::Invalid)) && !call.is_pending() && !is_recalled {
                let is_right =
                    if call.fate == Some(Fate::Skipped) { self.is_doomed(n) } else { !self.is_surely_doomed(n) };
                assert!(is_right, "#{n} is skipped as in a serial run");
            }
            for seen in call.saw.iter().flatten() {
                let mut used = (0..8).filter(|cell| (call.cells.reads | call.cells.writes) >> cell & 1 == 1);
                assert!(used.all(|cell| seen[cell] == world[cell]), "#{n} sees what it would in a serial run");
            }
            if call.saw.is_some() {
                write(&mut world, call.cells.writes, n);
            }
        }
        assert_eq!(self.world, world, "the world ends as after a serial run");
    }

    fn holds_up(&self, earlier: usize, later: usize) -> bool {
        let (earlier, later) = (&self.calls[earlier], &self.calls[later]);
        earlier.doing != Doing::Gone && earlier.ordering().conflicts(later.ordering())
    }

    fn is_behind_pause(&self, later: usize) -> bool {
        let (earlier, later) = (&self.calls[..later], &self.calls[later]);
        earlier
            .iter()
            .any(|call| call.turn == later.turn && call.is_pending() && call.ordering().conflicts(later.ordering()))
    }

    fn is_fault(&self, call: usize) -> bool {
        let writes = !self.calls[call].cells.is_read_only();
        match self.calls[call].fate {
            None | Some(Fate::Ok | Fate::Cancelled | Fate::Deferred | Fate::Pending) => false,
            Some(Fate::Failed | Fate::Denied | Fate::Invalid) => self.rules.skip_after_failure,
            Some(Fate::CutShort) => self.rules.skip_after_failure || writes,
            Some(Fate::Skipped) => writes,
        }
    }

    fn dooms(&self, earlier: usize, later: usize) -> bool {
        let (a, b) = (&self.calls[earlier], &self.calls[later]);
        a.turn == b.turn && self.is_fault(earlier) && a.held.conflicts(b.cells)
    }

    pub(super) fn is_doomed(&self, call: usize) -> bool {
        (0..call).any(|earlier| self.dooms(earlier, call))
    }

    /// Whether it is doomed by a call that it had to wait for, and so cannot have started beforehand.
    fn is_surely_doomed(&self, call: usize) -> bool {
        let is_tight = |call: usize| self.calls[call].stance != Stance::Loose;
        is_tight(call) && (0..call).any(|earlier| is_tight(earlier) && self.dooms(earlier, call))
    }

    /// Whether the limits would hold with `more` calls in `groups`.
    fn has_room(&self, more: usize, groups: u8) -> bool {
        let placed =
            || self.calls.iter().filter(|call| !call.asks && !matches!(call.doing, Doing::Waiting | Doing::Gone));
        let within = |group: u8| {
            let more = if groups & group == 0 { 0 } else { more };
            placed().filter(|call| call.held.groups & group != 0).count() + more <= self.rules.group_limit
        };
        placed().count() + more <= self.rules.limit && within(1) && within(2)
    }

    /// Hashes all that can bear on what happens next. A call that is gone does so only by a fault, a pause or an
    /// update, unless its turn `may_resume`.
    pub(super) fn fingerprint(&self, state: &mut impl Hasher, may_resume: bool) {
        self.calls.len().hash(state);
        let goes_on = |turn: usize| !self.turns[turn].gone || may_resume && self.can_resume(turn);
        self.turns.iter().enumerate().for_each(|(n, turn)| goes_on(n).then_some(turn).hash(state));
        for (n, call) in self.calls.iter().enumerate() {
            let turn = self.turns[call.turn];
            let matters = goes_on(call.turn) && (!turn.cancelled || may_resume && turn.halted);
            let is_fault = matters && self.is_fault(n);
            if call.doing != Doing::Gone || is_fault || matters && call.is_pending() {
                (call.is_pending(), call.fate == Some(Fate::Deferred)).hash(state);
                (call.turn, call.cells, call.held, call.stance, call.asks, call.doing, is_fault).hash(state);
                self.line.iter().position(|&other| other == n).hash(state);
            }
            call.has_update.then_some((call.turn, call.doing)).inspect(|update| update.hash(state));
        }
    }
}

fn write(world: &mut World, cells: u8, call: usize) {
    (0..8).filter(|cell| cells >> cell & 1 == 1).for_each(|cell| world[cell] = call as u16 + 1);
}
