//! What a session's model has seen of the resources of its domain, and which writes were its own.

use std::collections::{BTreeMap, HashMap};

use super::share::Grant;
use crate::call::{Basis, Mark, Status};
use crate::order::{Access, Claim, Nodes, Recorded};

/// How many sightings of one resource are kept, for turns that opened before the latest.
const SIGHTINGS: usize = 4;

/// How many of the model's writes are known by their numbers.
const OWN: usize = 256;

/// Whatever it forgets makes a write stale sooner.
pub(super) struct Seen {
    nodes: Nodes<Node>,
    /// The greatest number in `nodes`.
    latest: u64,
    /// The latest writes, each with whether an earlier session has made it.
    own: BTreeMap<u64, bool>,
}

/// Each list is oldest first, and keeps its first for good, so that a resource never seems unseen.
#[derive(Default)]
struct Node {
    calls: Vec<Sighting>,
    reads: Vec<Sighting>,
}

#[derive(Clone, Copy)]
struct Sighting {
    /// How many turns the session had opened when the outcome was handed over.
    turns: u64,
    grant: Grant,
}

impl Seen {
    pub(super) fn new() -> Self {
        Self { nodes: Nodes::new(), latest: 0, own: BTreeMap::new() }
    }

    /// Notes an outcome that is handed over now, when the session has opened so many `turns`. It may have been before.
    pub(super) fn note(&mut self, status: Status, Mark { domain, number, claims }: &Mark, turns: u64) {
        let (access, new) = (claims.access(&[]), Sighting { turns, grant: Grant { domain: *domain, number: *number } });
        if !access.is_read_only() {
            self.own(*number, true);
        }
        for claim in access.claims().iter().filter(|_| status == Status::Ok) {
            let Node { calls, reads } = self.nodes.entry(claim);
            for list in [calls].into_iter().chain((!claim.is_write()).then_some(reads)) {
                if list.last().is_none_or(|last| last.grant.domain != *domain || last.grant.number < *number) {
                    if list.len() == SIGHTINGS {
                        list.remove(1);
                    }
                    list.push(new);
                }
            }
            self.latest = self.latest.max(*number);
        }
    }

    /// Notes a write of the model's. One that this session makes is noted before anybody can hand it over.
    pub(super) fn own(&mut self, number: u64, is_inherited: bool) {
        self.own.entry(number).or_insert(is_inherited);
        if self.own.len() > OWN {
            self.own.pop_first();
        }
    }

    pub(super) fn inherited(&self) -> Vec<u64> {
        self.own.iter().filter(|(_, is_inherited)| **is_inherited).map(|(number, _)| *number).collect()
    }

    /// The basis of a call in the turn with this `serial`. One that goes on after a pause has had one `before`.
    pub(super) fn basis(&self, access: &Access, serial: u64, before: Option<&Basis>) -> Basis {
        let horizon = before.map_or(self.latest, |before| before.horizon);
        let known =
            HashMap::<_, _>::from_iter(before.iter().flat_map(|before| &before.seen).map(|mark| (&mark.claims, mark)));
        let mark = |claim: &Claim| {
            let claims = Recorded::new(&claim.clone().into());
            let found = known.get(&claims).map(|mark| Grant { domain: mark.domain, number: mark.number });
            let Grant { domain, number } = found.or_else(|| self.find(claim, serial, horizon))?;
            Some(Mark { domain, number, claims })
        };
        let seen = Vec::from_iter(access.claims().iter().filter(|claim| claim.is_write()).filter_map(mark));
        let since = seen.iter().map(|mark| mark.number).min().unwrap_or(u64::MAX);
        Basis { own: self.own.range(since..).map(|(number, _)| *number).collect(), seen, horizon }
    }

    /// The latest call on that very resource, or failing that, the latest read that covers it.
    fn find(&self, claim: &Claim, serial: u64, horizon: u64) -> Option<Grant> {
        let latest =
            |list: &[Sighting]| list.iter().rfind(|one| one.turns < serial && one.grant.number <= horizon).copied();
        let covering =
            || self.nodes.covering(claim).filter_map(|node| latest(&node.reads)).max_by_key(|one| one.grant.number);
        Some(self.nodes.get(claim).and_then(|node| latest(&node.calls)).or_else(covering)?.grant)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Notes a read, in a domain and under a number, when so many turns had opened.
    fn note(seen: &mut Seen, (domain, number): (u64, u64), turns: u64) {
        seen.note(Status::Ok, &Mark { domain, number, claims: Recorded::new(&Claim::read("db").into()) }, turns);
    }

    fn basis(seen: &Seen, serial: u64) -> Option<(u64, u64)> {
        seen.basis(&Claim::write("db").into(), serial, None).seen.first().map(|mark| (mark.domain, mark.number))
    }

    #[test]
    fn a_turn_knows_what_was_handed_over_before_it_opened_however_often_that_is_recalled() {
        let mut seen = Seen::new();
        note(&mut seen, (1, 3), 1);
        note(&mut seen, (1, 5), 2);
        [3, 5].repeat(SIGHTINGS).into_iter().for_each(|number| note(&mut seen, (1, number), 3));
        assert_eq!([1, 2, 3, 4].map(|serial| basis(&seen, serial)), [None, Some((1, 3)), Some((1, 5)), Some((1, 5))]);
        note(&mut seen, (2, 4), 4);
        assert_eq!(basis(&seen, 5), Some((2, 4)));
    }

    #[test]
    fn the_latest_writes_are_known_as_the_models_own() {
        let mut seen = Seen::new();
        (0..=OWN as u64).for_each(|number| seen.own(number, true));
        assert_eq!(seen.inherited(), Vec::from_iter(1..=OWN as u64));
    }
}
