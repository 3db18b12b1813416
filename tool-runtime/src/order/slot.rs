//! Locks as plain numbers, which are the same in every process and show nothing of a key.
//!
//! Two nodes with one number would conflict where they need not, and no worse.

use super::access::Access;
use super::mode::{Mode, for_each_lock};
use super::segment::Segment;
use crate::numbers::hash;

/// One mode of one node.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    node: u64,
    mode: Mode,
}

/// Processes of different releases share a domain, so this must never change.
fn mix(number: u64, more: u64) -> u64 {
    let product = (number.rotate_left(23) ^ more).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ product >> 32
}

impl Slot {
    /// Those that a call with these claims holds. Some may come twice.
    pub(crate) fn all(access: &Access) -> impl Iterator<Item = Self> + use<> {
        let (mut slots, mut node) = (Vec::with_capacity(4), 0);
        for_each_lock(access, |path, mode| {
            node = match path.last() {
                None | Some(Segment::Context(_)) => 0,
                Some(Segment::Key(key)) => mix(mix(node, 8), hash(key)),
                Some(Segment::Path(name)) => mix(mix(node, 9), hash(name)),
            };
            slots.push(Self { node, mode });
        });
        slots.into_iter()
    }

    /// Those whose holders conflict with a holder of this one.
    pub(crate) fn rivals(self) -> impl Iterator<Item = Self> {
        self.mode.excludes().iter().map(move |mode| Self { mode, ..self })
    }

    pub(crate) fn is_write(&self) -> bool {
        matches!(self.mode, Mode::WriteKeys | Mode::WritePaths | Mode::Write)
    }

    pub(crate) fn id(self) -> u64 {
        mix(self.node, self.mode as u64)
    }
}
