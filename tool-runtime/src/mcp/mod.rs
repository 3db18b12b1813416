//! The Model Context Protocol, both ways: [`Server`] offers a session's tools to MCP clients, and
//! [`Import`] makes tools of those of an MCP server.

mod arrival;
mod error;
mod handler;
mod import;
mod remote;
mod server;

pub use error::Error;
pub use import::{Import, Imported};
pub use server::{Listener, Server};
