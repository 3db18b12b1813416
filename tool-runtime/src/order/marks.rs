//! Remembers claims outside the order, so that they can be searched in the time of one claim.

use super::access::Access;
use super::arena::{Arena, Key};
use super::claim::Claim;
use super::mode::{Mode, for_each_lock};
use super::tree::{ROOT, Tree};

/// Claims, each marked with a `T`.
#[cfg_attr(test, derive(Clone))]
pub(crate) struct Marks<T> {
    marks: Arena<T>,
    /// The least mark of each node in each mode.
    nodes: Tree<[Option<Key>; Mode::ALL.len()]>,
}

impl<T> Default for Marks<T> {
    fn default() -> Self {
        Self { marks: Arena::with_capacity(1), nodes: Tree::with_capacity(1) }
    }
}

impl<T: Ord> Marks<T> {
    pub(crate) fn insert(&mut self, access: &Access, mark: T) {
        let (mark, mut node) = (self.marks.insert(mark), ROOT);
        for_each_lock(access, |path, mode| {
            node = path.last().map_or(ROOT, |segment| self.nodes.make_child(node, segment));
            let least = &mut self.nodes[node][mode as usize];
            if least.is_none_or(|least| self.marks[mark] < self.marks[least]) {
                *least = Some(mark);
            }
        });
    }

    /// The least mark among the claims that conflict with `access`.
    pub(crate) fn conflict(&self, access: &Access) -> Option<&T> {
        let (mut least, mut node) = (None, None);
        for_each_lock(access, |path, mode| {
            node = path.last().map_or(Some(ROOT), |segment| self.nodes.child(node?, segment));
            let marks = mode.excludes().iter().filter_map(|other| self.nodes[node?][other as usize]);
            least = marks.map(|mark| &self.marks[mark]).chain(least).min();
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
