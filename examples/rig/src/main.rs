//! A write and a read of one message under rig's agent run, with a scripted model.

mod driver;

use std::sync::Mutex;
use std::time::Duration;

use anyhow::Result;
use rig_agent::run::AgentRun;
use rig_core::message::{AssistantContent, Message, ToolName, UserContent};
use rig_core::test_utils::{MockCompletionModel, MockTurn};
use tool_runtime::serde_json::json;
use tool_runtime::{Registry, Session, tool};

/// Replace the note, slowly.
#[tool(group = "note")]
async fn slow_write(#[state] note: &Mutex<String>, text: String) -> &'static str {
    tokio::time::sleep(Duration::from_millis(50)).await;
    *note.lock().unwrap() = text;
    "written"
}

/// Read the note.
#[tool(concurrency = "read", group = "note")]
async fn read_back(#[state] note: &Mutex<String>) -> String {
    note.lock().unwrap().clone()
}

/// Returns the results that the model was sent.
async fn write_then_read(registry: &Registry) -> Result<Vec<String>> {
    let calls = [("slow_write", json!({ "text": "new" })), ("read_back", json!({})), ("read_bak", json!({}))];
    let calls =
        calls.map(|(name, arguments)| AssistantContent::tool_call(name, ToolName::new(name).unwrap(), arguments));
    let model = MockCompletionModel::from_turns([MockTurn::from_contents(calls), MockTurn::text("Done.")]);
    let session = Session::builder(registry).state(Mutex::new("old".to_owned())).build()?;

    driver::drive(AgentRun::new("Write, then read.").max_turns(3), async |request| model.call(request).await, &session)
        .await?;

    let Some(Message::User { content }) = model.requests()[1].chat_history.last().cloned() else {
        anyhow::bail!("no results were sent")
    };
    let results = content
        .iter()
        .filter_map(|part| if let UserContent::ToolResult(result) = part { result.content[0].as_text() } else { None });
    Ok(results.map(str::to_owned).collect())
}

#[tokio::main]
async fn main() -> Result<()> {
    write_then_read(&Registry::collect()?).await?.iter().for_each(|result| println!("{result}"));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_read_sees_the_write_that_it_would_otherwise_race() {
    for _ in 0..20 {
        let results = write_then_read(&Registry::collect().unwrap()).await.unwrap();
        assert_eq!(results[..2], ["written", "new"]);
        assert!(results[2].contains("Did you mean `read_back`?"));
    }
    let unordered =
        [slow_write_tool(), read_back_tool()].map(|tool| tool.fixed_access(tool_runtime::Access::independent()));
    assert_eq!(write_then_read(&Registry::builder().tools(unordered).build().unwrap()).await.unwrap()[1], "old");
}
