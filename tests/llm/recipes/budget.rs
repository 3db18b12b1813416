use tool_runtime::llm::{Agent, Error, Reply};

pub async fn run(agent: &mut Agent, budget: u64) -> Result<Option<Reply>, Error> {
    while agent.usage().input_tokens + agent.usage().output_tokens < budget {
        if let Some(reply) = agent.step().await? {
            return Ok(Some(reply));
        }
    }
    agent.end_run();
    agent.save().await?;
    Ok(None)
}
