//! What the model says when there is none.

use tool_runtime::Call;
use tool_runtime::llm::ScriptedModel;
use tool_runtime::serde_json::{Value, json};

pub const PROMPT: &str = "Start a small project, and fix its greeting.";

fn calls<const N: usize>(calls: [(&str, Value); N]) -> ScriptedModel {
    ScriptedModel::new().calls(calls.map(|(name, arguments)| Call::new("", name, arguments.to_string())))
}

pub fn main_agent() -> ScriptedModel {
    calls([
        ("write_file", json!({ "path": "src/main.rs", "content": "fn main() { println!(\"helo\") }" })),
        ("write_file", json!({ "path": "README.md", "content": "It greets." })),
        ("write_file", json!({ "path": "TODO.md", "content": "Add tests." })),
        ("edit_file", json!({ "path": "src/main.rs", "old": "helo", "new": "hello" })),
        ("read_file", json!({ "path": "README.md" })),
        ("read_file", json!({ "path": "src/main.rs" })),
        ("task", json!({ "agent_id": "explore", "prompt": "Where is the greeting?" })),
        ("list_dir", json!({})),
    ])
    .text("The project greets with \"hello\".")
}

pub fn subagent() -> ScriptedModel {
    calls([("grep", json!({ "pattern": "hello" })), ("list_dir", json!({ "path": "src" }))])
        .text("In src/main.rs, line 1.")
}
