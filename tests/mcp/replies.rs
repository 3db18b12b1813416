//! What becomes of all that an imported server can say, and of what it is given.

use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};
use tool_runtime::mcp::Import;
use tool_runtime::{Call, Claim, EventKind, Outcome, Registry, Session, Status, Tool};

use crate::{bare, fixture, listening, session};

fn puppet() -> Import {
    Import::command("puppet", fixture("puppet"))
}

async fn connected(import: Import) -> Session {
    session(&import.connect().await.unwrap()).build().unwrap()
}

/// A line in which `member` is `value`, which need not be JSON.
fn reply(member: &str, value: impl std::fmt::Display) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":$ID,"{member}":{value}}}"#)
}

fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

fn say(line: String) -> Call {
    Call::new("", "say", json!({ "lines": [line] }).to_string())
}

async fn result(session: &Session, result: impl std::fmt::Display) -> Outcome {
    session.run([say(reply("result", result))]).await.remove(0)
}

#[tokio::test]
async fn no_block_fails_a_result_and_structured_content_is_said_once() {
    let (session, rows) = (connected(puppet()).await, json!({ "rows": ["a", "b"] }));
    let cases = [
        (json!({ "content": [text("Saved as 17."), { "type": "chart" }] }), "Saved as 17.\n{\"type\":\"chart\"}"),
        (
            json!({ "content": [text("Found 2."), null], "structuredContent": rows }),
            "Found 2.\n{\"rows\":[\"a\",\"b\"]}",
        ),
        (json!({ "content": [text("")], "structuredContent": rows }), r#"{"rows":["a","b"]}"#),
        (
            json!({ "content": [text(r#"{ "rows": ["a", "b"] }"#)], "structuredContent": rows }),
            r#"{ "rows": ["a", "b"] }"#,
        ),
        (json!({ "content": [text("Done.")], "structuredContent": { "result": "Done." } }), "Done."),
        (json!({ "content": [text("1"), text("2")], "structuredContent": { "result": [1, 2] } }), "1\n2"),
        (json!({ "content": "Done." }), "Done."),
        (json!({ "content": null }), ""),
    ];
    for (given, expected) in cases {
        let outcome = result(&session, &given).await;
        assert_eq!((outcome.status(), outcome.text()), (Status::Ok, expected), "{given}");
    }
}

#[tokio::test]
async fn a_reply_that_serde_json_refuses_still_arrives() {
    let (_server, url) = listening("http-puppet").await;
    let deep = "[".repeat(200) + &"]".repeat(200);
    for import in [puppet(), Import::url("puppet", url)] {
        let session = connected(import).await;
        let cases = [
            (r#"{"content":[{"type":"text","text":"cut \ud83d"}]}"#.to_owned(), "cut \u{fffd}"),
            (
                r#"{"content":[],"structuredContent":[NaN,-Infinity,1e999,1]}"#.to_owned(),
                r#"["NaN","-Infinity","1e999",1]"#,
            ),
            (format!(r#"{{"content":[],"structuredContent":{deep}}}"#), "[[[["),
        ];
        for (given, expected) in cases {
            let outcome = result(&session, given).await;
            assert!(outcome.status() == Status::Ok && outcome.text().starts_with(expected), "{outcome:?}");
        }
    }
}

#[tokio::test]
async fn a_fault_of_the_server_is_no_refusal_and_its_dependants_are_skipped() {
    let session = connected(puppet()).await;
    let unknown = "the MCP server gave no result, so the call may have taken effect: no";
    let cases = [
        (json!({ "code": -32602, "message": "no" }), "the MCP server refused the call: no", Status::Ok),
        (json!({ "code": -32603, "message": "no" }), unknown, Status::Skipped),
        (json!({ "code": 500, "message": "no" }), unknown, Status::Skipped),
        (json!("no"), unknown, Status::Skipped),
    ];
    for (error, expected, next) in cases {
        let outcomes = session.run([say(reply("error", error)), say(reply("result", json!({ "content": [] })))]).await;
        assert_eq!((outcomes[0].status(), outcomes[0].text(), outcomes[1].status()), (Status::Failed, expected, next));
    }
}

#[tokio::test]
async fn progress_becomes_events_before_the_end_though_another_call_was_sent_meanwhile() {
    let session = connected(puppet().configure("say", |tool| tool.fixed_access(Claim::read("puppet")))).await;
    let (mut events, folder) = (session.events(), tempfile::tempdir().unwrap());
    let report = |done| {
        let params = format!(r#"{{"progressToken":$TOKEN,"progress":{done},"total":2,"message":"step"}}"#);
        format!(r#"{{"jsonrpc":"2.0","method":"notifications/progress","params":{params}}}"#)
    };
    let lines = [report(1), report(2), reply("result", json!({ "content": [] }))];
    let (gate, mut turn) = (folder.path().join("gate"), session.turn());
    turn.submit(Call::new("", "say", json!({ "lines": lines, "gate": gate }).to_string()));
    result(&session, json!({ "content": [] })).await;
    std::fs::write(gate, "").unwrap();
    turn.finish().await;
    let reports = events.drain().filter_map(|event| match event.kind() {
        EventKind::Progress { done, total, message, .. } => Some(format!("{done} of {total:?}: {message}")),
        _ => None,
    });
    assert_eq!(Vec::from_iter(reports), ["1 of Some(2.0): step", "2 of Some(2.0): step"]);
}

#[tokio::test]
async fn a_call_that_timed_out_keeps_its_claims_until_its_reply_or_for_five_seconds() {
    let local = Tool::dynamic("local", "Do nothing.", json!({}), |_| async { Ok::<_, String>(()) }).unwrap();
    let imported = puppet().configure("say", |tool| tool.timeout(Duration::from_millis(20))).connect().await.unwrap();
    let registry = Registry::builder().tools(imported.tools().to_vec()).tool(local.access(|_| Claim::write("puppet")));
    let session = Session::builder(&registry.build().unwrap()).build().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let late = json!({ "gate": folder.path().join("gate"), "lines": [reply("result", json!({ "content": [] }))] });

    assert_eq!(session.run([Call::new("", "say", late.to_string())]).await[0].status(), Status::TimedOut);
    let mut next = std::pin::pin!(session.run([bare("local")]));
    assert!(tokio::time::timeout(Duration::from_millis(20), &mut next).await.is_err());
    std::fs::write(folder.path().join("gate"), "").unwrap();
    assert_eq!(next.await[0].status(), Status::Ok);

    tokio::time::pause();
    assert_eq!(session.run([bare("say")]).await[0].status(), Status::TimedOut);
    let start = tokio::time::Instant::now();
    assert_eq!((session.run([bare("local")]).await[0].status(), start.elapsed().as_secs()), (Status::Ok, 5));
}

#[tokio::test]
async fn a_child_can_be_kept_from_the_environment() {
    for inherits in [true, false] {
        let mut command = fixture("puppet");
        command.env("OWN", "1").env_remove("HOME");
        let session = connected(Import::command("puppet", command).inherit_env(inherits)).await;
        let outcome = result(&session, json!({ "content": [text("$ENV")] })).await;
        let has = |name| outcome.text().split(' ').any(|own| own == name);
        assert_eq!(["CARGO_MANIFEST_DIR", "PATH", "OWN", "HOME"].map(has), [inherits, true, true, false]);
    }
}

#[tokio::test]
async fn the_log_of_a_child_goes_where_its_command_says_and_never_blocks_it() {
    let log = async |mut command: Command, to: Stdio, log: String| {
        command.stderr(to);
        let arguments = json!({ "log": log, "lines": [reply("result", json!({ "content": [] }))] });
        let session = connected(Import::command("puppet", command)).await;
        assert_eq!(session.run([Call::new("", "say", arguments.to_string())]).await[0].status(), Status::Ok);
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    log(fixture("puppet"), file.reopen().unwrap().into(), "working".to_owned()).await;
    assert_eq!(std::fs::read_to_string(file).unwrap(), "working");
    log(fixture("puppet"), Stdio::piped(), "x".repeat(1 << 20)).await;
}
