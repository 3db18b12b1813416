//! What is particular to a store in a file.

use std::fs;
use std::process::Command;

use rusqlite::Connection;
use tool_runtime::store::{Error, Store};
use tool_runtime::testing::check_store;

use crate::process::Folder;
use crate::support::*;

#[tokio::test]
async fn it_passes_the_suite_through_a_link_and_beside_a_users_tables() {
    let folder = tempfile::tempdir().unwrap();
    let [path, link] = ["agent.db", "link"].map(|name| folder.path().join(name));
    let own = Connection::open(&path).unwrap();
    own.execute_batch("CREATE TABLE journals (note); INSERT INTO journals VALUES ('mine')").unwrap();
    std::os::unix::fs::symlink(&path, &link).unwrap();
    let (one, other) = (Store::sqlite(&path).await.unwrap(), Store::sqlite(&link).await.unwrap());
    check_store(&one, &other).await;
    assert_eq!(many_journals(&one).await.len(), other.list().await.unwrap().len());
    assert_eq!(own.query_row("SELECT note FROM journals", [], |row| row.get::<_, String>(0)).unwrap(), "mine");
}

#[tokio::test]
async fn stores_that_start_at_once_make_the_tables_once() {
    for _ in 0..10 {
        let folder = tempfile::tempdir().unwrap();
        let all = tokio::task::JoinSet::from_iter((0..6).map(|_| Store::sqlite(folder.path().join("agent.db"))));
        for store in all.join_all().await {
            assert_eq!(store.unwrap().list().await.unwrap(), [""; 0]);
        }
    }
}

#[tokio::test]
async fn a_file_that_is_no_store_or_is_newer_is_refused_and_left_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let [notes, newer, nowhere] = ["notes.txt", "newer.db", "no/agent.db"].map(|name| folder.path().join(name));
    fs::write(&notes, "Buy milk.\n").unwrap();
    for (path, reason) in [(&*notes, "not a database"), (&nowhere, "unable to open"), (folder.path(), "unable to open")]
    {
        let error = Store::sqlite(path).await.unwrap_err().to_string();
        assert!(error.contains(path.to_str().unwrap()) && error.contains(reason), "{error}");
    }
    assert_eq!(fs::read_to_string(notes).unwrap(), "Buy milk.\n");

    Store::sqlite(&newer).await.unwrap();
    Connection::open(&newer).unwrap().execute("UPDATE tool_runtime_schema SET version = 2", []).unwrap();
    assert!(matches!(Store::sqlite(&newer).await, Err(Error::Newer { version: 2, .. })));
}

#[tokio::test]
async fn a_journal_that_could_not_be_given_up_is_given_up_later() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("agent.db");
    let (store, own) = (Store::sqlite(&path).await.unwrap(), Connection::open(&path).unwrap());
    let journal = store.open("chat").await.unwrap();
    let refuse = "CREATE TRIGGER refuse BEFORE DELETE ON tool_runtime_journals BEGIN SELECT RAISE(ABORT, 'no'); END";
    own.execute_batch(refuse).unwrap();
    let _keeps_the_lease = store.open("other").await.unwrap();
    drop(journal);
    // The store works in order, and tries again after each job.
    let rows = async || {
        for _ in 0..2 {
            store.list().await.unwrap();
        }
        own.query_row("SELECT count(*) FROM tool_runtime_journals", [], |row| row.get::<_, i64>(0)).unwrap()
    };
    assert_eq!(rows().await, 2);
    own.execute_batch("DROP TRIGGER refuse").unwrap();
    assert_eq!(rows().await, 1);
}

/// A limit on the size of its files stands for a full disk.
#[tokio::test]
async fn a_process_whose_disk_is_full_starts_nothing_that_is_not_saved() {
    let folder = Folder::new(&Vec::from_iter((0..40).map(|n| vec![call(&n.to_string(), "once", "w:a", 0)])));
    let place = folder.path("agent.db");
    let limited = r#"trap '' XFSZ; ulimit -f 256; exec "$@""#;
    let arguments =
        ["-c", limited, "sh", env!("CARGO_BIN_EXE_journal-fixture"), place.to_str().unwrap(), folder.key(), "0"];
    let output = String::from_utf8(Command::new("sh").args(arguments).output().unwrap().stdout).unwrap();
    assert!(output.starts_with("open\nthe store failed: ") && output.contains("disk"), "{output}");
    assert!((1..40).contains(&folder.told().matches("start").count()));

    let mut process = folder.start(place.to_str().unwrap(), 0);
    assert_eq!([process.line(), process.line()], ["open", "done"]);
    assert_eq!(folder.told().matches("start").count(), 40);
}
