use tool_runtime::llm::{Agent, Error, Model, Reply};

pub async fn run(agent: &mut Agent, spare: impl Model) -> Result<Reply, Error> {
    let mut spare = Some(spare);
    loop {
        match agent.step().await {
            Ok(Some(reply)) => return Ok(reply),
            Ok(None) => {}
            Err(error) if error.is_retryable() => agent.set_model(spare.take().ok_or(error)?),
            Err(error) => return Err(error),
        }
    }
}
