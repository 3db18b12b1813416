//! The agent's shell, patch and sub-agent.
#![cfg(unix)]

use std::path::Path;
use std::time::Duration;

use serde_json::json;
use tool_runtime::Status::{Denied, Failed, Invalid, Ok as Done, TimedOut, UnknownTool};
use tool_runtime::llm::{Agent, ScriptedModel};
use tool_runtime::testing::Checker;
use tool_runtime::{Call, Decision, EventKind, Registry, Session, SessionBuilder};

use crate::file_tools::{call, write};
use crate::files::Files;
use crate::shell::Commands;
use crate::task::Subagents;

/// Its sub-agents write within their directory, and then try to do more.
fn session(dir: &Path) -> SessionBuilder {
    let script =
        || ScriptedModel::new().calls([write("src/new", "x"), write("outside", "x"), shell("ls")]).text("Done.");
    let session = Files::open(dir).unwrap().session(&Registry::collect().unwrap()).state(Commands::Trusted);
    session
        .state(Subagents(Box::new(move |session| Agent::new(script(), session))))
        .approver(|_| async { Decision::allow() })
}

fn shell(command: &str) -> Call {
    call("shell", json!({ "command": command }))
}

fn patch(text: &str) -> Call {
    Call::freeform("", "apply_patch", text)
}

fn worker() -> Call {
    call("task", json!({ "agent_id": "worker", "prompt": "Work.", "path": "src" }))
}

#[test]
fn a_command_and_a_patch_claim_what_their_text_says() {
    let session = session(Path::new(".")).build().unwrap();
    let claims =
        |call| session.plan([call]).calls()[0].access().map(ToString::to_string).map_err(|outcome| outcome.status());
    assert_eq!(claims(shell("grep -r 'a b' src | wc -l")).unwrap(), "read fs");
    for command in
        ["rm a", "ls > a", "ls; rm a", "ls\nrm a", "ls | tee a", "echo $(rm a)", "echo `rm a`", "ls || rm a", ""]
    {
        assert_eq!(claims(shell(command)).unwrap(), "write everything", "{command}");
    }
    assert_eq!(claims(patch("*** Add File: a\n+x\n*** Update File: b/c\n-x")).unwrap(), "write fs/a, write fs/b/c");
    assert_eq!([patch(""), patch("+x"), patch("*** Add File: a\né")].map(claims), [const { Err(Invalid) }; 3]);
}

#[tokio::test]
async fn a_patch_changes_all_of_its_files_or_none() {
    let dir = tempfile::tempdir().unwrap();
    let update = |old| {
        patch(&format!(
            "*** Begin Patch\n*** Add File: {old}\n+new\n*** Update File: a\n@@\n one\n-{old}\n+2\n@@\n-four\n*** End Patch"
        ))
    };
    let calls = [write("a", "one\ntwo\n\nfour\n"), update("nine"), update("two"), shell("ls; cat a; exit 3")];
    let outcomes = session(dir.path()).build().unwrap().run(calls).await;
    assert_eq!(outcomes[1].text(), r#"["one", "nine"] occurs 0 times in a, and must occur once"#);
    assert_eq!((outcomes[3].status(), outcomes[3].text()), (Failed, "exit status: 3\na\ntwo\none\n2\n\n"));
}

#[tokio::test]
async fn nothing_that_a_command_started_is_left_after_its_end_a_timeout_or_a_cancel() {
    for (then, seconds, cancels, expected) in
        [("true", 60, false, Done), ("wait", 1, false, TimedOut), ("wait", 60, true, Failed)]
    {
        let dir = tempfile::tempdir().unwrap();
        let mut turn = session(dir.path()).build().unwrap().turn();
        let command = format!("sleep 600 & echo $! >next; mv next pid; {then}");
        turn.submit(call("shell", json!({ "command": command, "seconds": seconds })));
        while !dir.path().join("pid").exists() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        if cancels {
            turn.canceller().cancel();
        }
        assert_eq!(turn.finish().await[0].status(), expected);
        let pid = std::fs::read_to_string(dir.path().join("pid")).unwrap();
        let state = std::process::Command::new("ps").args(["-o", "stat=", "-p", pid.trim()]).output().unwrap().stdout;
        // It has closed its output, so it is gone, or exiting and not yet reaped.
        assert!(!state.starts_with(b"S"), "{}", String::from_utf8_lossy(&state));
    }
}

#[tokio::test]
async fn a_sub_agent_has_only_file_tools_and_its_own_directory() {
    let dir = tempfile::tempdir().unwrap();
    let session = session(dir.path()).build().unwrap();
    let mut events = session.events();
    assert_eq!(session.run([worker()]).await[0].text(), "Done.");
    let mut seen = Vec::from_iter(events.drain().filter_map(|event| match event.kind() {
        EventKind::Ended { outcome, .. } => Some((event.number(), outcome.status())),
        _ => None,
    }));
    seen.sort_by_key(|(number, _)| *number);
    assert_eq!(Vec::from_iter(seen.into_iter().map(|(_, status)| status)), [Done, Done, Done, Denied, UnknownTool]);
}

#[test]
fn their_declarations_are_true() {
    let calls = [
        write("a", "one\n"),
        patch("*** Add File: b\n+one"),
        worker(),
        patch("*** Update File: a\n-one\n+two\n*** Add File: c\n+three"),
        shell("cat a b | wc -c"),
        shell("ls src"),
        shell("cp a b"),
        call("read_file", json!({ "path": "b" })),
    ];
    let fresh = async || {
        let dir = tempfile::tempdir().unwrap();
        session(dir.path()).state(dir)
    };
    let observe = async |session: Session| {
        let dir = session.state::<tempfile::TempDir>().unwrap();
        ["a", "b", "c", "src/new", "outside"].map(|path| std::fs::read(dir.path().join(path)).ok())
    };
    assert_eq!(
        Checker::new(calls).check(fresh, observe).map(|coverage| (coverage.runs > 20, coverage.untried)).unwrap(),
        (true, 0)
    );
}
