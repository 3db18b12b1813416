//! Titles, hints and output schemas, served and imported.

use serde_json::{Value, json};
use tool_runtime::mcp::{Import, Server};
use tool_runtime::{Decision, Output, Registry, Session, Tool};

use crate::http::{Peer, call};
use crate::{fixture, session};

/// A tool that returns its argument `text`.
fn returning(name: &str, schema: Value) -> Tool {
    let echo = |arguments: Value, _| async move { Ok::<_, String>(Output::new(arguments["text"].as_str().unwrap())) };
    Tool::dynamic_with_call(name, "Echo.", json!({}), echo).unwrap().with_output_schema(schema)
}

async fn served(session: Session) -> Peer {
    let listener = Server::new(session).listen(0).await.unwrap();
    let url = listener.url();
    tokio::spawn(listener.serve());
    Peer::new(&reqwest::Client::new(), &url).await
}

#[tokio::test]
async fn a_result_is_structured_if_it_fits_its_schema_and_else_says_why_not() {
    let list = json!({ "type": "array", "items": { "$ref": "#/$defs/n" }, "$defs": { "n": { "type": "integer" } } });
    let tools = [
        returning("list", list).max_result_bytes(200),
        returning("object", json!({ "type": "object", "required": ["n"] })).with_title("An object").destructive(false),
        returning("text", json!({ "type": "string" })),
    ];
    let peer = served(Session::builder(&Registry::builder().tools(tools).build().unwrap()).build().unwrap()).await;
    let listed = peer.ask(json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/list" })).await;
    let entry = |name| listed["tools"].as_array().unwrap().iter().find(|entry| entry["name"] == name).unwrap();
    assert_eq!(entry("object")["title"], "An object");
    assert_eq!(
        entry("object")["annotations"],
        json!({ "title": "An object", "readOnlyHint": false, "destructiveHint": false })
    );

    let result =
        async |name: &str, text: &str| peer.ask(call(json!({ "name": name, "arguments": { "text": text } }))).await;
    let fitting = [
        ("list", "[1]", json!({ "result": [1] })),
        ("object", r#"{"n":1}"#, json!({ "n": 1 })),
        ("text", "7", json!({ "result": "7" })),
        ("text", "", json!({ "result": "" })),
    ];
    for (name, text, expected) in fitting {
        let result = result(name, text).await;
        assert_eq!((&result["structuredContent"], &result["content"][0]["text"]), (&expected, &json!(text)));
        assert!(jsonschema::is_valid(&entry(name)["outputSchema"], &expected));
    }
    let long = json!(vec![1; 200]).to_string();
    for (text, why) in [("[true]", "its result does not fit"), (&*long, "its result was cut")] {
        let result = result("list", text).await;
        assert!(result["isError"] == true && result.get("structuredContent").is_none(), "{result}");
        assert!(result["content"][0]["text"].as_str().unwrap().starts_with(&format!("The call succeeded, but {why}")));
    }
}

#[tokio::test]
async fn what_is_imported_can_be_served_again_and_a_bad_output_schema_costs_no_tool() {
    let import = async |entry: Value| {
        let mut command = fixture("puppet");
        command.env("ENTRY", entry.to_string());
        Import::command("puppet", command).connect().await.unwrap()
    };
    let hints = json!({ "title": "Old", "destructiveHint": true, "openWorldHint": false });
    let broken = import(json!({ "name": "x", "annotations": hints, "outputSchema": { "type": 7 } })).await;
    let tool = &broken.tools()[1];
    assert_eq!((tool.title(), tool.destructive_hint(), tool.open_world_hint()), (Some("Old"), Some(true), Some(false)));
    assert_eq!(tool.output_schema(), None);

    let schema = json!({ "type": "object", "required": ["n"] });
    let imported = import(json!({ "name": "x", "title": "New", "annotations": hints, "outputSchema": schema })).await;
    assert_eq!((imported.tools()[1].title(), imported.tools()[1].output_schema()), (Some("New"), Some(&schema)));
    let reply = r#"{"jsonrpc":"2.0","id":$ID,"result":{"content":[{"type":"text","text":"One."}],"structuredContent":{"n":1}}}"#;
    let peer = served(session(&imported).build().unwrap()).await;
    let result = peer.ask(call(json!({ "name": "x", "arguments": { "lines": [reply] } }))).await;
    assert_eq!(result["structuredContent"], json!({ "n": 1 }));
}

#[tokio::test]
async fn a_call_that_would_pause_is_denied() {
    let tools = [returning("asks", json!({})).approval(|_| true), Tool::external("locate", "Ask.", json!({})).unwrap()];
    let builder = Session::builder(&Registry::builder().tools(tools).build().unwrap());
    let peer = served(builder.approver(|_| async { Decision::defer() }).build().unwrap()).await;
    for name in ["asks", "locate"] {
        let result = peer.ask(call(json!({ "name": name, "arguments": {} }))).await;
        let text = result["content"][0]["text"].as_str().unwrap();
        assert!(result["isError"] == true && text.starts_with("Not run: the call was denied: it would have to pause"));
    }
}
