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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::call::Mark;
    use crate::order::{Access, Claim, Recorded};

    fn request(author: u64, key: u64, seen: Option<u64>) -> Request {
        let access = Access::from(Claim::write("db").key(key));
        let seen = Vec::from_iter(seen.map(|number| Mark { domain: 1, number, claims: Recorded::new(&access) }));
        Request { access, author, inherited: Vec::new(), seen }
    }

    fn is_stale(writes: &Writes, key: u64, seen: u64) -> bool {
        writes.stale(&request(0, key, Some(seen)), 1).is_some()
    }

    #[test]
    fn a_write_is_news_to_those_who_looked_before_it_and_to_no_others() {
        let mut writes = Writes::new(1);
        writes.record(&request(1, 7, None), 5);
        assert_eq!([4, 5, 6].map(|seen| is_stale(&writes, 7, seen)), [true, false, false]);
    }

    #[test]
    fn the_oldest_writes_are_forgotten_together_and_what_was_seen_before_them_is_stale() {
        let (mut writes, mut number) = (Writes::new(1), 1);
        while writes.forgotten == 1 {
            number += 1;
            writes.record(&request(1, number, None), number);
        }
        // Each write has a slot of its own, and all share two.
        assert_eq!((number - 1 + 2, writes.slots.len()), (112_501, REMEMBERED));
        let (forgotten, unwritten) = (writes.forgotten, 0);
        assert_eq!([forgotten - 1, forgotten].map(|seen| is_stale(&writes, unwritten, seen)), [true, false]);
        assert!([forgotten + 1, number].into_iter().all(|key| is_stale(&writes, key, forgotten)));
    }
}
