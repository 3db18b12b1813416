//! A slab whose keys take four bytes, even in an `Option`. Links make up most of a queued call.

use std::num::NonZeroU32;
use std::ops::{Index, IndexMut};

use slab::Slab;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Key(NonZeroU32);

impl Key {
    /// The key of the first value in a new arena.
    pub(super) const FIRST: Self = Self(NonZeroU32::MIN);

    #[inline(always)]
    fn new(index: usize) -> Self {
        Self(u32::try_from(index + 1).ok().and_then(NonZeroU32::new).expect("memory runs out before keys do"))
    }

    #[inline(always)]
    fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

#[cfg_attr(test, derive(Clone))]
pub(super) struct Arena<T>(Slab<T>);

impl<T> Arena<T> {
    pub(super) fn with_capacity(capacity: usize) -> Self {
        Self(Slab::with_capacity(capacity))
    }

    pub(super) fn capacity(&self) -> usize {
        self.0.capacity()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|(_, value)| value)
    }

    #[inline(always)]
    pub(super) fn vacant_key(&self) -> Key {
        Key::new(self.0.vacant_key())
    }

    #[inline(always)]
    pub(super) fn insert(&mut self, value: T) -> Key {
        Key::new(self.0.insert(value))
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, key: Key) -> T {
        self.0.remove(key.index())
    }

    #[inline(always)]
    pub(super) fn get(&self, key: Key) -> Option<&T> {
        self.0.get(key.index())
    }

    #[inline(always)]
    pub(super) fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        self.0.get_mut(key.index())
    }
}

impl<T> Index<Key> for Arena<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, key: Key) -> &T {
        &self.0[key.index()]
    }
}

impl<T> IndexMut<Key> for Arena<T> {
    #[inline(always)]
    fn index_mut(&mut self, key: Key) -> &mut T {
        &mut self.0[key.index()]
    }
}
