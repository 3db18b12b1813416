//! What tells the calls of one turn from all others, in any process.

use crate::numbers::random;

/// A turn's calls have the numbers from this one on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TurnKey(pub(super) u128);

impl TurnKey {
    pub(crate) fn random() -> Self {
        Self(u128::from(random()) << 64 | u128::from(random()))
    }

    /// The key of another turn, for each `serial`.
    pub(crate) fn nth(self, serial: u64) -> Self {
        Self(self.0.wrapping_add(u128::from(serial) << 40))
    }

    /// The idempotency key of the call at `index`, in the form of a random UUID, since some services take no other.
    ///
    /// Stored turns go on with the keys that they began with, so this function must never change.
    pub(crate) fn of_call(self, index: usize) -> String {
        // An odd factor keeps numbers apart, and makes neighbours differ from their first digit on.
        let number = self.0.wrapping_add(index as u128).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835);
        let bits = |from: u32, count: u32| number >> from & ((1 << count) - 1);
        let (a, b, c, d, e) = (bits(90, 32), bits(74, 16), bits(62, 12), bits(48, 14) | 0x8000, bits(0, 48));
        format!("{a:08x}-{b:04x}-4{c:03x}-{d:04x}-{e:012x}")
    }
}
