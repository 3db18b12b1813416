//! A flattened tagged enum, as a tool with several commands.

use schemars::JsonSchema;
use serde::Deserialize;
use tool_runtime::{Call, Claim, Status, tool};

use crate::{rules, run, session};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(tag = "command", rename_all = "snake_case")]
enum Command {
    /// Show lines.
    View {
        #[schemars(range(max = 100))]
        lines: Option<u32>,
    },
    /// Add a line.
    Insert { line: u32, text: String },
    /// Take back the last change.
    Undo,
}

/// Edit a file.
#[tool(access = if let Command::View { .. } = command { Claim::read("fs") } else { Claim::write("fs") }.path(path))]
async fn editor(path: &str, #[serde(flatten)] command: Command) -> String {
    match command {
        Command::View { lines } => format!("{lines:?} of {path}"),
        Command::Insert { line, text } => format!("{text} at {line}"),
        Command::Undo => "undone".to_owned(),
    }
}

#[tokio::test]
async fn each_command_takes_its_own_fields_and_no_others() {
    let ran = [
        (r#"{"path":"a","command":"view"}"#, "None of a"),
        (r#"{"lines":"7","command":"view","path":"a"}"#, "Some(7) of a"),
        (r#"{"path":"a","command":"insert","line":1,"text":"x"}"#, "x at 1"),
        (r#"{"path":"a","command":"undo"}"#, "undone"),
        // As a model writes it when its provider makes it send every field.
        (r#"{"path":"a","command":"undo","lines":null,"line":null,"text":null}"#, "undone"),
    ];
    for (arguments, expected) in ran {
        assert_eq!(run(session(module_path!()), "editor", arguments).await.text(), expected);
    }
    let refused = [
        (r#"{"path":"a"}"#, "`command`"),
        (r#"{"path":"a","command":"delete"}"#, "\"insert\""),
        (r#"{"path":"a","command":"insert","line":1}"#, "`text`"),
        (r#"{"path":"a","command":"view","lines":101}"#, "100"),
        (r#"{"path":"a","command":"undo","line":1}"#, "`line`; valid: path, command"),
    ];
    for (arguments, cause) in refused {
        let outcome = run(session(module_path!()), "editor", arguments).await;
        let problems = outcome.text().lines().filter(|line| line.starts_with("- "));
        assert!(outcome.status() == Status::Invalid && String::from_iter(problems).contains(cause), "{outcome:?}");
    }
}

#[test]
fn the_command_decides_the_claims_and_every_provider_takes_the_schema() {
    assert!(editor_tool().schema()["oneOf"].is_array());
    let session = session(module_path!()).build().unwrap();
    let calls =
        ["view", "undo"].map(|command| Call::new("", "editor", format!(r#"{{"path":"a","command":"{command}"}}"#)));
    let plan = session.plan(calls);
    assert_eq!(
        Vec::from_iter(plan.calls().iter().map(|call| call.access().unwrap().to_string())),
        ["read fs/a", "write fs/a"]
    );
    rules::assert_acceptable(session.registry());
    for format in rules::FORMATS {
        let shown = rules::offered(format, session.registry(), false).remove(0).1;
        assert_eq!(shown["properties"].as_object().unwrap().len(), 5, "{shown}");
        assert!(shown.to_string().contains("Take back the last change."), "{shown}");
    }
}
