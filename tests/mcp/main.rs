//! MCP, both ways.

mod about;
mod changes;
mod http;
mod import;
mod real;
mod replies;
#[path = "../rules/mod.rs"]
mod rules;
mod stdio;
#[path = "fixture/tools.rs"]
mod tools;

use tokio::io::{AsyncBufReadExt, BufReader};
use tool_runtime::mcp::Imported;
use tool_runtime::{Call, Registry, Session, SessionBuilder};

fn fixture(mode: &str) -> std::process::Command {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_mcp-fixture"));
    command.arg(mode);
    command
}

/// Starts a fixture that listens on loopback, and returns its URL.
async fn listening(mode: &str) -> (tokio::process::Child, String) {
    let mut command = tokio::process::Command::from(fixture(mode));
    let mut server = command.stdout(std::process::Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let url = BufReader::new(server.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
    (server, url)
}

fn session(imported: &Imported) -> SessionBuilder {
    Session::builder(&Registry::builder().tools(imported.tools().to_vec()).build().unwrap())
}

/// Waits until a server has made `file`.
async fn appears(file: &std::path::Path) {
    while !file.exists() {
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    }
}

fn bare(name: &str) -> Call {
    Call::new("", name, "{}")
}
