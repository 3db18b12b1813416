//! The tests that every back end of a store must pass.

use std::convert::Infallible;
use std::future::poll_fn;
use std::task::Poll;

use serde_json::json;
use tokio::task::JoinSet;

use crate::call::{Call, Resolution, TurnKey};
use crate::registry::Registry;
use crate::session::{Decision, Session};
use crate::store::Store;
use crate::tool::Tool;

/// Tries a [`Backend`](crate::store::Backend) of your own, through two stores over one database, as two processes
/// would have them. It uses journals with random keys, and deletes them.
///
/// It cannot kill a holder or cut the power, so test those yourself.
///
/// ```
/// # #[tokio::main]
/// # async fn main() {
/// let store = tool_runtime::store::Store::memory();
/// tool_runtime::testing::check_store(&store, &store).await;
/// # }
/// ```
///
/// # Panics
///
/// At the first promise that is broken, which it names.
pub async fn check_store(one: &Store, other: &Store) {
    let prefix = TurnKey::random().of_call(0);
    let key = |name: &str| format!("{prefix}{name}");
    commits_come_back_as_they_were(one, other, &key("commits")).await;
    a_commit_that_comes_again_is_kept_once(one, other, &key("again")).await;
    a_log_has_one_holder(one, other, &key("holder")).await;
    of_many_who_open_at_once_one_succeeds(one, other, &key("race")).await;
    a_key_is_any_text(one, other, &key("key")).await;
    a_turn_goes_on_through_the_other_store(one, other, &key("turn")).await;
    assert_eq!(listed(one, &prefix).await, [""; 0], "a deleted log is not listed");
}

async fn listed(store: &Store, prefix: &str) -> Vec<String> {
    store.list().await.expect("logs can be listed").into_iter().filter(|key| key.starts_with(prefix)).collect()
}

async fn read(store: &Store, key: &str) -> Vec<String> {
    store.0.read(key).await.expect("a log can be read")
}

async fn write(store: &Store, key: &str, commits: &[String]) {
    let mut log = store.0.open(key).await.expect("a log that nobody holds opens");
    drop(log.hold().await.expect("a log that was just opened is held"));
    for (number, commit) in (0..).zip(commits) {
        log.append(number, commit).await.expect("a holder can append");
    }
}

async fn delete(store: &Store, key: &str) {
    store.delete(key).await.expect("a log that nobody holds can be deleted");
    assert_eq!(read(store, key).await, [""; 0], "a deleted log is empty");
}

