//! The queues of locks on each node, and the calls that they hold back.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::access::{Access, Claim, Segment};
use super::arena::{Arena, Key};
use super::mode::{Mode, locks};

/// The node of everything, which is never removed.
const ROOT: Key = Key::FIRST;

/// A call's place in an [`Order`]. Tickets compare in call order, and are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket {
    sequence: u64,
    slot: Key,
}

/// The calls that have not ended, each with a `T`.
pub(crate) struct Order<T> {
    calls: Arena<Entry<T>>,
    locks: Arena<Lock>,
    /// Apart from the root, a node exists only while it has a lock.
    nodes: Arena<Node>,
    children: HashMap<(Key, Segment), Key>,
    next_sequence: u64,
}

struct Entry<T> {
    value: T,
    sequence: u64,
    /// The number of its locks that are not granted. The call is free at zero.
    waits: usize,
    /// Its latest lock; the others follow through [`Lock::sibling`].
    locks: Option<Key>,
}

struct Lock {
    owner: Ticket,
    node: Key,
    mode: Mode,
    previous: Option<Key>,
    next: Option<Key>,
    sibling: Option<Key>,
}

#[derive(Default)]
struct Node {
    /// Its key in [`Order::children`].
    name: Option<(Key, Segment)>,
    queues: [Queue; 4],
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
    /// The room for calls and locks that an order keeps when it is empty.
    const SPARE: usize = 2;

    pub(crate) fn new() -> Self {
        let mut nodes = Arena::with_capacity(Self::SPARE);
        nodes.insert(Node::default());
        Self {
            calls: Arena::with_capacity(Self::SPARE),
            locks: Arena::with_capacity(Self::SPARE),
            nodes,
            children: HashMap::default(),
            next_sequence: 0,
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    /// Returns `None` once the call has been removed.
    pub(crate) fn get_mut(&mut self, ticket: Ticket) -> Option<&mut T> {
        let entry = self.calls.get_mut(ticket.slot)?;
        (entry.sequence == ticket.sequence).then_some(&mut entry.value)
    }

    /// Adds a call after all others, and says whether it is free to start.
    pub(crate) fn push(&mut self, access: &Access, value: T) -> (Ticket, bool) {
        let owner = Ticket { sequence: self.next_sequence, slot: self.calls.vacant_key() };
        self.next_sequence += 1;
        let mut entry = Entry { value, sequence: owner.sequence, waits: 0, locks: None };
        let mut node = ROOT;
        for (path, mode) in locks(access) {
            node = path.last().map_or(ROOT, |segment| self.child(node, segment));
            let previous = self.nodes[node].queues[mode as usize].last;
            if previous.is_some_and(|lock| self.locks[lock].owner == owner) {
                continue;
            }
            let excluded = self.is_excluded(node, mode, owner);
            let sibling = entry.locks;
            let lock = Some(self.locks.insert(Lock { owner, node, mode, previous, next: None, sibling }));
            entry.locks = lock;
            let queue = &mut self.nodes[node].queues[mode as usize];
            match previous {
                Some(previous) => self.locks[previous].next = lock,
                None => queue.first = lock,
            }
            queue.last = lock;
            if excluded {
                queue.waiting = queue.waiting.or(lock);
                entry.waits += 1;
            }
        }
        let free = entry.waits == 0;
        self.calls.insert(entry);
        (owner, free)
    }

    /// Removes a call, free or not, and appends the calls that this frees, in call order.
    pub(crate) fn remove(&mut self, ticket: Ticket, freed: &mut Vec<Ticket>) -> T {
        let entry = self.calls.remove(ticket.slot);
        debug_assert_eq!(entry.sequence, ticket.sequence);
        let already = freed.len();
        let mut next = entry.locks;
        while let Some(key) = next {
            let lock = self.unlink(key);
            next = lock.sibling;
            if self.nodes[lock.node].queues.iter().any(|queue| queue.first.is_some()) {
                self.grant(lock.node, freed);
            } else if let Some(name) = self.nodes[lock.node].name.take() {
                self.children.remove(&name);
                self.nodes.remove(lock.node);
            }
        }
        freed[already..].sort_unstable();
        if self.calls.is_empty() && self.locks.capacity().max(self.children.capacity()) > 3 {
            *self = Self { next_sequence: self.next_sequence, ..Self::new() };
        }
        entry.value
    }

    /// The latest `limit` calls that a new call would wait for, in call order, each with the
    /// widest resource on which the two meet.
    pub(crate) fn blockers(&self, access: &Access, limit: usize) -> Vec<(&T, String)> {
        let mut found = BTreeMap::new();
        let mut node = Some(ROOT);
        for (path, mode) in locks(access) {
            node = path.last().map_or(Some(ROOT), |segment| self.children.get(&(node?, segment.clone())).copied());
            let Some(node) = node else { continue };
            for &other in mode.excludes() {
                let last = self.nodes[node].queues[other as usize].last;
                for lock in std::iter::successors(last, |&lock| self.locks[lock].previous).take(limit) {
                    found.entry(self.locks[lock].owner).or_insert(path);
                }
            }
        }
        let surplus = found.len().saturating_sub(limit);
        let describe = |(ticket, path): (Ticket, &[Segment])| {
            (&self.calls[ticket.slot].value, Claim::on(false, path.to_vec()).resource())
        };
        found.into_iter().skip(surplus).map(describe).collect()
    }

    fn child(&mut self, parent: Key, segment: &Segment) -> Key {
        *self
            .children
            .entry((parent, segment.clone()))
            .or_insert_with_key(|name| self.nodes.insert(Node { name: Some(name.clone()), ..Node::default() }))
    }

    /// Whether a call earlier than `owner` has a lock on `node` that excludes `mode`.
    fn is_excluded(&self, node: Key, mode: Mode, owner: Ticket) -> bool {
        let queues = &self.nodes[node].queues;
        let mut earliest = mode.excludes().iter().filter_map(|&other| queues[other as usize].first);
        earliest.any(|lock| self.locks[lock].owner < owner)
    }

    fn unlink(&mut self, key: Key) -> Lock {
        let lock = self.locks.remove(key);
        let queue = &mut self.nodes[lock.node].queues[lock.mode as usize];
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
        lock
    }

    /// Grants the locks on `node` that nothing excludes any more.
    fn grant(&mut self, node: Key, freed: &mut Vec<Ticket>) {
        for mode in Mode::ALL {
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
