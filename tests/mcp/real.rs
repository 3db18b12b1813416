//! Servers from the package registries, as their makers publish them.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tool_runtime::mcp::Import;
use tool_runtime::{Call, Session, Status};

use crate::rules::assert_acceptable;

/// Imports a `program` under `tests/interop`, all of whose tools must be usable with every provider.
async fn import(program: &str, folder: &Path, arguments: &[&OsStr]) -> Session {
    let mut command = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/interop").join(program));
    command.args(arguments).current_dir(folder).env("MEMORY_FILE_PATH", folder.join("memory")).stderr(Stdio::null());
    let imported = Import::command("real", command).inherit_env(false).trust_hints(true).connect().await.unwrap();
    assert!(imported.unusable().is_empty(), "{:?}", imported.unusable());
    let session = crate::session(&imported).build().unwrap();
    assert_acceptable(session.registry());
    println!("{program}: {} tools", imported.tools().len());
    session
}

fn call(name: &str, arguments: Value) -> Call {
    Call::new("", name, arguments.to_string())
}

async fn text(session: &Session, name: &str, arguments: Value) -> String {
    let outcome = session.run([call(name, arguments)]).await.remove(0);
    assert_eq!(outcome.status(), Status::Ok, "{outcome:?}");
    outcome.text().to_owned()
}

#[tokio::test]
#[ignore = "needs `npm ci` in tests/interop"]
async fn filesystem() {
    let folder = tempfile::tempdir().unwrap();
    let session = import("node_modules/.bin/mcp-server-filesystem", folder.path(), &[folder.path().as_ref()]).await;
    assert!(session.registry().iter().any(|tool| tool.is_read_only()));
    let path = folder.path().join("a.txt");
    let pair = |n: u32| {
        let write = call("write_file", json!({ "path": path, "content": n.to_string() }));
        [write, call("read_text_file", json!({ "path": path }))]
    };
    let outcomes = session.run((0..20).flat_map(pair)).await;
    assert!(outcomes.iter().skip(1).step_by(2).map(|outcome| outcome.text().parse::<u32>().unwrap()).eq(0..20));
}

#[tokio::test]
#[ignore = "needs `npm ci` in tests/interop"]
async fn memory() {
    let folder = tempfile::tempdir().unwrap();
    let session = import("node_modules/.bin/mcp-server-memory", folder.path(), &[]).await;
    let entities = json!([{ "name": "tea", "entityType": "drink", "observations": ["hot"] }]);
    text(&session, "create_entities", json!({ "entities": entities })).await;
    let graph = text(&session, "read_graph", json!({})).await;
    assert_eq!(graph.parse::<Value>().unwrap()["entities"], entities);
}

#[tokio::test]
#[ignore = "needs `npm ci` in tests/interop"]
async fn everything() {
    let folder = tempfile::tempdir().unwrap();
    let session = import("node_modules/.bin/mcp-server-everything", folder.path(), &[]).await;
    assert!(text(&session, "get-sum", json!({ "a": 2, "b": "3" })).await.contains('5'));
    assert!(session.run([crate::bare("get-tiny-image")]).await[0].images()[0].data().starts_with(b"\x89PNG"));
}

#[tokio::test]
#[ignore = "needs requirements.txt installed in tests/interop/.venv"]
async fn git() {
    let folder = tempfile::tempdir().unwrap();
    assert!(Command::new("git").args(["init", "--quiet"]).arg(folder.path()).status().unwrap().success());
    std::fs::write(folder.path().join("new.txt"), "").unwrap();
    let session = import(".venv/bin/mcp-server-git", folder.path(), &[]).await;
    assert!(text(&session, "git_status", json!({ "repo_path": folder.path() })).await.contains("new.txt"));
}

#[tokio::test]
#[ignore = "needs requirements.txt installed in tests/interop/.venv"]
async fn time() {
    let folder = tempfile::tempdir().unwrap();
    let session = import(".venv/bin/mcp-server-time", folder.path(), &[]).await;
    let noon = json!({ "source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo" });
    assert!(text(&session, "convert_time", noon).await.contains("T21:00:00+09:00"));
}
