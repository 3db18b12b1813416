use std::error::Error;

use tool_runtime::llm::{Agent, Reply};
use tool_runtime::{Session, Tool};

pub async fn run(agent: &mut Agent, session: Session, accept: fn(&str) -> bool) -> Result<Reply, Box<dyn Error>> {
    agent.set_session(session.with_registry(&session.registry().filter(Tool::is_read_only)?)?);
    agent.set_system("Look around, and reply with a plan.");
    let mut waiting = Some(session);
    loop {
        let Some(reply) = agent.step().await? else { continue };
        let Some(session) = waiting.take_if(|_| accept(reply.text())) else { return Ok(reply) };
        agent.set_session(session);
        agent.set_system("Carry out the plan.");
        agent.push("The plan is accepted.");
    }
}
