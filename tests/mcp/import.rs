//! Importing a child process.

use std::time::Duration;

use tool_runtime::mcp::Import;
use tool_runtime::{Call, Claim, Decision, Status};

use crate::{appears, bare, fixture, session};

fn mock() -> Import {
    Import::command("mock", fixture("mock"))
}

#[tokio::test]
async fn every_page_is_read_and_an_unusable_tool_costs_no_other() {
    let imported = mock().prefix("m_").connect().await.unwrap();
    let names = Vec::from_iter(imported.tools().iter().map(|tool| tool.name()));
    assert_eq!(names, ["m_kv.count", "m_wipe", "m_hang", "m_die", "m_mixed", "m_structured", "m_refuse"]);
    let problems = Vec::from_iter(
        imported.unusable().iter().map(|problem| problem.to_string().split('`').nth(1).unwrap().to_owned()),
    );
    assert_eq!(problems, ["m_broken", "m_boolean", "hang"]);

    let outcomes = session(&imported).build().unwrap().run(["m_mixed", "m_structured", "m_refuse"].map(bare)).await;
    let expected = [
        (Status::Failed, "One.\n[content of audio/wav was left out]\nTwo."),
        (Status::Ok, r#"{"n":1}"#),
        (Status::Failed, "the MCP server refused the call: not here"),
    ];
    assert_eq!(Vec::from_iter(outcomes.iter().map(|outcome| (outcome.status(), outcome.text()))), expected);
    assert_eq!(outcomes[0].images()[0].data(), b"PNG");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dependent_call_is_sent_only_after_the_reply_before_it() {
    let session = session(&mock().connect().await.unwrap()).build().unwrap();
    assert!(
        session
            .run(["kv.count", "wipe"].repeat(20).into_iter().map(bare))
            .await
            .iter()
            .all(|outcome| outcome.text() == "1")
    );
}

#[tokio::test]
async fn a_hint_counts_only_if_trusted_and_never_spares_approval() {
    for (trusted, claim) in [(false, "write mock"), (true, "read mock")] {
        let import = mock().trust_hints(trusted).configure("wipe", |tool| tool.approval(|_| true));
        let import = import.configure("kv.count", |tool| tool.access(|args| Claim::write("fs").key(&args["n"])));
        let session =
            session(&import.connect().await.unwrap()).approver(|_| async { Decision::deny("no") }).build().unwrap();
        let plan = session.plan([bare("wipe"), Call::new("", "kv.count", r#"{"n":1}"#)]);
        assert_eq!(
            Vec::from_iter(plan.calls().iter().map(|planned| planned.access().unwrap().to_string())),
            [claim, "write fs/1"]
        );
        assert_eq!(session.run([bare("wipe")]).await[0].status(), Status::Denied);
    }
}

#[tokio::test]
async fn a_server_that_hangs_or_dies_gives_each_call_an_outcome() {
    let imported = mock().configure("hang", |tool| tool.timeout(Duration::from_millis(50))).connect().await.unwrap();
    let session = session(&imported).build().unwrap();
    let statuses = async |names: [&str; 2]| {
        Vec::from_iter(session.run(names.map(bare)).await.iter().map(|outcome| outcome.status()))
    };
    assert_eq!(statuses(["hang", "wipe"]).await, [Status::TimedOut, Status::Skipped]);
    assert_eq!(statuses(["wipe", "die"]).await, [Status::Ok, Status::Failed]);
    assert_eq!(statuses(["wipe", "wipe"]).await, [Status::Failed; 2]);
}

#[tokio::test]
async fn a_write_in_which_the_server_dies_is_unknown_and_later_calls_were_never_sent() {
    let session = session(&mock().connect().await.unwrap()).build().unwrap();
    let outcomes = session.run(["die", "wipe"].map(bare)).await;
    assert_eq!([outcomes[0].status(), outcomes[1].status()], [Status::Failed, Status::Skipped]);
    assert!(outcomes[0].text().ends_with("may have taken effect: Transport closed"), "{outcomes:?}");
    let later = session.run([bare("wipe")]).await;
    assert_eq!(later[0].text(), "Not run: the MCP server is gone, so the call was never sent.");
}

#[tokio::test]
async fn a_server_that_is_let_go_has_time_to_exit_by_itself() {
    let (folder, mut command) = (tempfile::tempdir().unwrap(), std::process::Command::new("sh"));
    let exited = folder.path().join("exited");
    command.args(["-c", r#""$0" puppet; sleep 0.1; : >"$1""#, env!("CARGO_BIN_EXE_mcp-fixture")]).arg(&exited);
    drop(Import::command("puppet", command).connect().await.unwrap());
    tokio::time::timeout(Duration::from_secs(15), appears(&exited)).await.expect("it was killed");
}

#[tokio::test]
async fn a_server_that_exits_at_discovery_is_started_again_for_the_older_handshake() {
    assert_eq!(Import::command("old", fixture("old-puppet")).connect().await.unwrap().tools().len(), 1);
}

#[tokio::test]
async fn a_cursor_that_never_advances_ends_the_list_and_an_endless_list_is_an_error() {
    let with = async |cursor: &str| {
        let mut command = fixture("puppet");
        command.arg(cursor);
        Import::command("puppet", command).connect().await
    };
    for cursor in ["2", ""] {
        let imported = with(cursor).await.unwrap();
        assert_eq!((imported.tools().len(), imported.unusable().len()), (1, 0));
    }
    assert!(with("$ID").await.unwrap_err().to_string().ends_with("its list of tools has over 1000 pages"));
}

#[tokio::test]
async fn a_server_that_cannot_be_imported_says_why() {
    let error = async |import: Import| import.connect().await.unwrap_err().to_string();
    assert!(
        error(Import::command("x", std::process::Command::new("no-such-program")))
            .await
            .contains("\"no-such-program\" cannot be started")
    );
    assert!(error(Import::command("x", fixture("exit"))).await.starts_with("the MCP server `x` cannot be imported"));
    assert!(error(mock().configure("wype", |tool| tool)).await.ends_with("it has no tool `wype` to configure"));
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let import =
        Import::url("x", format!("http://{}/mcp", silent.local_addr().unwrap())).timeout(Duration::from_millis(50));
    assert!(error(import).await.ends_with("no answer within 50ms"));
}
