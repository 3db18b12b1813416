use tool_runtime::llm::{Agent, Conversation, Error, Reply};

pub async fn run(agent: &mut Agent, writer: &mut Agent, max_tokens: u64) -> Result<Reply, Error> {
    loop {
        if let Some(reply) = agent.step().await? {
            return Ok(reply);
        }
        let messages = agent.conversation().messages();
        if messages.len() > 3 && agent.step_usage().last().is_some_and(|step| step.input_tokens > max_tokens) {
            let (old, recent) = messages.split_at(messages.len() - 2);
            writer.set_conversation(old.iter().cloned().collect());
            let summary = writer.ask("Sum up the task, and what has been done.").await?;
            let mut shorter = Conversation::new();
            shorter.push_user(format!("So far: {}", summary.text()));
            shorter.extend(recent.iter().cloned());
            agent.set_conversation(shorter);
        }
    }
}
