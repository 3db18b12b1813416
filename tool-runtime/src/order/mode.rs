//! The locks that claims turn into, and which of them exclude each other.

use super::access::{Access, Segment};

/// How a call holds one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    ReadBelow,
    WriteBelow,
    Read,
    Write,
}

impl Mode {
    pub(super) const ALL: [Self; 4] = [Self::ReadBelow, Self::WriteBelow, Self::Read, Self::Write];

    /// The modes in which another call's lock on the same node is a conflict.
    pub(super) fn excludes(self) -> &'static [Self] {
        match self {
            Self::ReadBelow => &[Self::Write],
            Self::WriteBelow => &[Self::Read, Self::Write],
            Self::Read => &[Self::WriteBelow, Self::Write],
            Self::Write => &Self::ALL,
        }
    }
}

/// Every lock of a call, as a node and a mode. Each claim's locks come from the top down.
pub(super) fn locks(access: &Access) -> impl Iterator<Item = (&[Segment], Mode)> {
    // A call without claims still has to conflict with an exclusive one.
    let presence = access.claims().is_empty().then_some((&[][..], Mode::ReadBelow));
    let claimed = access.claims().iter().flat_map(|claim| {
        let (above, at) = match claim.write {
            true => (Mode::WriteBelow, Mode::Write),
            false => (Mode::ReadBelow, Mode::Read),
        };
        let depth = claim.node.len();
        (0..depth + 1).map(move |n| (&claim.node[..n], if n == depth { at } else { above }))
    });
    presence.into_iter().chain(claimed)
}