async fn commits_come_back_as_they_were(one: &Store, other: &Store, key: &str) {
    write(one, key, &[]).await;
    assert_eq!((read(other, key).await, listed(other, key).await), Default::default(), "an empty log is not listed");
    let odd = [r#"{"b": 1.0,  "a":"\u0000'; --"}"#.to_owned(), "é😀".repeat(1 << 19)];
    let commits = Vec::from_iter(odd.into_iter().chain((0..12).map(|number| number.to_string())));
    write(one, key, &commits).await;
    assert!(read(other, key).await == commits, "commits come back in order, byte for byte");
    assert_eq!(listed(other, key).await, [key], "a log with commits is listed");
    delete(other, key).await;
    write(one, key, &commits[2..3]).await;
    assert_eq!(read(one, key).await, commits[2..3], "a deleted log begins anew");
    delete(one, key).await;
}

async fn a_commit_that_comes_again_is_kept_once(one: &Store, other: &Store, key: &str) {
    let mut log = one.0.open(key).await.expect("a new log opens");
    for _ in 0..2 {
        log.append(0, "a").await.expect("a commit that comes again succeeds");
    }
    let mut dropped = log.append(1, "b");
    _ = poll_fn(|cx| Poll::Ready(dropped.as_mut().poll(cx).is_ready())).await;
    drop(dropped);
    log.append(1, "b").await.expect("a commit succeeds after its future was dropped");
    log.append(2, "c").await.expect("a holder can append");
    assert_eq!(read(other, key).await, ["a", "b", "c"], "a commit is kept once, and can be read while the log is held");
    drop(log);
    delete(one, key).await;
}

async fn a_log_has_one_holder(one: &Store, other: &Store, key: &str) {
    for holder in [one, other, other, one] {
        let journal = holder.open(key).await.expect("a log opens as soon as its holder is dropped");
        for store in [one, other] {
            assert!(store.open(key).await.is_err_and(|error| error.is_busy()), "a log that is held is busy");
            assert!(store.delete(key).await.is_err_and(|error| error.is_busy()), "a log that is held is not deleted");
        }
        drop(journal);
        let mut dropped = holder.0.open(key);
        _ = poll_fn(|cx| Poll::Ready(dropped.as_mut().poll(cx).is_ready())).await;
    }
}

async fn of_many_who_open_at_once_one_succeeds(one: &Store, other: &Store, key: &str) {
    for commits in [&[][..], &["a".to_owned()]] {
        write(one, key, commits).await;
        let stores = [one, other].into_iter().cycle().take(16).map(|store| (store.clone(), key.to_owned()));
        let opened =
            JoinSet::from_iter(stores.map(|(store, key)| async move { store.0.open(&key).await })).join_all().await;
        let count =
            |is_busy| opened.iter().filter(|log| log.as_ref().err().map(|error| error.is_busy()) == is_busy).count();
        assert_eq!((count(None), count(Some(true))), (1, 15), "one opens the log, and for the others it is busy");
    }
    delete(one, key).await;
}

async fn a_key_is_any_text(one: &Store, other: &Store, prefix: &str) {
    let long = String::from_iter((0..300).map(|number| TurnKey::random().of_call(number)));
    let ends = [
        "",
        " ",
        "a",
        "A",
        "%",
        "\0",
        "\0a",
        "'; DROP TABLE x; --",
        "/../é",
        "/../e\u{301}",
        &long,
        &format!("{long}."),
    ];
    let mut keys = Vec::from_iter(ends.map(|end| format!("{prefix}{end}")));
    keys.sort_unstable();
    for (number, key) in keys.iter().enumerate() {
        write(one, key, &[number.to_string()]).await;
    }
    assert!(listed(other, prefix).await == keys, "keys are listed as they were given");
    for (number, key) in keys.iter().enumerate() {
        assert_eq!(read(other, key).await, [number.to_string()], "keys that differ have their own logs");
        delete(other, key).await;
    }
}

async fn a_turn_goes_on_through_the_other_store(one: &Store, other: &Store, key: &str) {
    let echo = Tool::dynamic("echo", "Echo.", json!({}), async |arguments| Ok::<_, Infallible>(arguments));
    let tool = echo.expect("the tool is valid").approval(|arguments| arguments["ask"] == true);
    let registry = Registry::builder().tool(tool).build().expect("the registry is valid");
    let session = Session::builder(&registry).approver(async |_| Decision::defer()).build().expect("so is the session");
    let calls = ["{}", r#"{"ask":true}"#, "{}"].map(|arguments| Call::new("", "echo", arguments));

    let mut journal = one.open(key).await.expect("a new journal opens");
    let paused = journal.advance(&session, "turn", calls).await.expect("a turn advances");
    drop(journal);
    let mut journal = other.open(key).await.expect("a journal opens again");
    assert_eq!(journal.contents().turn("turn"), Some(&paused), "a journal has its turn as it paused");
    journal.resolve("turn", 1, Resolution::approve()).await.expect("a resolution is saved");
    let done = journal.resume(&session, "turn").await.expect("a turn resumes");
    let read = one.read(key).await.expect("a journal can be read");
    assert!(done.is_done() && read.turn("turn") == Some(&done), "a journal has its turn as it ended");
    drop(journal);
    delete(one, key).await;
}
