//! Tools for language models: declared with one attribute, validated, and run with the results of
//! a serial run in the time of the critical path.
//!
//! ```standalone_crate
//! use std::sync::Mutex;
//! use tool_runtime::{Call, Registry, Session, tool};
//!
//! /// Save a note.
//! #[tool(group = "notes")]
//! async fn save(#[state] notes: &Mutex<Vec<String>>, text: String) {
//!     notes.lock().unwrap().push(text);
//! }
//!
//! /// List the notes.
//! #[tool(concurrency = "read", group = "notes")]
//! async fn list(#[state] notes: &Mutex<Vec<String>>) -> Vec<String> {
//!     notes.lock().unwrap().clone()
//! }
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), tool_runtime::BuildError> {
//! let session = Session::builder(&Registry::collect()?).state(Mutex::new(Vec::<String>::new())).build()?;
//! let outcomes = session.run([Call::new("1", "save", r#"{"text":"hi"}"#), Call::new("2", "list", "{}")]).await;
//! assert_eq!(outcomes[1].text(), r#"["hi"]"#);
//! # Ok(())
//! # }
//! ```
//!
//! | To | See |
//! |---|---|
//! | declare a tool | [`#[tool]`](macro@tool), [`#[tools]`](macro@tools), [`Tool::dynamic`] |
//! | run a model's calls | [`Registry`], [`Session`], [`SessionBuilder`], [`Turn`] |
//! | pause a turn, or survive a crash | [`Checkpoint`], [`store`] |
//! | share resources among sessions and machines | [`Domain`] |
//! | talk to a model | [`llm`], whose `Client` needs the feature `http` |
//! | serve or import tools over MCP | the module `mcp`, with that feature |
//! | find a false declaration | the module `testing`, with that feature |
//! | see who waited for whom | [`Session::plan`], [`Session::events`], [`Timeline`] |

#![cfg_attr(docsrs, feature(doc_cfg))]

mod alias;
mod arguments;
mod call;
mod contain;
mod domain;
mod error;
mod json;
pub mod llm;
mod mailbox;
#[cfg(feature = "mcp")]
pub mod mcp;
mod numbers;
mod order;
mod registry;
mod schedule;
#[cfg(any(feature = "http", feature = "mcp"))]
mod secrets;
mod session;
pub mod store;
mod surrogates;
mod terminal;
#[cfg(feature = "testing")]
pub mod testing;
mod timeline;
mod tool;
mod wording;

#[doc(hidden)]
#[path = "private/mod.rs"]
pub mod __private;

pub use {schemars, serde, serde_json};

pub use arguments::{Repair, RepairKind};
pub use call::{Call, Checkpoint, Image, Outcome, Output, Resolution, ResolveError, Status};
pub use domain::Domain;
pub use error::BuildError;
pub use order::{Access, Claim};
pub use registry::{Registry, RegistryBuilder};
pub use session::{
    CallHandle, Canceller, Decision, Event, EventKind, Events, Execution, Hook, NarrowError, Plan, PlannedCall,
    Session, SessionBuilder, Snapshot, Turn,
};
pub use timeline::Timeline;
pub use tool::Tool;

#[doc = include_str!("tool.md")]
pub use tool_runtime_macros::tool;

/// Declares the methods of an `impl` block that are marked [`#[tool]`](macro@tool).
///
/// `&self` is the session's [state](SessionBuilder::state) of that type, and the options'
/// expressions can use it. A `group` here goes to each method that has no `group` or `access` of
/// its own and is not `"independent"`. `crate` is as for `#[tool]`.
///
/// ```standalone_crate
/// use std::collections::HashMap;
/// use std::sync::Mutex;
/// use tool_runtime::{Registry, Session, tools};
///
/// #[derive(Default)]
/// struct Store(Mutex<HashMap<String, String>>);
///
/// #[tools(group = "store")]
/// impl Store {
///     /// Store a value.
///     #[tool(key = key)]
///     async fn put(&self, key: String, value: String) {
///         self.0.lock().unwrap().insert(key, value);
///     }
///
///     /// Get a value.
///     #[tool(concurrency = "read", key = key)]
///     async fn get(&self, key: &str) -> Option<String> {
///         self.0.lock().unwrap().get(key).cloned()
///     }
/// }
///
/// let session = Session::builder(&Registry::collect()?).state(Store::default()).build()?;
/// assert_eq!(Store::get_tool().group(), Some("store"));
/// # Ok::<_, tool_runtime::BuildError>(())
/// ```
pub use tool_runtime_macros::tools;
