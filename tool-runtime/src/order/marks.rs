//! Remembers the claims of calls that have left the order.

use std::collections::HashMap;

use super::access::{Access, Segment};
use super::mode::locks;

/// Claims, each marked with a `T`, that can be searched for conflicts.
pub(crate) struct Marks<T> {
    /// The least mark per node and mode.
    nodes: HashMap<Vec<Segment>, [Option<T>; 4]>,
}

impl<T> Default for Marks<T> {
    fn default() -> Self {
        Self { nodes: HashMap::new() }
    }
}

impl<T: Ord + Clone> Marks<T> {
    pub(crate) fn insert(&mut self, access: &Access, mark: &T) {
        for (node, mode) in locks(access) {
            let least = &mut self.nodes.entry(node.to_vec()).or_default()[mode as usize];
            if least.as_ref().is_none_or(|least| mark < least) {
                *least = Some(mark.clone());
            }
        }
    }

    /// The least mark among the claims that conflict with `access`.
    pub(crate) fn conflict(&self, access: &Access) -> Option<&T> {
        locks(access)
            .filter_map(|(node, mode)| Some((self.nodes.get(node)?, mode)))
            .flat_map(|(marks, mode)| mode.excludes().iter().flat_map(|&m| &marks[m as usize]))
            .min()
    }
}
