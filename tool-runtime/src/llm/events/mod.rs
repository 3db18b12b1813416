//! All that a user interface is told about an agent, in one order.
//!
//! The agent's [`Reporter`] and a [watch](watch) on the calls of its latest message both write to one [feed](feed).

mod event;
mod feed;
mod replay;
mod reporter;
mod watch;

pub use event::{RunEnd, RunEvent};
pub(super) use feed::Feed;
pub use feed::RunEvents;
pub(super) use reporter::Reporter;
