//! The tool that starts a sub-agent.

use std::path::Path;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use tool_runtime::llm::Agent;
use tool_runtime::{Call, CallHandle, Claim, Session, Status, Tool, tool};

/// The tools of a sub-agent. It cannot run a command or start another.
const FILE_TOOLS: [&str; 6] = ["apply_patch", "edit_file", "grep", "list_dir", "read_file", "write_file"];

/// Makes an agent in a child session.
pub struct Subagents(pub Box<dyn Fn(Session) -> Agent + Send + Sync>);

#[derive(Clone, Copy, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Kind {
    /// Can only read.
    Explore,
    /// Can also change files.
    Worker,
}

impl Kind {
    fn claim(self, path: &Path) -> Claim {
        if self == Self::Explore { Claim::read("fs") } else { Claim::write("fs") }.path(path)
    }
}

/// Give a task to a sub-agent, and get its report. Sub-agents in different directories work at once.
#[tool(access = [Claim::read("fs"), agent_id.claim(path)])]
async fn task(
    #[state] subagents: &Subagents,
    #[call] call: &CallHandle,
    agent_id: Kind,
    prompt: String,
    /// The directory that it may use.
    #[arg(default = ".")]
    path: &Path,
) -> Result<String> {
    let session = call.session();
    let listing = session.run([Call::new("", "list_dir", "{}")]).await.remove(0);
    let overview = if listing.status() == Status::Ok { listing.text() } else { "(unknown)" };
    // That was all it needed of the rest of the project, where later calls can now go on.
    call.narrow(agent_id.claim(path))?;

    let is_given = |tool: &Tool| FILE_TOOLS.contains(&tool.name()) && (agent_id == Kind::Worker || tool.is_read_only());
    let confined = session.with_registry(&session.registry().filter(is_given)?)?;
    let prompt = format!("{prompt}\n\nUse only paths in `{}`. The project has:\n{overview}", path.display());
    Ok(subagents.0(confined).ask(prompt).await?.text().to_owned())
}
