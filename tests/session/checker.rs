//! The declaration checker.

use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::json;
use tool_runtime::testing::{Checker, Coverage, Finding};
use tool_runtime::{Call, Claim, Session, tool};

use crate::nesting::under;
use crate::support::*;

fn value(store: &Store, key: &str) -> String {
    store.0.lock().unwrap().get(key).cloned().unwrap_or_default()
}

/// Store a value under any claims.
#[tool(access = access(claims))]
async fn set(#[state] store: &Store, claims: &str, key: String, to: String) -> usize {
    store.0.lock().unwrap().insert(key, to);
    claims.len()
}

/// Write while declared to read.
#[tool(concurrency = "read")]
async fn false_reader(#[state] store: &Store) {
    sleep(50).await;
    store.0.lock().unwrap().insert("a".to_owned(), "changed".to_owned());
}

/// Copy, and claim the source alone.
#[tool(access = Claim::read("fs").path(from), blocking)]
fn peek_and_copy(#[state] store: &Store, from: &str, to: &str) -> String {
    value(store, from) + &value(store, to)
}

/// Move a value, and claim the source alone.
#[tool(group = "fs", path = from)]
async fn rename(#[state] store: &Store, from: &str, to: String) {
    let moved = value(store, from);
    store.0.lock().unwrap().insert(to, moved);
}

/// Copy a row, and claim the source alone.
#[tool(group = "rows", key = from)]
async fn merge(#[state] store: &Store, from: u32, into: u32) {
    let merged = value(store, &from.to_string()) + "+";
    store.0.lock().unwrap().insert(into.to_string(), merged);
}

/// Run a command, some of which write.
#[tool(concurrency = "read", when = command.starts_with("branch"))]
async fn shell(#[state] store: &Store, command: String) {
    if command != "branch" {
        store.0.lock().unwrap().insert("a".to_owned(), command);
    }
}

/// Add one, with a suspension between the read and the write.
#[tool(access = access(claims))]
async fn bump(#[state] store: &Store, #[state] lock: &tokio::sync::Mutex<()>, claims: &str, locked: bool) -> usize {
    sleep(claims.len() as u64).await;
    let _guard = if locked { Some(lock.lock().await) } else { None };
    let old = value(store, "n");
    sleep(1).await;
    store.0.lock().unwrap().insert("n".to_owned(), old + "+");
    0
}

/// Never give the same result twice.
#[tool(concurrency = "read")]
async fn ticket() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

fn check_with(checker: &Checker) -> Result<Coverage, Finding> {
    let registry = tool_runtime::Registry::builder()
        .module(module_path!())
        .module("session::support")
        .module("session::nesting")
        .build()
        .unwrap();
    let fresh = async || {
        let builder = Session::builder(&registry).state(Store::default()).state(tokio::sync::Mutex::new(()));
        builder
            .state(std::sync::OnceLock::<Session>::new())
            .timeout(millis(1))
            .approver(|_| async { tool_runtime::Decision::allow() })
    };
    checker.check(fresh, async |session| session.state::<Store>().unwrap().0.lock().unwrap().clone())
}

fn check(calls: impl IntoIterator<Item = Call>) -> Result<Coverage, Finding> {
    check_with(&Checker::new(calls))
}

/// The pair and the account of the race that `calls` must have.
fn race(calls: impl IntoIterator<Item = Call>) -> ((usize, usize), String) {
    match check(calls) {
        Err(Finding::Race { pair, account, .. }) => (pair, account),
        other => panic!("{other:?}"),
    }
}

fn set_call(claims: &str, key: &str, to: &str) -> Call {
    call("set", json!({ "claims": claims, "key": key, "to": to }))
}

fn bump_call(claims: &str, locked: bool) -> Call {
    call("bump", json!({ "claims": claims, "locked": locked }))
}

