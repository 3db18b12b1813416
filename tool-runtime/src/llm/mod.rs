//! The loop between a model and a [`Session`](crate::Session).
//!
//! There are three layers, and each works without those above it:
//!
//! - [`Agent`] asks a [`Model`], runs its calls and sends back the results until it has a reply.
//! - `Client`, behind the feature `http`, is the model of a provider or a local server.
//!   [`ScriptedModel`] is one for tests.
//! - [`Format`] writes a provider's requests and reads its responses, with no I/O.
//!
//! ```standalone_crate
//! use tool_runtime::llm::{Agent, ScriptedModel};
//! use tool_runtime::{Call, Registry, Session, tool};
//!
//! /// Add two numbers.
//! #[tool(concurrency = "read")]
//! async fn add(a: i32, b: i32) -> i64 {
//!     i64::from(a) + i64::from(b)
//! }
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let model = ScriptedModel::new().calls([Call::new("1", "add", r#"{"a":2,"b":3}"#)]).text("It is 5.");
//! let mut agent = Agent::new(model, Session::builder(&Registry::collect()?).build()?);
//! assert_eq!(agent.ask("What is 2 + 3?").await?.text(), "It is 5.");
//! assert_eq!(agent.conversation().messages()[1].outcomes()[0].text(), "5");
//! # Ok(())
//! # }
//! ```

mod agent;
#[cfg(feature = "http")]
mod client;
mod conversation;
pub(crate) mod dialect;
mod error;
mod events;
mod format;
mod ids;
mod journal;
mod message;
mod model;
mod outlet;
mod prompt;
mod quirk;
mod reading;
mod remedies;
mod reply_schema;
mod response;
mod saved;
mod scripted;
mod search;
mod wire;

pub use agent::{Agent, Reply};
#[cfg(feature = "http")]
pub use client::Client;
pub use conversation::Conversation;
pub use error::Error;
pub use events::{RunEnd, RunEvent, RunEvents};
pub use format::{Format, ParseFormatError};
pub use message::{Message, Role};
pub use model::{Delta, Model, Request, ToolChoice};
pub use prompt::{Attachment, Prompt};
pub use quirk::Quirk;
pub use reading::Decoder;
pub use reply_schema::ReplySchema;
pub use response::{Response, StopReason, Usage};
pub use scripted::ScriptedModel;
