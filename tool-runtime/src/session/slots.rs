//! The concurrency limits, between a call's claims becoming free and its start.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::builder::Config;
use crate::order::{Access, Ticket};

/// A free call, with a stamp that says when it became free.
type Waiting = (u64, Ticket);

pub(super) struct Slots {
    /// How many more calls may run.
    vacant: usize,
    groups: Vec<Group>,
    waiting: VecDeque<Waiting>,
    /// Calls on their way to the approver, which takes no slot.
    unapproved: VecDeque<Waiting>,
    next_stamp: u64,
    /// The number of the last call that left a full limit, and the stamp of that moment.
    vacated: Option<(u64, u64)>,
}

struct Group {
    name: Arc<str>,
    vacant: usize,
    /// Calls that found this group full, set aside so that they hold up no other group.
    parked: BTreeMap<u64, Ticket>,
}

impl Group {
    fn counts(&self, access: &Access) -> bool {
        access.claims().iter().any(|claim| claim.group() == Some(&self.name))
    }
}

#[derive(Clone, Copy)]
enum Queue {
    Unapproved,
    Waiting,
    Parked(usize),
}

impl Slots {
    pub(super) fn new(config: &Config) -> Self {
        let group =
            |(name, limit): &(Arc<str>, usize)| Group { name: name.clone(), vacant: *limit, parked: BTreeMap::new() };
        Self {
            vacant: config.max_concurrency,
            groups: config.group_limits.iter().map(group).collect(),
            waiting: VecDeque::with_capacity(1),
            unapproved: VecDeque::new(),
            next_stamp: 0,
            vacated: None,
        }
    }

    #[inline]
    pub(super) fn push(&mut self, ticket: Ticket, needs_approval: bool) {
        let queue = if needs_approval { &mut self.unapproved } else { &mut self.waiting };
        queue.push_back((self.next_stamp, ticket));
        self.next_stamp += 1;
    }

    /// The call that became free earliest, among those that a full limit is not known to stop.
    #[inline]
    fn earliest(&self) -> Option<(Waiting, Queue)> {
        let mut earliest = self.unapproved.front().map(|&waiting| (waiting, Queue::Unapproved));
        let mut offer = |candidate: Option<Waiting>, queue| {
            if let Some(candidate) = candidate.filter(|&candidate| earliest.is_none_or(|(other, _)| candidate < other))
            {
                earliest = Some((candidate, queue));
            }
        };
        if self.vacant > 0 {
            offer(self.waiting.front().copied(), Queue::Waiting);
            for (n, group) in self.groups.iter().enumerate().filter(|(_, group)| group.vacant > 0) {
                offer(group.parked.first_key_value().map(|(&stamp, &ticket)| (stamp, ticket)), Queue::Parked(n));
            }
        }
        earliest
    }

    pub(super) fn has_candidate(&self) -> bool {
        self.earliest().is_some()
    }

    /// Takes the next candidate, which may have left the order since it was pushed.
    #[inline]
    pub(super) fn pop(&mut self) -> Option<Waiting> {
        let (waiting, queue) = self.earliest()?;
        match queue {
            Queue::Unapproved => drop(self.unapproved.pop_front()),
            Queue::Waiting => drop(self.waiting.pop_front()),
            Queue::Parked(n) => drop(self.groups[n].parked.pop_first()),
        }
        Some(waiting)
    }

    /// Gives a candidate its slots, or else parks it with a group that is full.
    #[inline]
    pub(super) fn occupy(&mut self, (stamp, ticket): Waiting, access: &Access) -> bool {
        if let Some(full) = self.groups.iter_mut().find(|group| group.vacant == 0 && group.counts(access)) {
            full.parked.insert(stamp, ticket);
            return false;
        }
        self.groups.iter_mut().filter(|group| group.counts(access)).for_each(|group| group.vacant -= 1);
        self.vacant -= 1;
        true
    }

    /// The number of the call whose slot a candidate was waiting for.
    #[inline]
    pub(super) fn predecessor(&mut self, (stamp, _): Waiting) -> Option<u64> {
        self.vacated.take().filter(|&(_, moment)| stamp < moment).map(|(number, _)| number)
    }

    #[inline]
    pub(super) fn vacate(&mut self, number: u64, access: &Access) {
        let groups = self.groups.iter_mut().filter(|group| group.counts(access)).map(|group| &mut group.vacant);
        for vacant in groups.chain([&mut self.vacant]) {
            if *vacant == 0 {
                self.vacated = Some((number, self.next_stamp));
            }
            *vacant += 1;
        }
    }

    /// Forgets the calls that left while they waited, once no call is left at all.
    #[inline]
    pub(super) fn reset(&mut self) {
        self.waiting.clear();
        self.waiting.shrink_to(1);
        self.unapproved = VecDeque::new();
        self.groups.iter_mut().for_each(|group| group.parked.clear());
    }
}
