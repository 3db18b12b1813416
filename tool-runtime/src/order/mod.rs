//! Who waits for whom: a state machine with no runtime, no clock and no JSON.
//!
//! Resources form a tree. A call locks each node that it claims, and puts an intention lock on
//! every node above. Each node keeps its locks in call order, so a call is free once no earlier
//! lock on any of its nodes excludes its own. That is exactly "no earlier call conflicts with
//! it", at a constant cost per lock, where lists of edges between calls would be quadratic.

mod access;
mod arena;
mod claim;
mod index;
mod mode;
mod nodes;
mod path;
mod queue;
mod record;
mod segment;
mod slot;
#[cfg(test)]
mod tests;
mod tree;

pub use access::Access;
pub use claim::Claim;
pub(crate) use index::ClaimIndex;
pub(crate) use nodes::Nodes;
pub(crate) use path::Root;
pub(crate) use queue::{Order, Ticket, Tickets};
pub(crate) use record::Recorded;
pub(crate) use segment::Division;
pub(crate) use slot::Slot;
