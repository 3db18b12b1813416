//! What the model says when there is none.

use tool_runtime::Call;
use tool_runtime::llm::ScriptedModel;

pub const PROMPT: &str = "Start a small project, and fix its greeting.";

fn calls<const N: usize>(calls: [(&str, &str); N]) -> ScriptedModel {
    ScriptedModel::new().calls(calls.map(|(name, arguments)| Call::new("", name, arguments)))
}

pub fn main_agent() -> ScriptedModel {
    calls([
        ("write_file", r#"{"path":"src/main.rs","content":"fn main() { println!(\"helo\") }"}"#),
        ("write_file", r#"{"path":"README.md","content":"It greets."}"#),
        ("apply_patch", r#"{"input":"*** Add File: TODO.md\n+Add tests."}"#),
        ("edit_file", r#"{"path":"src/main.rs","old":"helo","new":"hello"}"#),
        ("read_file", r#"{"path":"README.md"}"#),
        ("read_file", r#"{"path":"src/main.rs"}"#),
        ("task", r#"{"agent_id":"explore","prompt":"Where is the greeting?","path":"src"}"#),
        ("shell", r#"{"command":"ls | wc -l"}"#),
    ])
    .text("The project greets with \"hello\".")
}

pub fn subagent() -> ScriptedModel {
    calls([("grep", r#"{"pattern":"hello","path":"src"}"#), ("list_dir", r#"{"path":"src"}"#)])
        .text("In src/main.rs, line 1.")
}
