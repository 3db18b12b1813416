//! Many calls in one turn, and many sessions on one registry.

use tool_runtime::{Call, Registry, Session, Status, tool};

use crate::measure::{Rounds, brief, heading, one_thread, row, threads, time};

/// Yield once, so that the calls behind have to queue.
#[tool(concurrency = "read")]
async fn read(key: usize) -> usize {
    tokio::task::yield_now().await;
    key
}

/// The same, alone.
#[tool]
async fn write(key: usize) -> usize {
    read(key).await
}

/// The same, on one key.
#[tool(group = "store", key = key)]
async fn keyed(key: usize) -> usize {
    read(key).await
}

fn registry() -> Registry {
    Registry::builder().module(module_path!()).build().unwrap()
}

fn calls(names: [&str; 2], count: usize) -> Vec<Call> {
    (0..count).map(|n| Call::new("id", names[n % 2], format!(r#"{{"key":{n}}}"#))).collect()
}

pub fn batches() {
    const SIZES: [usize; 3] = [1000, 10_000, 100_000];
    let (runtime, session) = (one_thread(), Session::builder(&registry()).build().unwrap());
    let mixes = [
        ("All readers", ["read"; 2]),
        ("All writers", ["write"; 2]),
        ("Distinct keys", ["keyed"; 2]),
        ("Keyed writers and readers of everything", ["keyed", "read"]),
    ];
    heading(&["Time a call, in a turn of", "1,000", "10,000", "100,000", "100,000 against 1,000"]);
    for (title, names) in mixes {
        let rounds = Rounds::run(11, 3, |n| {
            let turns = Vec::from_iter((0..SIZES[2] / SIZES[n]).map(|_| calls(names, SIZES[n])));
            time(|| {
                turns
                    .into_iter()
                    .for_each(|calls| assert_eq!(runtime.block_on(session.run(calls))[0].status(), Status::Ok))
            })
        });
        row(
            title,
            (0..3).map(|n| brief(rounds.seconds(n) / SIZES[2] as f64)).chain([format!("{:.2}×", rounds.ratio(2, 0))]),
        );
    }
}

pub fn sessions() {
    let (registry, runtimes) = (registry(), [threads(1), threads(2)]);
    let rounds = Rounds::run(11, 2, |n| {
        let converse = |registry: Registry| async move {
            let session = Session::builder(&registry).build().unwrap();
            for _ in 0..5 {
                assert_eq!(session.run(calls(["keyed", "read"], 4)).await[3].status(), Status::Ok);
            }
        };
        let all = || futures_util::future::join_all((0..10_000).map(|_| runtimes[n].spawn(converse(registry.clone()))));
        time(|| assert!(runtimes[n].block_on(all()).iter().all(Result::is_ok)))
    });
    heading(&["", "1 thread", "2 threads", "Speed-up"]);
    row(
        "10,000 sessions at once, 20 calls each",
        [brief(rounds.seconds(0)), brief(rounds.seconds(1)), format!("{:.2}×", rounds.ratio(0, 1))],
    );
}
