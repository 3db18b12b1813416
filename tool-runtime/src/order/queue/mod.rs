//! The queues of locks on each node, and the calls that they hold back.

mod narrow;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::iter::successors;
use std::ops::{Index, IndexMut};

use smallvec::SmallVec;

use super::access::Access;
use super::arena::{Arena, Key};
use super::mode::{Mode, Modes, for_each_lock};
use super::segment::Resource;
use super::tree::{ROOT, Tree};

/// A call in an [`Order`]. Tickets compare in call order, and are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket {
    number: u64,
    slot: Key,
}

impl Ticket {
    #[inline]
    pub(crate) fn number(self) -> u64 {
        self.number
    }
}

/// A list of calls, which is mostly short.
pub(crate) type Tickets = SmallVec<[Ticket; 2]>;

/// The calls that have not ended, each with a `T`.
#[cfg_attr(test, derive(Clone))]
pub(crate) struct Order<T> {
    calls: Arena<Entry<T>>,
    locks: Arena<Lock>,
    /// Apart from the root, a node exists only while it has a lock.
    nodes: Tree<Node>,
}

#[cfg_attr(test, derive(Clone))]
struct Entry<T> {
    value: T,
    number: u64,
    /// The number of its locks that are not granted. The call is free at zero.
    waits: u32,
    /// Its latest lock; the others follow through [`Lock::sibling`].
    locks: Option<Key>,
}

/// A call has at most one lock for each node and mode.
#[derive(Clone, Copy)]
struct Lock {
    owner: Ticket,
    node: Key,
    mode: Mode,
    previous: Option<Key>,
    next: Option<Key>,
    sibling: Option<Key>,
}

#[derive(Clone, Default)]
struct Node {
    queues: [Queue; Mode::ALL.len()],
    /// The modes whose queues are not empty.
    used: Modes,
}

/// The locks of one mode on one node, as a linked list in call order.
#[derive(Clone, Copy, Default)]
struct Queue {
    first: Option<Key>,
    last: Option<Key>,
    /// The earliest lock that is not granted. Whatever excludes it also excludes those after
    /// it, so the granted locks are exactly those before it.
    waiting: Option<Key>,
}

impl<T> Order<T> {
    /// The room for locks that an empty order keeps: enough for one call with a key.
    const SPARE: usize = 3;

    pub(crate) fn new() -> Self {
        Self {
            calls: Arena::with_capacity(1),
            locks: Arena::with_capacity(Self::SPARE),
            nodes: Tree::with_capacity(Self::SPARE),
        }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    /// Returns `None` once the call has been removed.
    #[inline]
    pub(crate) fn get(&self, ticket: Ticket) -> Option<&T> {
        self.calls.get(ticket.slot).filter(|entry| entry.number == ticket.number).map(|entry| &entry.value)
    }

    /// In no particular order.
    pub(crate) fn values(&self) -> impl Iterator<Item = &T> {
        self.calls.values().map(|entry| &entry.value)
    }

    /// The ticket that the next call gets, if it has this number.
    #[inline]
    pub(crate) fn next_ticket(&self, number: u64) -> Ticket {
        Ticket { number, slot: self.calls.vacant_key() }
    }

    /// Adds a call after all others, whose numbers are less, and says whether it is free to start.
    #[inline(always)]
    pub(crate) fn push(&mut self, number: u64, value: T, access: impl FnOnce(&T) -> &Access) -> (Ticket, bool) {
        let owner = self.next_ticket(number);
        let (mut waits, mut latest, mut node) = (0, None, ROOT);
        for_each_lock(access(&value), |path, mode| {
            node = path.last().map_or(ROOT, |segment| self.nodes.make_child(node, segment));
            let previous = self.nodes[node].queues[mode as usize].last;
            if previous.is_some_and(|lock| self.locks[lock].owner == owner) {
                return;
            }
            let excluded = self.is_excluded(node, mode, owner);
            latest = Some(self.locks.insert(Lock { owner, node, mode, previous, next: None, sibling: latest }));
            let Node { queues, used } = &mut self.nodes[node];
            let queue = &mut queues[mode as usize];
            used.insert(mode);
            match previous {
                Some(previous) => self.locks[previous].next = latest,
                None => queue.first = latest,
            }
            queue.last = latest;
            if excluded {
                queue.waiting = queue.waiting.or(latest);
                waits += 1;
            }
        });
        self.calls.insert(Entry { value, number, waits, locks: latest });
        (owner, waits == 0)
    }

    /// Removes a call, free or not, and appends the calls that this frees, in call order.
    #[inline(always)]
    pub(crate) fn remove(&mut self, ticket: Ticket, freed: &mut Tickets) -> T {
        let entry = self.calls.remove(ticket.slot);
        debug_assert_eq!(entry.number, ticket.number);
        let already = freed.len();
        let mut next = entry.locks;
        while let Some(key) = next {
            next = self.unlock(key, freed).sibling;
        }
        if freed.len() > already + 1 {
            freed[already..].sort_unstable();
        }
        // Nodes never outnumber the locks, so these two show whether anything has grown.
        if self.calls.is_empty() && (self.calls.capacity() > 1 || self.locks.capacity() > Self::SPARE) {
            *self = Self::new();
        }
        entry.value
    }

    /// The latest `limit` calls that a new call would wait for, in call order, each with the
    /// widest resource on which the two meet.
    pub(crate) fn blockers<'a>(&self, access: &'a Access, limit: usize) -> Vec<(Ticket, Resource<'a>)> {
        let found = self.conflicting(access, |seen, _| seen < limit);
        let surplus = found.len().saturating_sub(limit);
        found.into_iter().skip(surplus).collect()
    }

