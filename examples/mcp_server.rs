//! Serves the file tools to an MCP client on stdio: in the directory that is given, or else in a
//! temporary one.

mod files;

use std::path::PathBuf;

use tool_runtime::{Decision, Registry, mcp};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let temporary = tempfile::tempdir()?;
    let dir = std::env::args_os().nth(1).map_or_else(|| temporary.path().to_owned(), PathBuf::from);
    let session = files::Files::open(&dir)?
        .session(&Registry::collect()?)
        // It is the client that asks its user.
        .approver(|_| async { Decision::allow() })
        .build()?;
    Ok(mcp::Server::new(session).name("files", "1.0.0").serve_stdio().await?)
}
