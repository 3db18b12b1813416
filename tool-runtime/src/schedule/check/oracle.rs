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

impl Cells {
    fn is_exclusive(self) -> bool {
        self.writes == u8::MAX
    }

    pub(super) fn is_read_only(self) -> bool {
        self.writes == 0 && self.reads != 0
    }

    fn conflicts(self, other: Self) -> bool {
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
}

#[derive(Clone, Debug)]
pub(super) struct Call {
    pub(super) turn: usize,
    pub(super) cells: Cells,
    /// It has yet to be approved. Only a call that is not takes a place.
    pub(super) asks: bool,
    pub(super) doing: Doing,
    pub(super) fate: Option<Fate>,
    /// It has made an update of the context that is still queued.
    pub(super) has_update: bool,
    /// The world as its tool found it, and as it was when the tool had stopped.
    saw: Option<[World; 2]>,
}

/// For each cell, one more than the index of the call that wrote it last.
type World = [u16; 8];

#[derive(Clone, Copy, Debug, Default, Hash)]
pub(super) struct Turn {
    pub(super) streaming: bool,
    pub(super) cancelled: bool,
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

    pub(super) fn submit(&mut self, turn: usize, cells: Cells, asks: bool) {
        self.calls.push(Call { turn, cells, asks, doing: Doing::Waiting, fate: None, has_update: false, saw: None });
    }

    pub(super) fn refuse(&mut self, turn: usize) {
        self.submit(turn, Cells { reads: 0, writes: u8::MAX, groups: 0 }, false);
        self.answer(self.calls.len() - 1, Fate::Invalid);
        self.release(self.calls.len() - 1);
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
        if !self.calls[call].asks {
            self.calls[call].saw = Some([self.world; 2]);
        }
    }

    pub(super) fn approve(&mut self, call: usize) {
        (self.calls[call].doing, self.calls[call].asks) = (Doing::Waiting, false);
    }

    pub(super) fn answer(&mut self, call: usize, fate: Fate) {
        assert_eq!(self.calls[call].fate.replace(fate), None, "#{call} ends once");
        self.calls[call].doing = Doing::Lingering;
    }

    /// A tool writes at the last moment, which a call that overlapped it would notice.
    pub(super) fn release(&mut self, call: usize) {
        let Call { doing, saw, cells, .. } = &mut self.calls[call];
        *doing = Doing::Gone;
        if let Some([_, last]) = saw {
            *last = self.world;
            write(&mut self.world, *cells, call);
        }
    }

    /// A call has ended without running: for the fault of the call `cause`, or else for a cancel.
    pub(super) fn withdraw(&mut self, call: usize, cause: Option<usize>) {
        assert!(matches!(self.calls[call].doing, Doing::Waiting | Doing::Due), "#{call} is withdrawn before it begins");
        assert_eq!(cause.is_none(), self.turns[self.calls[call].turn].cancelled, "#{call} has the right status");
        if let Some(cause) = cause {
            assert!(self.is_doomed(call), "#{call} is skipped for a fault");
            assert!(cause < call && self.is_fault(cause) && self.calls[cause].fate != Some(Fate::Skipped));
        }
        self.answer(call, if cause.is_some() { Fate::Skipped } else { Fate::Cancelled });
        self.release(call);
    }

