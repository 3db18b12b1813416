//! Drives rig's `AgentRun`, and runs each batch of calls in a session.
//!
//! A rig tool sees neither its call's position nor its siblings, and a hook that awaits can
//! reorder them. `AgentRun` hands over the whole batch in order, which is what a session needs.
//! rig's hooks and memory are not involved.

use anyhow::Result;
use rig_agent::run::{AgentRun, AgentRunStep, ModelTurn, ModelTurnOutcome, PendingToolCall, PromptResponse};
use rig_core::completion::{CompletionRequest, CompletionResponse, ToolDefinition};
use rig_core::error::ProviderError;
use rig_core::message::{ToolName, ToolResultContent, UserContent};
use tool_runtime::llm::Format;
use tool_runtime::{Call, Registry, Session, Status};

/// `model` is any of rig's, as in `async |request| model.call(request).await`.
pub async fn drive(
    mut run: AgentRun,
    model: impl AsyncFn(CompletionRequest) -> Result<CompletionResponse, ProviderError>,
    session: &Session,
) -> Result<PromptResponse> {
    let tools = definitions(session.registry())?;
    loop {
        match run.next_step()? {
            AgentRunStep::CallModel { prompt, history, .. } => {
                let response = model(CompletionRequest::new(prompt).messages(history).tools(tools.clone())).await?;
                // rig ends the run over an unknown tool. The session tells the model instead.
                let called = response.head().with_content(response.choice.clone());
                let names = || called.tool_calls().map(|call| call.function.name.to_string()).collect();
                let outcome = run.model_response(ModelTurn::from_response_parts(&response, names(), names()))?;
                anyhow::ensure!(matches!(outcome, ModelTurnOutcome::Continue { .. }), "rig refused the model's turn");
            }
            AgentRunStep::CallTools { calls } => run.tool_results(answer(&calls, session).await)?,
            AgentRunStep::Done(response) => return Ok(response),
        }
    }
}

/// The tools with names and schemas that providers accept.
fn definitions(registry: &Registry) -> Result<Vec<ToolDefinition>> {
    let offered = Format::OpenAiResponses.tools(registry)?;
    let define = |(tool, offered): (&tool_runtime::Tool, &tool_runtime::serde_json::Value)| {
        let name = ToolName::new(offered["name"].as_str().unwrap_or_default())?;
        Ok(ToolDefinition {
            name,
            description: tool.description().to_owned(),
            parameters: offered["parameters"].clone(),
        })
    };
    registry.iter().zip(offered.as_array().into_iter().flatten()).map(define).collect()
}

async fn answer(batch: &[PendingToolCall], session: &Session) -> Vec<UserContent> {
    let open = batch.iter().filter(|pending| pending.preresolved_result.is_none());
    let calls = open.map(|PendingToolCall { tool_call: call, .. }| {
        let arguments =
            call.function.invalid_arguments.clone().unwrap_or_else(|| call.function.arguments_value().to_string());
        Call::new(call.id.wire(), call.function.name.as_str(), arguments)
    });
    let mut outcomes = session.run(Vec::from_iter(calls)).await.into_iter();
    let result = |pending: &PendingToolCall| {
        pending.preresolved_result.clone().unwrap_or_else(|| {
            let outcome = outcomes.next().expect("each call has one outcome");
            let left_out = if outcome.images().is_empty() { "" } else { "\n[images were left out]" };
            let mut result =
                pending.tool_call.result(vec![ToolResultContent::text(format!("{}{left_out}", outcome.text()))]);
            result.is_error = outcome.status() != Status::Ok;
            UserContent::ToolResult(result)
        })
    };
    batch.iter().map(result).collect()
}
