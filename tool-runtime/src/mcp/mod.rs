//! The Model Context Protocol, both ways: [`Server`] offers a session's tools to MCP clients, and
//! [`Import`] makes tools of those of an MCP server.

mod arrival;
mod child;
mod content;
mod entry;
mod error;
mod handler;
mod http;
mod import;
mod imported;
mod link;
mod message;
mod progress;
mod remote;
mod server;
mod watch;
mod web;

pub use error::Error;
pub use import::Import;
pub use imported::Imported;
pub use server::{Listener, Server, ToolList};
