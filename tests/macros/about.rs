//! What a tool says about itself, and a tool of one text.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use tool_runtime::{Call, Claim, Registry, Tool, tool};

use crate::session;

#[derive(Serialize, JsonSchema)]
struct Report {
    degrees: f32,
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
}

/// Tell the weather.
#[tool(concurrency = "read", title = "Weather report", open_world, output_schema)]
async fn weather() -> std::io::Result<Report> {
    Ok(Report { degrees: 1.0, warning: None })
}

/// Add a note.
#[tool(destructive = false, open_world = false, output_schema, blocking)]
fn note(text: &str) -> &str {
    text
}

/// Drop a table.
#[tool(destructive, output_schema)]
async fn drop_table() -> Vec<u8> {
    Vec::new()
}

/// Apply a patch.
#[tool(freeform, access = Vec::from_iter(patch.lines().map(|file| Claim::write("fs").path(file))))]
async fn apply(patch: &str) -> &str {
    patch
}

#[test]
fn titles_and_hints_are_there_only_if_declared() {
    let said = |tool: Tool| (tool.title().map(str::to_owned), tool.destructive_hint(), tool.open_world_hint());
    assert_eq!(said(weather_tool()), (Some("Weather report".to_owned()), None, Some(true)));
    assert_eq!(said(note_tool()), (None, Some(false), Some(false)));
    assert_eq!(said(drop_table_tool()), (None, Some(true), None));
    assert_eq!(
        said(apply_tool().with_title("Patch").destructive(true).open_world(false)),
        (Some("Patch".to_owned()), Some(true), Some(false))
    );
}

#[test]
fn an_output_schema_is_that_of_what_a_success_serializes_to() {
    let schema = |tool: Tool| tool.output_schema().cloned().unwrap();
    assert_eq!(schema(weather_tool())["required"], json!(["degrees"]));
    assert_eq!(schema(note_tool()), json!({ "type": "string" }));
    assert_eq!(schema(drop_table_tool())["type"], "array");
    assert_eq!(apply_tool().output_schema(), None);
    let error = Registry::builder().tool(apply_tool().with_output_schema(json!({ "type": 7 }))).build().unwrap_err();
    assert!(error.to_string().contains("its output schema is unusable"), "{error}");
}

#[tokio::test]
async fn a_freeform_tool_gets_its_text_unchanged_and_claims_by_it() {
    let session = session(module_path!()).build().unwrap();
    assert_eq!(
        session.plan([Call::freeform("", "apply", "a\nb")]).calls()[0].access().unwrap().to_string(),
        "write fs/a, write fs/b"
    );
    for text in ["\"quoted\" \\n\t é\n", r#"{"input":"x"}"#, "null", ""] {
        assert_eq!(session.run([Call::freeform("", "apply", text)]).await[0].text(), text);
    }
    let error = Registry::builder().tool(note_tool().freeform(true)).build().unwrap_err();
    assert!(error.to_string().ends_with("its one parameter must be a string named `input`"), "{error}");
}
