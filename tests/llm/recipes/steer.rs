use tokio::sync::mpsc::Receiver;
use tool_runtime::llm::{Agent, Error, Reply};

pub async fn run(agent: &mut Agent, inbox: &mut Receiver<String>) -> Result<Reply, Error> {
    loop {
        while let Ok(message) = inbox.try_recv() {
            if !message.trim().is_empty() {
                agent.push(message);
            }
        }
        match agent.step().await? {
            Some(reply) if inbox.is_empty() => return Ok(reply),
            _ => {}
        }
    }
}
