//! Numbers that stand for something in any process: a hash that is stored, and a random one.

/// FNV-1a. What is stored depends on it, so it must never change.
pub(crate) fn hash(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

pub(crate) fn random() -> u64 {
    getrandom::u64().expect("the system has random numbers")
}