    /// Whether the call must see the updates that are queued before it.
    pub(super) fn catches_up(&self, call: usize) -> bool {
        !self.calls[call].asks && (self.rules.sequential || self.calls[call].cells.writes & CONTEXT != 0)
    }
}

/// What must hold.
impl Oracle {
    /// After each input.
    pub(super) fn check(&mut self) {
        assert!(self.has_room(0, 0), "the limits hold");
        let mut line = Vec::new();
        for (n, call) in self.calls.iter().enumerate().filter(|(_, call)| call.doing != Doing::Gone) {
            let mut ahead = (0..n).filter(|&earlier| self.holds_up(earlier, n)).peekable();
            let turn = self.turns[call.turn];
            let is_held = turn.streaming && !call.cells.is_read_only();
            assert!(!turn.cancelled || matches!(call.doing, Doing::Busy | Doing::Lingering), "#{n} is cancelled");
            if call.doing != Doing::Waiting {
                assert_eq!(ahead.next(), None, "#{n} overlaps or overtakes a call that it conflicts with");
                assert!(!is_held && !self.is_doomed(n), "#{n} must not have started");
            } else if ahead.peek().is_some() {
                let is_stuck = |earlier: usize| self.calls[earlier].doing == Doing::Lingering && self.dooms(earlier, n);
                assert!(self.rules.sequential || !ahead.any(is_stuck), "#{n} waits for a thread only to be skipped");
            } else {
                assert!(!self.is_doomed(n), "#{n} is free, and must have been skipped");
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

    /// Once all is over: runs the calls one by one, and compares what each saw, and what was skipped.
    pub(super) fn check_serial_run(&self) {
        let mut world = World::default();
        for (n, call) in self.calls.iter().enumerate() {
            assert!(call.doing == Doing::Gone && !call.has_update, "#{n} is left over");
            if !matches!(call.fate, Some(Fate::Cancelled | Fate::Invalid)) {
                assert_eq!(call.fate == Some(Fate::Skipped), self.is_doomed(n), "#{n} is skipped as in a serial run");
            }
            for seen in call.saw.iter().flatten() {
                let mut used = (0..8).filter(|cell| (call.cells.reads | call.cells.writes) >> cell & 1 == 1);
                assert!(used.all(|cell| seen[cell] == world[cell]), "#{n} sees what it would in a serial run");
            }
            if call.saw.is_some() {
                write(&mut world, call.cells, n);
            }
        }
        assert_eq!(self.world, world, "the world ends as after a serial run");
    }

    fn holds_up(&self, earlier: usize, later: usize) -> bool {
        let (earlier, later) = (&self.calls[earlier], &self.calls[later]);
        earlier.doing != Doing::Gone && (self.rules.sequential || earlier.cells.conflicts(later.cells))
    }

    fn is_fault(&self, call: usize) -> bool {
        let writes = !self.calls[call].cells.is_read_only();
        match self.calls[call].fate {
            None | Some(Fate::Ok | Fate::Cancelled) => false,
            Some(Fate::Failed | Fate::Denied | Fate::Invalid) => self.rules.skip_after_failure,
            Some(Fate::CutShort) => self.rules.skip_after_failure || writes,
            Some(Fate::Skipped) => writes,
        }
    }

    fn dooms(&self, earlier: usize, later: usize) -> bool {
        let (a, b) = (&self.calls[earlier], &self.calls[later]);
        a.turn == b.turn && self.is_fault(earlier) && a.cells.conflicts(b.cells)
    }

    fn is_doomed(&self, call: usize) -> bool {
        (0..call).any(|earlier| self.dooms(earlier, call))
    }

    /// Whether the limits would hold with `more` calls in `groups`.
    fn has_room(&self, more: usize, groups: u8) -> bool {
        let placed =
            || self.calls.iter().filter(|call| !call.asks && !matches!(call.doing, Doing::Waiting | Doing::Gone));
        let within = |group: u8| {
            let more = if groups & group == 0 { 0 } else { more };
            placed().filter(|call| call.cells.groups & group != 0).count() + more <= self.rules.group_limit
        };
        placed().count() + more <= self.rules.limit && within(1) && within(2)
    }

    /// Hashes all that can bear on what happens next. A call that is gone does so only by a fault or an update.
    pub(super) fn fingerprint(&self, state: &mut impl Hasher) {
        self.calls.len().hash(state);
        self.turns.iter().for_each(|turn| (!turn.gone).then_some(turn).hash(state));
        for (n, call) in self.calls.iter().enumerate() {
            let turn = self.turns[call.turn];
            let is_fault = !turn.gone && !turn.cancelled && self.is_fault(n);
            if call.doing != Doing::Gone || is_fault {
                (call.turn, call.cells, call.asks, call.doing, is_fault).hash(state);
                self.line.iter().position(|&other| other == n).hash(state);
            }
            call.has_update.then_some((call.turn, call.doing)).inspect(|update| update.hash(state));
        }
    }
}

fn write(world: &mut World, cells: Cells, call: usize) {
    (0..8).filter(|cell| cells.writes >> cell & 1 == 1).for_each(|cell| world[cell] = call as u16 + 1);
}
