//! A value for each resource that has been claimed.

use super::claim::Claim;
use super::tree::{ROOT, Tree};

pub(crate) struct Nodes<T>(Tree<T>);

impl<T: Default> Nodes<T> {
    pub(crate) fn new() -> Self {
        Self(Tree::with_capacity(1))
    }

    pub(crate) fn entry(&mut self, claim: &Claim) -> &mut T {
        let node = claim.node.iter().fold(ROOT, |node, segment| self.0.make_child(node, segment));
        &mut self.0[node]
    }

    pub(crate) fn get(&self, claim: &Claim) -> Option<&T> {
        self.covering(claim).nth(claim.node.len())
    }

    /// The values at and above the resource of `claim`, from the top down.
    pub(crate) fn covering(&self, claim: &Claim) -> impl Iterator<Item = &T> {
        self.0.along(&claim.node)
    }
}
