use tool_runtime::llm::{Agent, Error, Message};
use tool_runtime::{Status, tool};

/// Hand the conversation to a person.
#[tool]
pub async fn escalate(reason: &str) -> String {
    format!("A person will take over: {reason}")
}

pub async fn run(agent: &mut Agent) -> Result<String, Error> {
    loop {
        if let Some(reply) = agent.step().await? {
            return Ok(reply.text().to_owned());
        }
        let mut outcomes = agent.conversation().messages().last().into_iter().flat_map(Message::outcomes);
        if let Some(ending) = outcomes.find(|outcome| outcome.name() == "escalate" && outcome.status() == Status::Ok) {
            let text = ending.text().to_owned();
            agent.end_run();
            return Ok(text);
        }
    }
}
