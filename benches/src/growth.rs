//! Work that is easy to make quadratic, at one size and at ten times that.

use std::sync::{Arc, RwLock};

use serde_json::{Value, json};
use tokio::runtime::Builder;
use tool_runtime::{Call, CallHandle, Claim, Registry, Session, Snapshot, Status, Tool, tool};

use crate::measure::{Rounds, brief, heading, one_thread, row, time};

/// Hold many keys, and make a call for each.
#[tool(access = Vec::from_iter((0..keys).map(|key| Claim::read("store").key(key))))]
async fn parent(#[call] call: &CallHandle, keys: usize) -> bool {
    call.session().run(keyed("child", keys)).await.iter().all(|outcome| outcome.status() == Status::Ok)
}

/// Read one key.
#[tool(concurrency = "read", group = "store", key = key)]
async fn child(key: usize) {}

/// Count this call.
#[tool(concurrency = "read")]
async fn count(#[context] calls: Snapshot<usize>) {
    calls.update(|calls| *calls += 1);
}

/// Block until the gate opens.
#[tool(blocking, group = "store", key = key, timeout = "1ms")]
fn stuck(#[state] gate: &RwLock<()>, key: usize) {
    drop(gate.read());
}

/// Fail in the middle of writing a file.
#[tool(group = "fs", path = path)]
async fn broken(path: &str) {
    // Unlike `panic!`, this prints nothing.
    std::panic::resume_unwind(Box::new("broken"));
}

fn keyed(tool: &str, count: usize) -> Vec<Call> {
    (0..count).map(|key| Call::new("id", tool, format!(r#"{{"key":{key}}}"#))).collect()
}

fn session(gate: Arc<RwLock<()>>) -> Session {
    let registry = Registry::builder().module(module_path!()).build().unwrap();
    Session::builder(&registry).state_arc(gate).context(0_usize).build().unwrap()
}

fn select(size: usize) -> f64 {
    let names = Vec::from_iter((0..size).map(|n| format!("tool_{n}")));
    let tool = |name| Tool::dynamic(name, "Echo.", json!({}), async |value: Value| Ok::<_, String>(value)).unwrap();
    let registry = Registry::builder().tools(names.iter().map(tool)).build().unwrap();
    time(|| registry.select(&names).unwrap())
}

fn children(size: usize) -> f64 {
    let (runtime, session) = (one_thread(), session(Arc::default()));
    let call = Call::new("id", "parent", json!({ "keys": size }).to_string());
    time(|| assert_eq!(runtime.block_on(session.run([call]))[0].text(), "true"))
}

fn open_turns(size: usize) -> f64 {
    let (runtime, session) = (one_thread(), session(Arc::default()));
    time(|| {
        runtime.block_on(async {
            let mut turns = Vec::from_iter((0..size).map(|_| session.turn()));
            turns.iter_mut().for_each(|turn| turn.submit(Call::new("id", "count", "{}")));
            for turn in turns {
                turn.finish().await;
            }
        });
        assert_eq!(*session.context::<usize>().unwrap(), size);
    })
}

fn timeouts(size: usize) -> f64 {
    let runtime = Builder::new_current_thread().enable_time().max_blocking_threads(size).build().unwrap();
    let gate = Arc::new(RwLock::new(()));
    let (session, _closed) = (session(gate.clone()), gate.write());
    let calls = [keyed("stuck", size), keyed("child", size)].concat();
    time(|| assert!(runtime.block_on(session.run(calls))[size..].iter().all(|read| read.status() == Status::Skipped)))
}

fn deep_faults(size: usize) -> f64 {
    let (runtime, session) = (one_thread(), session(Arc::default()));
    let call = |n| Call::new("id", "broken", json!({ "path": format!("{n}{}", "/a".repeat(size - 1)) }).to_string());
    let calls = Vec::from_iter((0..200).map(call));
    time(|| assert_eq!(runtime.block_on(session.run(calls))[199].status(), Status::Panicked))
}

pub fn run() {
    let works = [
        ("`Registry::select` of n tools", 1000, select as fn(usize) -> f64),
        ("n child calls under a parent with n claims", 1000, children),
        ("n open turns, each with a queued update of a context", 1000, open_turns),
        ("n blocking calls that time out, each with a dependant", 200, timeouts),
        ("200 writers cut short, on paths of n segments", 12, deep_faults),
    ];
    heading(&["Work", "n", "Time", "At 10 n, against n"]);
    for (title, size, work) in works {
        let rounds = Rounds::run(11, 2, |n| work([size, 10 * size][n]));
        row(title, [size.to_string(), brief(rounds.seconds(0)), format!("{:.1}×", rounds.ratio(1, 0))]);
    }
}
