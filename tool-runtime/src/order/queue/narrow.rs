//! Exchanges the locks of a call that is free for those of smaller claims, at its place in call order.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::successors;

use super::{Lock, Node, Order, Ticket, Tickets};
use crate::order::access::Access;
use crate::order::arena::Key;
use crate::order::mode::{Mode, for_each_lock};
use crate::order::tree::ROOT;

impl<T> Order<T> {
    /// Has a free call keep just `access`, which its claims cover. Returns the calls that this frees, in call order.
    pub(crate) fn narrow(&mut self, ticket: Ticket, access: &Access) -> Tickets {
        let place = |lock: Key| ((self.locks[lock].node, self.locks[lock].mode as u8), lock);
        let mut old = BTreeMap::from_iter(self.locks_of(ticket).map(place));
        let (mut kept, mut latest, mut node) = (BTreeSet::new(), None, ROOT);
        // The new locks come before the old ones go, so that no call is free in between.
        for_each_lock(access, |path, mode| {
            node = path.last().map_or(ROOT, |segment| self.nodes.make_child(node, segment));
            if kept.insert((node, mode as u8)) {
                let lock = old.remove(&(node, mode as u8)).unwrap_or_else(|| self.cut_in(ticket, node, mode));
                self.locks[lock].sibling = latest.replace(lock);
            }
        });
        self.calls[ticket.slot].locks = latest;
        let mut freed = Tickets::new();
        old.into_values().for_each(|lock| _ = self.unlock(lock, &mut freed));
        freed.sort_unstable();
        freed
    }

    /// Gives a free call a lock ahead of all later calls. Those that it excludes wait for the call
    /// already, on a node further up, and now do so here too.
    fn cut_in(&mut self, owner: Ticket, node: Key, mode: Mode) -> Key {
        for other in self.nodes[node].used.and(mode.excludes()).iter() {
            for lock in Vec::from_iter(self.granted(node, other).take_while(|&lock| self.locks[lock].owner > owner)) {
                self.nodes[node].queues[other as usize].waiting = Some(lock);
                self.calls[self.locks[lock].owner.slot].waits += 1;
            }
        }
        let previous = self.granted(node, mode).find(|&lock| self.locks[lock].owner < owner);
        let Node { queues, used } = &mut self.nodes[node];
        let queue = &mut queues[mode as usize];
        let next = previous.map_or(queue.first, |previous| self.locks[previous].next);
        let lock = self.locks.insert(Lock { owner, node, mode, previous, next, sibling: None });
        used.insert(mode);
        *previous.map_or(&mut queue.first, |previous| &mut self.locks[previous].next) = Some(lock);
        *next.map_or(&mut queue.last, |next| &mut self.locks[next].previous) = Some(lock);
        lock
    }

    /// The granted locks of one queue, latest first.
    fn granted(&self, node: Key, mode: Mode) -> impl Iterator<Item = Key> {
        let queue = &self.nodes[node].queues[mode as usize];
        let latest = queue.waiting.map_or(queue.last, |waiting| self.locks[waiting].previous);
        successors(latest, |&lock| self.locks[lock].previous)
    }
}