#[test]
fn it_catches_a_writer_declared_to_read_and_names_the_smallest_pair() {
    let calls = [hold("r:x", 5), put("b", "1"), call("false_reader", json!({})), get("b"), get("a"), hold("", 1)];
    let expected = r#"a declaration is false: these calls may overlap, and then differ from a serial run
  #3 false_reader {} (claims: read everything)
  #5 read_back {"key":"a"} (claims: read store)
schedule: #5 to its end, #3 to its end
the outcome of #5
  serial: ok: changed
  here:   failed: no such key
advice: `false_reader` is declared to read, but it changes the state; declare it as a writer, with `group = "store"` and no `concurrency`
reproduce with `.seed(7)`"#;
    assert_eq!(check_with(&Checker::new(calls).seed(7)).unwrap_err().to_string(), expected);
}

#[test]
fn it_catches_two_groups_over_one_store() {
    let (pair, advice) = race([put("a", "1"), set_call("w:cache", "a", "2")]);
    assert_eq!(pair, (0, 1));
    assert!(advice.ends_with("declare both with `group = \"store\"`"), "{advice}");
}

#[test]
fn it_catches_a_missing_second_path() {
    let paths = json!({ "from": "a", "to": "b" });
    let (pair, advice) =
        race([set_call("w:fs/a", "a", "1"), call("rename", paths.clone()), set_call("w:fs/b", "b", "2")]);
    assert_eq!(pair, (1, 2));
    assert!(
        advice.contains("`rename` also uses fs/b") && advice.contains("Claim::write(\"fs\").path(&to)"),
        "{advice}"
    );
    let (_, advice) = race([set_call("w:fs/b", "b", "2"), call("peek_and_copy", paths)]);
    assert!(advice.contains("Claim::read(\"fs\").path(&to)"), "{advice}");
}

#[test]
fn it_catches_a_condition_that_is_too_generous() {
    let shell = |command| call("shell", json!({ "command": command }));
    let (pair, advice) = race([shell("branch"), shell("branch new"), get("a")]);
    assert_eq!(pair, (1, 2));
    assert!(advice.contains("narrow its `when`"), "{advice}");
}

#[test]
fn it_catches_a_lost_update_between_calls_that_commute_when_run_whole() {
    let (_, account) = race([bump_call("", false), bump_call("w:long/sleep", false)]);
    assert!(account.contains("schedule: #1 for 1 step(s), #2 to its end, #1 to its end"), "{account}");
    assert!(account.contains(r#"serial: {"n": "++"}"#) && account.contains(r#"here:   {"n": "+"}"#), "{account}");
}

#[test]
fn it_sees_into_sub_agents() {
    let inner = || under("", &[bump_call("", false)]);
    assert_eq!(race([inner(), inner()]).0, (0, 1));
}

#[tokio::test]
async fn it_passes_true_declarations_even_inside_a_runtime() {
    let calls =
        [put("a", "1"), get("a"), get("b"), bump_call("", true), bump_call("", true), set_call("w:x", "x", "1")];
    assert!(check(calls).is_ok_and(|coverage| coverage.runs > 100 && coverage.untried == 0));
    assert_eq!(check([put("a", "1"), get("a")]).unwrap().runs, 0);
    let short = check_with(&Checker::new([hold("", 1), hold("", 1)]).max_runs(3)).unwrap();
    assert_eq!((short.runs, short.untried), (3, 1));
}

#[test]
fn it_says_when_serial_runs_differ_or_a_call_never_runs() {
    assert!(
        check([call("ticket", json!({}))])
            .unwrap_err()
            .to_string()
            .starts_with("the tools differ even between two serial runs")
    );
    assert!(matches!(check([get("a"), call("read_back", json!({}))]), Err(Finding::Unusable { call: 1, .. })));
}

#[test]
fn its_advice_for_a_group_of_keys_is_a_key() {
    let (_, account) = race([1, 2].map(|from| call("merge", json!({ "from": from, "into": from + 1 }))));
    assert!(account.contains("Claim::write(\"rows\").key(&into)"), "{account}");
}
