//! The places under the concurrency limits, and the calls that wait for one.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::order::{Access, Ticket};

/// How many calls may run at once: in all, and in each of some groups.
#[derive(Clone, Debug)]
pub(crate) struct Limits {
    pub(crate) total: usize,
    pub(crate) groups: Vec<(Arc<str>, usize)>,
}

#[cfg_attr(test, derive(Clone))]
pub(super) struct Places {
    /// What is left of the limits.
    pub(super) vacant: Limits,
    /// The waiting calls, by the limited groups that they claim and then by when they came. So a
    /// full group holds up no other, and nobody is looked at twice. No queue is empty.
    ///
    /// Between two inputs, none of these calls fits. A newcomer that fits overtakes nobody who could run.
    pub(super) waiting: BTreeMap<Groups, BTreeMap<u64, Ticket>>,
    arrivals: u64,
}

/// Positions in [`Limits::groups`].
pub(super) type Groups = Vec<usize>;

impl Places {
    pub(super) fn new(limits: Limits) -> Self {
        Self { vacant: limits, waiting: BTreeMap::new(), arrivals: 0 }
    }

    /// Gives a call its places, or else queues it and returns the number of its arrival.
    #[inline]
    pub(super) fn take(&mut self, ticket: Ticket, access: &Access) -> Result<(), u64> {
        if self.is_unlimited() {
            return Ok(());
        }
        let groups = self.groups(access);
        if self.fits(&groups) {
            self.occupy(&groups);
            return Ok(());
        }
        self.arrivals += 1;
        self.waiting.entry(groups).or_default().insert(self.arrivals, ticket);
        Err(self.arrivals)
    }

    /// Takes back the places of a call that has some in `groups`. Follow it with [`Self::next`] until that has no call.
    #[inline]
    pub(super) fn vacate(&mut self, groups: impl FnOnce(&Self) -> Groups) {
        if !self.is_unlimited() {
            groups(self).iter().for_each(|&group| self.vacant.groups[group].1 += 1);
            self.vacant.total += 1;
        }
    }

    /// Takes back the places in those of `groups` that `access` does not name, and returns the others. Follow it
    /// as [`Self::vacate`].
    pub(super) fn narrow(&mut self, groups: Groups, access: &Access) -> Groups {
        let named = self.groups(access);
        let (kept, left): (Groups, Groups) = groups.into_iter().partition(|group| named.contains(group));
        left.iter().for_each(|&group| self.vacant.groups[group].1 += 1);
        kept
    }

    /// Gives places to the call that came earliest among those that fit.
    #[inline]
    pub(super) fn next(&mut self) -> Option<Ticket> {
        if self.waiting.is_empty() {
            return None;
        }
        let fitting = self.waiting.iter().filter(|(groups, _)| self.fits(groups));
        let heads = fitting.filter_map(|(groups, queue)| Some((queue.first_key_value()?, groups)));
        let ((&arrival, &ticket), groups) = heads.min()?;
        let groups = groups.clone();
        self.dequeue(&groups, arrival);
        self.occupy(&groups);
        Some(ticket)
    }

    /// Forgets a waiting call.
    pub(super) fn withdraw(&mut self, arrival: u64, access: &Access) {
        self.dequeue(&self.groups(access), arrival);
    }

    /// Nothing is counted then, so this stays so.
    #[inline]
    fn is_unlimited(&self) -> bool {
        self.vacant.total == usize::MAX && self.vacant.groups.is_empty()
    }

    pub(super) fn groups(&self, access: &Access) -> Groups {
        let mut groups = Groups::new();
        for (position, (name, _)) in self.vacant.groups.iter().enumerate() {
            if access.claims().iter().any(|claim| claim.group() == Some(name)) {
                groups.push(position);
            }
        }
        groups
    }

    #[inline]
    fn fits(&self, groups: &[usize]) -> bool {
        self.vacant.total > 0 && groups.iter().all(|&group| self.vacant.groups[group].1 > 0)
    }

    #[inline]
    fn occupy(&mut self, groups: &[usize]) {
        groups.iter().for_each(|&group| self.vacant.groups[group].1 -= 1);
        self.vacant.total -= 1;
    }

    fn dequeue(&mut self, groups: &[usize], arrival: u64) {
        let queue = self.waiting.get_mut(groups).expect("a waiting call is in its queue");
        queue.remove(&arrival);
        if queue.is_empty() {
            self.waiting.remove(groups);
        }
    }
}
