//! An imported server whose tools change, or that is restarted.

use std::time::Duration;

use serde_json::{Value, json};
use tool_runtime::Status::{Denied, Failed, Invalid, Ok as Done, Skipped};
use tool_runtime::mcp::{Import, Imported, Server};
use tool_runtime::{Call, Claim, Decision, Outcome, Registry, Session, Status, Tool};

use crate::{bare, fixture, listening, session};

const REPLY: &str = r#"{"jsonrpc":"2.0","id":$ID,"result":{"content":[{"type":"text","text":"$PID"}]}}"#;
const CHANGED: &str = r#"{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}"#;

fn names(imported: &Imported) -> Vec<&str> {
    imported.tools().iter().map(Tool::name).collect()
}

fn view(session: &Session, imported: &Imported) -> Session {
    session.with_registry(&Registry::builder().tools(imported.tools().to_vec()).build().unwrap()).unwrap()
}

fn statuses(outcomes: &[Outcome]) -> Vec<Status> {
    outcomes.iter().map(Outcome::status).collect()
}

/// Fails a test that would hang.
async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future).await.unwrap()
}

#[tokio::test]
async fn a_change_of_our_own_server_is_noticed_over_both_transports() {
    let (_server, url) = listening("http").await;
    for import in [Import::command("own", fixture("stdio")), Import::url("own", url)] {
        let mut imported = import.connect().await.unwrap();
        let (mut session, mut clone) = (session(&imported).build().unwrap(), imported.clone());
        session.run([Call::new("", "put", r#"{"value":3}"#)]).await;
        for kept in [["keep", "ones"], ["get", "keep"]] {
            assert!(!imported.has_changed());
            session.run([Call::new("", "keep", json!({ "names": kept }).to_string())]).await;
            soon(imported.changed()).await.unwrap();
            assert_eq!(names(&imported), kept);
            session = view(&session, &imported);
        }
        assert_eq!(session.run([bare("get")]).await[0].text(), "3", "the server has kept its state");
        soon(clone.changed()).await.unwrap();
        assert_eq!(names(&clone), names(&imported));
    }
}

#[tokio::test]
async fn a_server_promises_changes_only_if_it_can_make_them() {
    for can_change in [false, true] {
        let server = Server::new(Session::builder(&Registry::empty()).build().unwrap());
        let _list = can_change.then(|| server.tool_list());
        let listener = server.listen(0).await.unwrap();
        let greeting = crate::http::post(&reqwest::Client::new(), &listener.url(), crate::http::INITIALIZE).send();
        tokio::spawn(listener.serve());
        assert_eq!(greeting.await.unwrap().text().await.unwrap().contains(r#""listChanged":true"#), can_change);
    }
}

#[tokio::test]
async fn a_configured_tool_follows_its_server_and_keeps_what_was_set() {
    let entry = |field: &str, reads: bool| json!({ "name": "x", "description": field, "inputSchema": { "required": [field] }, "annotations": { "readOnlyHint": reads, "idempotentHint": true } });
    let mut command = fixture("puppet");
    command.env("ENTRY", entry("a", true).to_string());
    let import = Import::command("puppet", command).trust_hints(true);
    let import = import
        .configure("x", |tool| tool.approval(|_| true).with_title("Mine").regrouped("puppet", "own").idempotent(true));
    let mut imported = import.connect().await.unwrap();
    let session = session(&imported).approver(|_| async { Decision::deny("no") }).build().unwrap();
    let mut list = async |more: Value| {
        session.run([Call::new("", "say", json!({ "more": more, "lines": [CHANGED, REPLY] }).to_string())]).await;
        soon(imported.changed()).await.unwrap();
        view(&session, &imported)
    };
    assert!(list(json!([])).await.registry().get("x").is_none());
    let mut hinted = entry("c", false);
    hinted["name"] = "y".into();
    let changed = list(json!([entry("b", false), hinted])).await;
    assert_eq!(["x", "y"].map(|name| changed.registry().get(name).unwrap().is_idempotent()), [true, false]);
    let tool = changed.registry().get("x").unwrap();
    assert_eq!((tool.description(), tool.title(), tool.is_read_only()), ("b", Some("Mine"), false));
    let calls = [r#"{"b":1}"#, r#"{"a":1}"#].map(|arguments| Call::new("", "x", arguments));
    assert_eq!(changed.plan(calls.clone()).calls()[0].access(), Ok(&Claim::write("own").into()));
    assert_eq!(statuses(&changed.run(calls).await), [Denied, Invalid]);
}

#[tokio::test]
async fn a_server_that_died_is_noticed_and_restarted_for_the_same_session() {
    let mut imported = Import::command("mock", fixture("mock")).connect().await.unwrap();
    let session = session(&imported).build().unwrap();
    for _ in 0..2 {
        assert_eq!(statuses(&session.run(["die", "wipe"].map(bare)).await), [Failed, Skipped]);
        assert!(soon(imported.changed()).await.is_err() && imported.has_changed());
        imported.restart().await.unwrap();
        // Had `die` been sent again, the server would be gone.
        assert_eq!((statuses(&session.run([bare("wipe")]).await), imported.has_changed()), (vec![Done], false));
    }
}

#[tokio::test]
async fn a_restart_ends_the_old_process_and_sends_no_call_again() {
    let (folder, log) = (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
    let mut command = fixture("puppet");
    command.stderr(log.reopen().unwrap());
    let mut imported = Import::command("puppet", command).connect().await.unwrap();
    let session = session(&imported).build().unwrap();
    let say = |gate: &std::path::Path| {
        Call::new("", "say", json!({ "log": "x", "gate": gate, "lines": [REPLY] }).to_string())
    };
    let old = session.run([say(folder.path())]).await.remove(0);

    let restart = async {
        while std::fs::read(&log).unwrap() != b"xx" {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        imported.restart().await.unwrap();
    };
    let (stuck, ()) = soon(async { tokio::join!(session.run([say(&folder.path().join("never"))]), restart) }).await;
    assert!(stuck[0].status() == Failed && stuck[0].text().contains("may have taken effect"), "{stuck:?}");
    let new = session.run([say(folder.path())]).await.remove(0);
    assert!(new.status() == Done && new.text() != old.text());
    assert_eq!(std::fs::read(&log).unwrap(), b"xxx");
    assert!(!std::path::Path::new("/proc").join(old.text()).exists());
}

#[tokio::test]
async fn a_waiting_call_runs_after_a_restart_unless_one_before_it_was_lost() {
    for (calls, expected) in [(&["wipe"][..], &[Done][..]), (&["kv.count", "wipe"], &[Failed, Failed])] {
        let import = Import::command("mock", fixture("mock")).configure("wipe", |tool| tool.approval(|_| true));
        let imported = import.connect().await.unwrap();
        let restarted = imported.clone();
        let approver = move |_| {
            let mut restarted = restarted.clone();
            async move { restarted.restart().await.map(|()| Decision::allow()).unwrap() }
        };
        let session = session(&imported).approver(approver).build().unwrap();
        session.run([bare("die")]).await;
        assert_eq!(statuses(&session.run(calls.iter().copied().map(bare)).await), expected);
        assert_eq!(statuses(&session.run([bare("kv.count")]).await), [Done]);
    }
}

#[tokio::test]
async fn a_server_that_went_away_over_http_is_noticed_and_can_be_reached_again() {
    let first = crate::tools::server().listen(0).await.unwrap();
    let (url, serving) = (first.url(), tokio::spawn(first.serve()));
    let mut imported = Import::url("own", &url).connect().await.unwrap();
    let session = session(&imported).build().unwrap();
    serving.abort();
    serving.await.unwrap_err();
    assert!(soon(imported.changed()).await.is_err());
    assert!(imported.restart().await.is_err());

    let port = reqwest::Url::parse(&url).unwrap().port().unwrap();
    tokio::spawn(crate::tools::server().listen(port).await.unwrap().serve());
    imported.restart().await.unwrap();
    session.run([Call::new("", "keep", r#"{"names":["get"]}"#)]).await;
    soon(imported.changed()).await.unwrap();
    assert_eq!(names(&imported), ["get"]);
}
