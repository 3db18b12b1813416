//! Remembers claims outside the order, so that they can be searched in the time of one claim.

use super::access::Access;
use super::arena::{Arena, Key};
use super::claim::Claim;
use super::mode::{Mode, for_each_lock};
use super::tree::{ROOT, Tree};

/// Claims, each with a `T`.
#[cfg_attr(test, derive(Clone))]
pub(crate) struct ClaimIndex<T> {
    values: Arena<T>,
    /// The least value of each node in each mode.
    nodes: Tree<[Option<Key>; Mode::ALL.len()]>,
}

impl<T> Default for ClaimIndex<T> {
    fn default() -> Self {
        Self { values: Arena::with_capacity(1), nodes: Tree::with_capacity(1) }
    }
}

impl<T: Ord> ClaimIndex<T> {
    pub(crate) fn insert(&mut self, access: &Access, value: T) {
        let (value, mut node) = (self.values.insert(value), ROOT);
        for_each_lock(access, |path, mode| {
            node = path.last().map_or(ROOT, |segment| self.nodes.make_child(node, segment));
            let least = &mut self.nodes[node][mode as usize];
            if least.is_none_or(|least| self.values[value] < self.values[least]) {
                *least = Some(value);
            }
        });
    }

    /// The least value among the claims that conflict with `access`.
    pub(crate) fn conflict(&self, access: &Access) -> Option<&T> {
        let (mut least, mut node) = (None, None);
        for_each_lock(access, |path, mode| {
            node = path.last().map_or(Some(ROOT), |segment| self.nodes.child(node?, segment));
            let values = mode.excludes().iter().filter_map(|other| self.nodes[node?][other as usize]);
            least = values.map(|value| &self.values[value]).chain(least).min();
        });
        least
    }

    /// Whether holding these claims already keeps away all that would conflict with `claim`.
    pub(crate) fn covers(&self, claim: &Claim) -> bool {
        self.nodes.along(&claim.node).any(|least| {
            let holds = |mode| least[mode as usize].is_some();
            holds(Mode::Write) || !claim.write && holds(Mode::Read)
        })
    }
}
