//! The nodes that are in use, found by their parent and their name.

use std::hash::BuildHasher;
use std::ops::{Index, IndexMut};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::arena::{Arena, Key};
use super::segment::Segment;

/// The node of everything, which is never removed.
pub(super) const ROOT: Key = Key::FIRST;

/// Nodes, each with a `T`.
#[cfg_attr(test, derive(Clone))]
pub(super) struct Tree<T> {
    nodes: Arena<Node<T>>,
    /// Every node but the root, with the hash of its name, so that growing the table reads no node.
    named: HashTable<(u32, Key)>,
    /// Seeded at random, since models choose the names.
    hasher: RandomState,
}

#[cfg_attr(test, derive(Clone))]
struct Node<T> {
    /// Its parent, and the step from there.
    name: Option<(Key, Segment)>,
    hash: u32,
    value: T,
}

/// The table takes a position from the low bits of a hash, and a tag from the high ones.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl<T: Default> Tree<T> {
    pub(super) fn with_capacity(capacity: usize) -> Self {
        let mut nodes = Arena::with_capacity(capacity);
        nodes.insert(Node { name: None, hash: 0, value: T::default() });
        Self { nodes, named: HashTable::with_capacity(capacity - 1), hasher: RandomState::default() }
    }

    pub(super) fn child(&self, parent: Key, segment: &Segment) -> Option<Key> {
        self.find(self.hash(parent, segment), parent, segment)
    }

    /// The values of the nodes that there are from the root down along `path`.
    pub(super) fn along(&self, path: &[Segment]) -> impl Iterator<Item = &T> {
        let mut segments = path.iter();
        std::iter::successors(Some(ROOT), move |&node| self.child(node, segments.next()?)).map(|node| &self[node])
    }

    /// Like [`Self::child`], but adds a node that is missing.
    pub(super) fn make_child(&mut self, parent: Key, segment: &Segment) -> Key {
        let hash = self.hash(parent, segment);
        self.find(hash, parent, segment).unwrap_or_else(|| {
            let node = self.nodes.insert(Node { name: Some((parent, segment.clone())), hash, value: T::default() });
            self.named.insert_unique(widen(hash), (hash, node), |&(hash, _)| widen(hash));
            node
        })
    }

    /// Removes a node other than the root. Its children must be gone before another is added.
    pub(super) fn remove(&mut self, node: Key) {
        let hash = self.nodes.remove(node).hash;
        self.named.find_entry(widen(hash), |&(_, other)| other == node).expect("the node has a name").remove();
    }

    fn hash(&self, parent: Key, segment: &Segment) -> u32 {
        self.hasher.hash_one((parent, segment)) as u32
    }

    fn find(&self, hash: u32, parent: Key, segment: &Segment) -> Option<Key> {
        let is_named =
            |node: Key| self.nodes[node].name.as_ref().is_some_and(|name| (name.0, &name.1) == (parent, segment));
        self.named.find(widen(hash), |&(other, node)| other == hash && is_named(node)).map(|&(_, node)| node)
    }
}

impl<T> Index<Key> for Tree<T> {
    type Output = T;

    #[inline]
    fn index(&self, node: Key) -> &T {
        &self.nodes[node].value
    }
}

impl<T> IndexMut<Key> for Tree<T> {
    #[inline]
    fn index_mut(&mut self, node: Key) -> &mut T {
        &mut self.nodes[node].value
    }
}
