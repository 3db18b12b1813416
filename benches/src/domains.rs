//! What a domain costs: a local one, and one on the PostgreSQL at the URL in `TOOL_RUNTIME_POSTGRES`.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::runtime::Runtime;
use tool_runtime::{Call, CallHandle, Domain, Registry, Session, Status, tool};

use crate::measure::{Rounds, brief, heading, one_thread, row, threads, time};
use crate::turns::{SEEDS, access, locked, sleep, timed};
use crate::workloads::{self, Job};

const GROUPS: [&str; 1] = ["fs"];

/// Each job with its fencing number, which gives the order of asking.
type Asked = Mutex<Vec<(Option<u64>, Job)>>;

/// Do nothing.
#[tool(group = "fs", key = key)]
async fn touch(key: u64, #[arg(default)] yields: bool) {
    if yields {
        tokio::task::yield_now().await;
    }
}

/// Sleep.
#[tool(access = access(&job))]
async fn noted(#[state] asked: &Asked, #[call] call: &CallHandle, job: Job) {
    asked.lock().unwrap().push((call.fencing_number(), job.clone()));
    sleep(job.ms).await;
}

fn sessions(domain: Option<&Domain>, count: usize, asked: &Arc<Asked>) -> Vec<Session> {
    let registry = Registry::builder().tools([touch_tool(), noted_tool()]).build().unwrap();
    let session = |_| {
        let builder = Session::builder(&registry).state_arc(asked.clone());
        domain.into_iter().fold(builder, |builder, domain| builder.domain(domain)).build().unwrap()
    };
    (0..count).map(session).collect()
}

async fn all_ok(session: &Session, calls: impl IntoIterator<Item = Call>) {
    assert!(session.run(calls).await.iter().all(|outcome| outcome.status() == Status::Ok));
}

async fn touches(session: &Session, key: usize, count: usize) {
    let arguments = format!(r#"{{"key":{key}}}"#);
    for _ in 0..count {
        all_ok(session, [Call::new("", "touch", &arguments)]).await;
    }
}

fn local() {
    let (runtime, domain) = (one_thread(), Domain::local(GROUPS));
    let both = [None, Some(&domain)].map(|domain| sessions(domain, 1, &Arc::default()).remove(0));
    let rounds = Rounds::run(101, 2, |n| time(|| runtime.block_on(touches(&both[n], 1, 1000))) / 1000.0);
    let figures = [format!("{:.2}×", rounds.ratio(1, 0)), brief(rounds.seconds(1))];
    row("An uncontended call in a local domain, against the same in none", figures);

    let crowds = [1000, 10_000].map(|count| sessions(Some(&domain), count, &Arc::default()));
    let waiting = |crowd: &[Session]| {
        let submitted = |session: &Session| {
            let mut turn = session.turn();
            turn.submit(Call::new("", "touch", r#"{"key":1,"yields":true}"#));
            turn
        };
        runtime.block_on(async {
            for turn in Vec::from_iter(crowd.iter().map(submitted)) {
                assert_eq!(turn.finish().await[0].status(), Status::Ok);
            }
        });
    };
    let rounds = Rounds::run(21, 2, |n| time(|| waiting(&crowds[n])) / crowds[n].len() as f64);
    let figures = [format!("{:.2}×", rounds.ratio(1, 0)), brief(rounds.seconds(1))];
    row("A call among 10,000 sessions that wait for one key, against 1,000", figures);
}

fn uncontended(runtime: &Runtime, url: &str, domain: &Domain) {
    let (client, connection) = runtime.block_on(tokio_postgres::connect(url, tokio_postgres::NoTls)).unwrap();
    runtime.spawn(connection);
    runtime.block_on(client.batch_execute("CREATE TABLE IF NOT EXISTS bench (id bigint PRIMARY KEY)")).unwrap();
    let plain = async || {
        for _ in 0..50 {
            client.batch_execute("INSERT INTO bench VALUES (1)").await.unwrap();
            client.batch_execute("DELETE FROM bench WHERE id = 1").await.unwrap();
        }
    };
    let session = sessions(Some(domain), 1, &Arc::default()).remove(0);
    let seconds =
        |n| time(|| if n == 0 { runtime.block_on(plain()) } else { runtime.block_on(touches(&session, 1, 50)) });
    let rounds = Rounds::run(21, 2, |n| seconds(n) / 50.0);
    runtime.block_on(client.batch_execute("DROP TABLE bench")).unwrap();
    let figures = [format!("{:.2}×", rounds.ratio(1, 0)), brief(rounds.seconds(1))];
    row("An uncontended call on PostgreSQL, against one durable insert and one delete", figures);
}

/// The time of eight agents that each send one message, against its critical path, and the same under one lock.
async fn agents(domains: &[Domain]) -> [String; 2] {
    let mut totals = [0.0; 3];
    for seed in 0..SEEDS {
        let (mut random, asked) = (fastrand::Rng::with_seed(seed), Arc::default());
        let messages = Vec::from_iter((0..8).map(|_| workloads::ALL[0].1(&mut random)));
        let sessions =
            Vec::from_iter(domains.iter().flat_map(|domain| sessions(Some(domain), 8 / domains.len(), &asked)));
        let call = |job| Call::new("", "noted", serde_json::json!({ "job": job }).to_string());
        let turns = sessions.iter().zip(&messages).map(|(session, jobs)| all_ok(session, jobs.iter().map(call)));
        let ours = timed(async { drop(join_all(turns).await) }).await;

        let mut asked = std::mem::take(&mut *asked.lock().unwrap());
        asked.sort_by_key(|(number, _)| *number);
        let jobs = Vec::from_iter(asked.into_iter().map(|(_, job)| job));
        let path = async {
            for ms in workloads::critical_path(&jobs) {
                sleep(ms).await;
            }
        };
        let (path, one_lock) = tokio::join!(timed(path), timed(locked(&jobs)));
        totals = [totals[0] + path, totals[1] + ours, totals[2] + one_lock];
    }
    [1, 2].map(|n| format!("{:.3}×", totals[n] / totals[0]))
}

async fn calls_a_second(domain: &Domain, count: usize) -> String {
    let (sessions, began) = (sessions(Some(domain), count, &Arc::default()), Instant::now());
    let busy = async |(key, session)| {
        let mut calls = 0;
        while began.elapsed() < Duration::from_secs(5) {
            touches(session, key, 1).await;
            calls += 1;
        }
        calls
    };
    let calls: u32 = join_all(sessions.iter().enumerate().map(busy)).await.into_iter().sum();
    format!("{:.0}", f64::from(calls) / began.elapsed().as_secs_f64())
}

pub fn run() {
    let (runtime, url) = (threads(2), std::env::var("TOOL_RUNTIME_POSTGRES").ok());
    let join = |url: &String| [(); 2].map(|()| runtime.block_on(Domain::postgres(url, "bench", GROUPS)).unwrap());
    let members = url.as_ref().map(join);
    heading(&["", "Ratio", "Time a call"]);
    local();
    url.iter().zip(&members).for_each(|(url, [domain, _])| uncontended(&runtime, url, domain));

    heading(&["Eight agents on the coding workload, against its critical path", "tool-runtime", "One fair RwLock"]);
    row("In a local domain", runtime.block_on(agents(&[Domain::local(GROUPS)])));
    let Some(members) = members else { return };
    row("On PostgreSQL, as two members", runtime.block_on(agents(&members)));

    heading(&["Busy sessions on PostgreSQL", "1", "8", "64", "512"]);
    row("Calls a second", [1, 8, 64, 512].map(|count| runtime.block_on(calls_a_second(&members[0], count))));
}
