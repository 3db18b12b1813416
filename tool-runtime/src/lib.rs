//! x

mod arguments;
mod contain;
mod error;
pub mod llm;
#[cfg(feature = "mcp")]
pub mod mcp;
mod order;
mod registry;
mod session;
mod terminal;
#[cfg(feature = "testing")]
pub mod testing;
mod timeline;
mod tool;

#[doc(hidden)]
#[path = "private/mod.rs"]
pub mod __private;

pub use {schemars, serde, serde_json};

pub use arguments::{Repair, RepairKind};
pub use error::BuildError;
pub use order::{Access, Claim};
pub use registry::{Registry, RegistryBuilder};
pub use session::{
    CallHandle, Canceller, Decision, Event, EventKind, Events, Execution, Hook, Plan, PlannedCall, Session,
    SessionBuilder, Snapshot, Turn,
};
pub use timeline::Timeline;
pub use tool::{Call, Image, Outcome, Output, Status, Tool};
pub use tool_runtime_macros::{tool, tools};