    /// Whether any call that conflicts with `access` is `wanted`. It looks no further than the latest such.
    pub(crate) fn meets(&self, access: &Access, wanted: impl Fn(&T) -> bool) -> bool {
        let found = Cell::new(false);
        self.conflicting(access, |_, owner| {
            found.set(found.get() || wanted(&self[owner]));
            !found.get()
        });
        found.get()
    }

    /// The calls after `ticket` that conflict with `access`, in call order.
    pub(crate) fn later(&self, ticket: Ticket, access: &Access) -> Vec<Ticket> {
        self.conflicting(access, |_, owner| owner > ticket).into_keys().collect()
    }

    /// Follows each queue from its end for as long as `goes_on` accepts its calls, given how many it has seen there.
    fn conflicting<'a>(
        &self,
        access: &'a Access,
        goes_on: impl Fn(usize, Ticket) -> bool,
    ) -> BTreeMap<Ticket, Resource<'a>> {
        let (mut found, mut node) = (BTreeMap::new(), None);
        for_each_lock(access, |path, mode| {
            node = path.last().map_or(Some(ROOT), |segment| self.nodes.child(node?, segment));
            for queue in node.into_iter().flat_map(|node| self.excluding(node, mode)) {
                let owners =
                    successors(queue.last, |&lock| self.locks[lock].previous).map(|lock| self.locks[lock].owner);
                for (_, owner) in owners.enumerate().take_while(|&(seen, owner)| goes_on(seen, owner)) {
                    found.entry(owner).or_insert(Resource(path));
                }
            }
        });
        found
    }

    /// The calls that wait for a free call, in call order. Each queue is followed for as long as
    /// `goes_on` accepts its calls.
    pub(crate) fn behind(&self, ticket: Ticket, goes_on: impl Fn(Ticket, &T) -> bool) -> Vec<Ticket> {
        let queues =
            self.locks_of(ticket).flat_map(|lock| self.excluding(self.locks[lock].node, self.locks[lock].mode));
        let mut found = Vec::from_iter(queues.flat_map(|queue| {
            let owners = successors(queue.first, |&lock| self.locks[lock].next).map(|lock| self.locks[lock].owner);
            owners.filter(|&owner| owner != ticket).take_while(|&owner| goes_on(owner, &self[owner]))
        }));
        found.sort_unstable();
        found.dedup();
        found
    }

    fn locks_of(&self, ticket: Ticket) -> impl Iterator<Item = Key> {
        successors(self.calls[ticket.slot].locks, |&lock| self.locks[lock].sibling)
    }

    /// The queues of `node` that have locks which exclude `mode`.
    #[inline]
    fn excluding(&self, node: Key, mode: Mode) -> impl Iterator<Item = &Queue> {
        let Node { queues, used } = &self.nodes[node];
        used.and(mode.excludes()).iter().map(|other| &queues[other as usize])
    }

    /// Whether a call earlier than `owner` has a lock on `node` that excludes `mode`.
    #[inline]
    fn is_excluded(&self, node: Key, mode: Mode, owner: Ticket) -> bool {
        self.excluding(node, mode).filter_map(|queue| queue.first).any(|lock| self.locks[lock].owner < owner)
    }

    /// Takes a lock away, and grants those that it alone excluded.
    #[inline(always)]
    fn unlock(&mut self, key: Key, freed: &mut Tickets) -> Lock {
        let lock = self.unlink(key);
        if !self.nodes[lock.node].used.is_empty() {
            self.grant(lock.node, freed);
        } else if lock.node != ROOT {
            self.nodes.remove(lock.node);
        }
        lock
    }

    #[inline]
    fn unlink(&mut self, key: Key) -> Lock {
        let lock = self.locks.remove(key);
        let Node { queues, used } = &mut self.nodes[lock.node];
        let queue = &mut queues[lock.mode as usize];
        match lock.previous {
            Some(previous) => self.locks[previous].next = lock.next,
            None => queue.first = lock.next,
        }
        match lock.next {
            Some(next) => self.locks[next].previous = lock.previous,
            None => queue.last = lock.previous,
        }
        if queue.waiting == Some(key) {
            queue.waiting = lock.next;
        }
        if queue.first.is_none() {
            used.remove(lock.mode);
        }
        lock
    }

    /// Grants the locks on `node` that nothing excludes any more.
    fn grant(&mut self, node: Key, freed: &mut Tickets) {
        for mode in self.nodes[node].used.iter() {
            while let Some(lock) = self.nodes[node].queues[mode as usize].waiting {
                let Lock { owner, next, .. } = self.locks[lock];
                if self.is_excluded(node, mode, owner) {
                    break;
                }
                self.nodes[node].queues[mode as usize].waiting = next;
                // The owner is gone if this is another lock of the call that is being removed.
                if let Some(entry) = self.calls.get_mut(owner.slot) {
                    entry.waits -= 1;
                    if entry.waits == 0 {
                        freed.push(owner);
                    }
                }
            }
        }
    }
}

