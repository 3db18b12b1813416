//! The file tools that the examples share.

use std::path::Path;

use serde_json::{Value, json};
use tool_runtime::testing::Checker;
use tool_runtime::{Call, Decision, Registry, Session, SessionBuilder, Status};

use crate::files::Files;

fn session(dir: &Path) -> SessionBuilder {
    let registry = Registry::builder().module("examples::files").build().unwrap();
    Files::open(dir).unwrap().session(&registry).approver(|_| async { Decision::allow() })
}

pub fn call(name: &str, arguments: Value) -> Call {
    Call::new("", name, arguments.to_string())
}

pub fn write(path: impl AsRef<Path>, content: &str) -> Call {
    call("write_file", json!({ "path": path.as_ref(), "content": content }))
}

fn work() -> [Call; 8] {
    [
        write("src/a.txt", "one\ntwo"),
        write("b.txt", "two"),
        call("edit_file", json!({ "path": "./src/a.txt", "old": "one", "new": "three" })),
        call("edit_file", json!({ "path": "src/a.txt", "old": "t", "new": "" })),
        call("read_file", json!({ "path": "src/../b.txt" })),
        call("grep", json!({ "pattern": "^t", "path": "src" })),
        write("c.txt", ""),
        call("list_dir", json!({})),
    ]
}

#[tokio::test]
async fn they_write_edit_read_search_and_list() {
    let dir = tempfile::tempdir().unwrap();
    let outcomes = session(dir.path()).build().unwrap().run(work()).await;
    let expected = [
        "`old` occurs 2 times in src/a.txt, and must occur once",
        "two",
        "src/a.txt:1: three\nsrc/a.txt:2: two",
        "wrote 0 bytes to c.txt",
        "b.txt\nc.txt\nsrc/",
    ];
    assert_eq!(Vec::from_iter(outcomes[3..].iter().map(|outcome| outcome.text())), expected);
}

#[test]
fn their_declarations_are_true() {
    let fresh = async || {
        let dir = tempfile::tempdir().unwrap();
        session(dir.path()).state(dir)
    };
    let observe = async |session: Session| {
        let dir = session.state::<tempfile::TempDir>().unwrap();
        ["src/a.txt", "b.txt", "c.txt"].map(|path| std::fs::read(dir.path().join(path)).ok())
    };
    assert!(
        Checker::new(work()).check(fresh, observe).is_ok_and(|coverage| coverage.runs > 100 && coverage.untried == 0)
    );
}

#[cfg(unix)]
#[tokio::test]
async fn they_cannot_leave_their_directory_even_through_a_link() {
    let outer = tempfile::tempdir().unwrap();
    let outer = outer.path().canonicalize().unwrap();
    let (inner, secret) = (outer.join("inner"), outer.join("secret"));
    std::fs::create_dir(&inner).unwrap();
    std::fs::write(&secret, "hunter2").unwrap();
    for (target, link) in [(&secret, "file"), (&outer, "dir"), (&outer.join("new"), "dangling")] {
        std::os::unix::fs::symlink(target, inner.join(link)).unwrap();
    }
    let session = session(&inner).build().unwrap();
    for path in ["../secret", secret.to_str().unwrap(), "file", "dir/secret", "dir/made/new", "dangling"] {
        let others = ["read_file", "list_dir"].map(|name| call(name, json!({ "path": path })));
        let outcomes = session.run([write(path, "x")].into_iter().chain(others)).await;
        assert!(outcomes.iter().all(|outcome| outcome.status() == Status::Failed), "{path}: {outcomes:?}");
    }
    let outcomes = session.run([call("grep", json!({ "pattern": "hunter" })), write(inner.join("a"), "x")]).await;
    assert_eq!(
        [outcomes[0].text(), outcomes[1].text()],
        ["no line matches\n[3 entries could not be read as text]", "wrote 1 bytes to a"]
    );
    assert_eq!((std::fs::read_to_string(secret).unwrap().as_str(), outer.read_dir().unwrap().count()), ("hunter2", 2));
}
