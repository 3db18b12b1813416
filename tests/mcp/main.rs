//! MCP, both ways.

mod http;
mod import;
mod stdio;
#[path = "fixture/tools.rs"]
mod tools;

use tool_runtime::mcp::Imported;
use tool_runtime::{Call, Registry, Session, SessionBuilder};

fn fixture(mode: &str) -> std::process::Command {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_mcp-fixture"));
    command.arg(mode);
    command
}

fn session(imported: &Imported) -> SessionBuilder {
    Session::builder(&Registry::builder().tools(imported.tools().to_vec()).build().unwrap())
}

fn bare(name: &str) -> Call {
    Call::new("", name, "{}")
}