/// For a call that is known to be in the order.
impl<T> Index<Ticket> for Order<T> {
    type Output = T;

    #[inline]
    fn index(&self, ticket: Ticket) -> &T {
        debug_assert_eq!(self.calls[ticket.slot].number, ticket.number);
        &self.calls[ticket.slot].value
    }
}

impl<T> IndexMut<Ticket> for Order<T> {
    #[inline]
    fn index_mut(&mut self, ticket: Ticket) -> &mut T {
        debug_assert_eq!(self.calls[ticket.slot].number, ticket.number);
        &mut self.calls[ticket.slot].value
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::order::Claim;

    fn push(order: &mut Order<Access>, number: u64, access: impl Into<Access>) -> Ticket {
        order.push(number, access.into(), |access| access).0
    }

    #[test]
    fn a_node_goes_with_its_last_lock_though_other_calls_stay() {
        let (mut order, claim) = (Order::new(), Claim::write("db").key(1));
        let [_, ticket] = [push(&mut order, 0, Claim::write("fs")), push(&mut order, 1, claim.clone())];
        assert!(order.nodes.child(ROOT, &claim.node[0]).is_some());
        drop(order.remove(ticket, &mut Tickets::new()));
        assert!(order.nodes.child(ROOT, &claim.node[0]).is_none());
    }

    #[test]
    fn an_order_that_has_become_empty_keeps_no_more_room_than_a_new_one() {
        for calls in [vec![Access::exclusive(); 2], vec![Claim::write("fs").path("a/b/c").into()]] {
            let mut order = Order::new();
            for ticket in Vec::from_iter((0..).zip(calls).map(|(number, access)| push(&mut order, number, access))) {
                drop(order.remove(ticket, &mut Tickets::new()));
            }
            assert_eq!((order.calls.capacity(), order.locks.capacity()), (1, Order::<Access>::SPARE));
        }
    }
}
