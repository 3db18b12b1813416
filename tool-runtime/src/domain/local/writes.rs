//! The latest writes of a domain, within a bound on their memory.
//!
//! A write is recorded when its call gives the claim up. Nobody whom it concerns can be checked before that.

use foldhash::HashMap;

use crate::domain::{REMEMBERED, watched};
use crate::order::Slot;
use crate::session::Request;

pub(super) struct Writes {
    /// By the ids of slots.
    slots: HashMap<u64, Written>,
    /// No write that is missing from `slots` had a greater number. It is never 0.
    forgotten: u64,
}

struct Written {
    latest: u64,
    /// Who has made that one.
    author: u64,
    /// No write that was not the own of that author's conversation had a greater number.
    other: u64,
}

impl Written {
    fn is_own(&self, request: &Request) -> bool {
        self.author == request.author || request.inherited.contains(&self.latest)
    }
}

impl Writes {
    pub(super) fn new(forgotten: u64) -> Self {
        Self { slots: HashMap::default(), forgotten }
    }

    /// Writes that do not conflict share the slots above them, and come in any order.
    pub(super) fn record(&mut self, request: &Request, number: u64) {
        for slot in Slot::all(&request.access).filter(Slot::is_write) {
            let new = Written { latest: number, author: request.author, other: self.forgotten };
            let written = self.slots.entry(slot.id()).or_insert(new);
            if !written.is_own(request) {
                written.other = written.other.max(written.latest.min(number));
            }
            if number > written.latest {
                (written.latest, written.author) = (number, request.author);
            }
        }
        if self.slots.len() > REMEMBERED + REMEMBERED / 8 {
            let mut numbers = Vec::from_iter(self.slots.values().map(|written| written.latest));
            let surplus = numbers.len() - REMEMBERED;
            self.forgotten = self.forgotten.max(*numbers.select_nth_unstable(surplus - 1).1);
            self.slots.retain(|_, written| written.latest > self.forgotten);
        }
    }

    /// The position of the first of the request's marks that is stale, in the domain with this `id`.
    pub(super) fn stale(&self, request: &Request, id: u64) -> Option<usize> {
        request.seen.iter().position(|mark| {
            let (slots, since) = watched(mark, id);
            let mut written = slots.filter_map(|slot| self.slots.get(&slot));
            since < self.forgotten
                || written.any(|one| since < if one.is_own(request) { one.other } else { one.latest })
        })
    }
}
