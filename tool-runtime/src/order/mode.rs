//! The locks that claims turn into, and which of them exclude each other.

use super::access::Access;
use super::segment::{Division, Segment};

/// How a call holds one node: it uses keys below it, paths below it, or all of it. Their order here is part of
/// a [`Slot`](super::Slot).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    ReadKeys,
    WriteKeys,
    ReadPaths,
    WritePaths,
    Read,
    Write,
}

impl Mode {
    pub(super) const ALL: [Self; 6] =
        [Self::ReadKeys, Self::WriteKeys, Self::ReadPaths, Self::WritePaths, Self::Read, Self::Write];

    /// The modes in which another call's lock on the same node is a conflict.
    ///
    /// Two calls that go on by keys, or by paths, meet further down if at all. Any other two meet
    /// here, and conflict if either writes.
    #[inline]
    pub(super) fn excludes(self) -> Modes {
        use Mode::{Read, ReadKeys, ReadPaths, Write, WriteKeys, WritePaths};
        match self {
            ReadKeys => const { Modes::of(&[WritePaths, Write]) },
            WriteKeys => const { Modes::of(&[ReadPaths, WritePaths, Read, Write]) },
            ReadPaths => const { Modes::of(&[WriteKeys, Write]) },
            WritePaths => const { Modes::of(&[ReadKeys, WriteKeys, Read, Write]) },
            Read => const { Modes::of(&[WriteKeys, WritePaths, Write]) },
            Write => const { Modes::of(&Self::ALL) },
        }
    }

    /// The lock on a node of a claim that goes on by the segment `below`, or ends there.
    #[inline]
    fn new(write: bool, below: Option<&Segment>) -> Self {
        match (below.map(Segment::division), write) {
            (Some(Division::Key), false) => Self::ReadKeys,
            (Some(Division::Key), true) => Self::WriteKeys,
            (Some(Division::Path), false) => Self::ReadPaths,
            (Some(Division::Path), true) => Self::WritePaths,
            (None, false) => Self::Read,
            (None, true) => Self::Write,
        }
    }
}

/// A set of modes, one bit each.
#[derive(Clone, Copy, Default)]
pub(super) struct Modes(u8);

impl Modes {
    const fn of(modes: &[Mode]) -> Self {
        match modes {
            [] => Self(0),
            [first, rest @ ..] => Self(1 << *first as u8 | Self::of(rest).0),
        }
    }

    #[inline]
    pub(super) fn insert(&mut self, mode: Mode) {
        self.0 |= 1 << mode as u8;
    }

    #[inline]
    pub(super) fn remove(&mut self, mode: Mode) {
        self.0 &= !(1 << mode as u8);
    }

    #[inline]
    pub(super) fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline]
    pub(super) fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    #[inline]
    pub(super) fn iter(mut self) -> impl Iterator<Item = Mode> {
        std::iter::from_fn(move || {
            let mode = *Mode::ALL.get(self.0.trailing_zeros() as usize)?;
            self.remove(mode);
            Some(mode)
        })
    }
}

/// Visits every lock of a call, as a node and a mode. Each claim's locks come from the top down.
#[inline(always)]
pub(super) fn for_each_lock<'a>(access: &'a Access, mut visit: impl FnMut(&'a [Segment], Mode)) {
    // A call without claims still has to conflict with an exclusive one.
    if access.claims().is_empty() {
        visit(&[], Mode::ReadKeys);
    }
    for claim in access.claims() {
        for depth in 0..claim.node.len() + 1 {
            visit(&claim.node[..depth], Mode::new(claim.write, claim.node.get(depth)));
        }
    }
}
