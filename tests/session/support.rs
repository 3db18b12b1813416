//! A store, and tools of every kind over it.

use std::collections::BTreeMap;
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;
use tool_runtime::{
    Access, Call, CallHandle, Checkpoint, Claim, Decision, EventKind, Events, Outcome, Registry, Session,
    SessionBuilder, Status, tool,
};

#[derive(Default)]
pub struct Store(pub Mutex<BTreeMap<String, String>>);

/// Write a value, slowly.
#[tool(group = "store")]
async fn slow_write(#[state] store: &Store, key: String, value: String) -> &'static str {
    sleep(50).await;
    store.0.lock().unwrap().insert(key, value);
    "written"
}

/// Read a value.
#[tool(concurrency = "read", group = "store")]
async fn read_back(#[state] store: &Store, key: &str) -> Result<String, &'static str> {
    store.0.lock().unwrap().get(key).cloned().ok_or("no such key")
}

/// Hold `claims` for `ms`, and end as `then` says.
#[tool(access = access(claims), approval = then == "ask")]
async fn work(
    #[call] call: &CallHandle,
    claims: &str,
    ms: u64,
    #[arg(default = "ok")] then: &str,
) -> Result<String, String> {
    match then {
        "heed" => drop(tokio::time::timeout(Duration::from_millis(ms), call.cancelled()).await),
        _ if ms > 0 => sleep(ms).await,
        _ => {}
    }
    match then {
        "fail" => Err("it failed".to_owned()),
        "panic" => panic!("it broke"),
        _ => Ok(claims.to_owned()),
    }
}

/// Reads `exclusive`, `read`, or claims such as `r:fs/src w:db`.
pub fn access(claims: &str) -> Access {
    let claim = |word: &str| {
        let (group, path) = word[2..].split_once('/').unwrap_or((&word[2..], ""));
        if word.starts_with("w:") { Claim::write(group) } else { Claim::read(group) }.path(path)
    };
    match claims {
        "exclusive" => Access::exclusive(),
        "read" => Access::read(),
        _ => claims.split_whitespace().map(claim).collect(),
    }
}

pub async fn sleep(ms: u64) {
    tokio::time::sleep(Duration::from_millis(ms)).await;
}

pub fn millis(ms: u64) -> Duration {
    Duration::from_millis(ms)
}

pub fn call(name: &str, arguments: Value) -> Call {
    Call::new("id", name, arguments.to_string())
}

pub fn put(key: &str, value: &str) -> Call {
    call("slow_write", json!({ "key": key, "value": value }))
}

pub fn get(key: &str) -> Call {
    call("read_back", json!({ "key": key }))
}

pub fn hold(claims: &str, ms: u64) -> Call {
    hold_then(claims, ms, "ok")
}

pub fn hold_then(claims: &str, ms: u64, then: &str) -> Call {
    call("work", json!({ "claims": claims, "ms": ms, "then": then }))
}

/// A session over the tools here and those of `module`, which approves everything.
pub fn with(module: &str) -> SessionBuilder {
    let registry = Registry::builder().module(module_path!()).module(module).build().unwrap();
    Session::builder(&registry).state(Store::default()).approver(|_| async { Decision::allow() })
}

pub fn builder() -> SessionBuilder {
    with(module_path!())
}

pub fn session() -> Session {
    builder().build().unwrap()
}

/// A session whose approver defers every call that it is asked about.
pub fn deferring(builder: SessionBuilder) -> Session {
    builder.approver(|_| async { Decision::defer() }).build().unwrap()
}

/// A checkpoint of `calls` that has gone as far as it can, and then through JSON.
pub async fn paused(session: &Session, calls: impl IntoIterator<Item = Call>) -> Checkpoint {
    let mut checkpoint = Checkpoint::new(calls);
    advance(session, &mut checkpoint).await;
    checkpoint
}

/// Advances, and makes the trip through JSON, which changes nothing. Returns the statuses.
pub async fn advance(session: &Session, checkpoint: &mut Checkpoint) -> Vec<Status> {
    session.advance(checkpoint).await;
    let loaded: Checkpoint = serde_json::from_str(&serde_json::to_string(checkpoint).unwrap()).unwrap();
    assert_eq!(loaded, *checkpoint);
    *checkpoint = loaded;
    statuses(checkpoint.outcomes())
}

pub fn awaiting(checkpoint: &Checkpoint) -> Vec<usize> {
    checkpoint.awaiting().map(|(position, _)| position).collect()
}

pub fn statuses(outcomes: &[Outcome]) -> Vec<Status> {
    outcomes.iter().map(Outcome::status).collect()
}

pub fn texts(outcomes: &[Outcome]) -> Vec<&str> {
    outcomes.iter().map(Outcome::text).collect()
}

/// The millisecond after `origin` at which each call that ran started, in call order.
pub fn start_times(events: &mut Events, origin: Instant) -> Vec<u128> {
    let started = events.drain().filter(|event| matches!(event.kind(), EventKind::Started { .. }));
    let times: BTreeMap<_, _> =
        started.map(|event| (event.number(), (event.time() - origin.into_std()).as_millis())).collect();
    times.into_values().collect()
}

/// Runs `calls`, and returns when each started. The clock must be paused.
pub async fn starts(session: &Session, calls: impl IntoIterator<Item = Call>) -> Vec<u128> {
    let (mut events, origin) = (session.events(), Instant::now());
    let outcomes = session.run(calls).await;
    assert!(outcomes.iter().all(|outcome| outcome.status() == Status::Ok), "{outcomes:?}");
    start_times(&mut events, origin)
}

/// Runs `test` on a thread of its own, so that a deadlock fails the test and does not hang it.
pub fn unless_stuck<T: Send + 'static>(test: impl FnOnce() -> T + Send + 'static) -> T {
    let (finish, finished) = mpsc::channel();
    std::thread::spawn(move || finish.send(test()));
    finished.recv_timeout(Duration::from_secs(60)).expect("the test ends, and does not panic")
}
