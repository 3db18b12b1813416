//! The tool that starts a sub-agent.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use tool_runtime::llm::Agent;
use tool_runtime::{CallHandle, Session, Tool, tool};

/// Makes an agent in a child session.
pub struct Subagents(pub Box<dyn Fn(Session) -> Agent + Send + Sync>);

#[derive(Clone, Copy, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Kind {
    /// Can only read. Several can work at once.
    Explore,
    /// Can also change files. Works alone.
    Worker,
}

/// Give a task to a sub-agent, and get its report.
#[tool(concurrency = "read", when = agent_id == Kind::Explore)]
async fn task(
    #[state] subagents: &Subagents,
    #[call] call: &CallHandle,
    agent_id: Kind,
    prompt: String,
) -> Result<String> {
    // Whatever is offered, the child session of a read-only call denies all but reads.
    let offered = |tool: &Tool| tool.name() != "task" && (agent_id == Kind::Worker || tool.is_read_only());
    let reply = subagents.0(call.session()).offer(offered)?.ask(prompt).await?;
    Ok(reply.text().to_owned())
}
