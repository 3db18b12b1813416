//! A domain in memory, on the same order as a session.

mod writes;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use super::new_id;
use crate::contain::lock;
use crate::order::{Access, Order, Ticket, Tickets};
use crate::session::{Arbiter, CallHandle, Grant, News, Request, Seat, Verdict};
use writes::Writes;

pub(super) struct Local {
    groups: BTreeSet<String>,
    queue: Arc<Mutex<Queue>>,
}

/// Its lock is taken under a session's, and no handle of a call is dropped under it.
struct Queue {
    id: u64,
    /// A request's `access` is what its call holds now.
    order: Order<(CallHandle, Request)>,
    /// The number of the call that has asked last.
    latest: u64,
    writes: Writes,
}

struct LocalSeat {
    queue: Arc<Mutex<Queue>>,
    ticket: Ticket,
}

impl Local {
    pub(super) fn new(groups: BTreeSet<String>) -> Self {
        // Beginning from the time, fencing numbers go on rising after a restart.
        let latest = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64 + 1;
        let queue = Queue { id: new_id(), order: Order::new(), latest, writes: Writes::new(latest) };
        Self { groups, queue: Arc::new(Mutex::new(queue)) }
    }
}

impl Queue {
    /// For a call that has become free.
    fn verdict(&self, ticket: Ticket) -> Verdict {
        let stale = self.writes.stale(&self.order[ticket].1, self.id);
        stale.map_or(Verdict::Granted(Grant { domain: self.id, number: ticket.number() }), Verdict::Stale)
    }

    fn waits_for_another(&self, ticket: Ticket) -> bool {
        let Request { access, author, .. } = &self.order[ticket].1;
        self.order.meets(access, |(_, other)| other.author != *author)
    }
}

impl Arbiter for Local {
    fn groups(&self) -> &BTreeSet<String> {
        &self.groups
    }

    fn ask(&self, call: CallHandle, request: Request) -> (Arc<dyn Seat>, Option<Verdict>) {
        let queue = &mut *lock(&self.queue);
        queue.latest += 1;
        let (ticket, is_free) = queue.order.push(queue.latest, (call, request), |(_, request)| &request.access);
        let verdict = match is_free {
            true => Some(queue.verdict(ticket)),
            false => queue.waits_for_another(ticket).then_some(Verdict::Contended),
        };
        (Arc::new(LocalSeat { queue: self.queue.clone(), ticket }), verdict)
    }
}

impl Seat for LocalSeat {
    fn release(&self, kept: Option<Access>, has_run: bool) -> Vec<News> {
        // Declared before the guard, so that it is dropped after it.
        let (_left, mut freed);
        let queue = &mut *lock(&self.queue);
        let Some((_, request)) = queue.order.get(self.ticket) else { return Vec::new() };
        if has_run {
            queue.writes.record(request, self.ticket.number());
        }
        match kept {
            Some(kept) => {
                freed = queue.order.narrow(self.ticket, &kept);
                queue.order[self.ticket].1.access = kept;
            }
            None => {
                freed = Tickets::new();
                _left = queue.order.remove(self.ticket, &mut freed);
            }
        }
        freed.into_iter().map(|next| (queue.order[next].0.clone(), queue.verdict(next))).collect()
    }

    fn is_lost(&self) -> bool {
        false
    }
}
