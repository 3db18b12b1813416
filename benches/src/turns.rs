//! The time of a turn, beside its critical path and three other ways to keep order.

use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use tokio::sync::RwLock;
use tool_runtime::{Access, Call, CallHandle, Claim, Registry, Session, Status, tool};

use crate::measure::{brief, heading, row, threads};
use crate::workloads::{self, Job};

pub const SEEDS: u64 = 20;
pub const CONTESTANTS: [&str; 4] = ["tool-runtime", "One fair RwLock", "Batches of reads", "Serial"];

pub fn access(job: &Job) -> Access {
    let Some((group, keys)) = job.node.split_first() else { return Access::read() };
    keys.iter().fold(if job.write { Claim::write(group) } else { Claim::read(group) }, Claim::key).into()
}

/// Sleep, and then run the children.
#[tool(access = access(&job))]
async fn work(#[call] call: &CallHandle, job: Job) {
    sleep(job.ms).await;
    if !job.children.is_empty() {
        scheduled(&call.session(), &job.children).await;
    }
}

pub async fn sleep(ms: u64) {
    tokio::time::sleep(Duration::from_millis(ms)).await;
}

pub fn call(job: &Job) -> Call {
    Call::new("", "work", serde_json::json!({ "job": job }).to_string())
}

pub fn session() -> Session {
    Session::builder(&Registry::builder().tool(work_tool()).build().unwrap()).build().unwrap()
}

async fn scheduled(session: &Session, jobs: &[Job]) {
    assert!(session.run(jobs.iter().map(call)).await.iter().all(|outcome| outcome.status() == Status::Ok));
}

type Strategy = fn(&[Job]) -> BoxFuture<'_, ()>;

async fn perform(job: &Job, strategy: Strategy) {
    sleep(job.ms).await;
    strategy(&job.children).await;
}

fn serial(jobs: &[Job]) -> BoxFuture<'_, ()> {
    Box::pin(async move {
        for job in jobs {
            perform(job, serial).await;
        }
    })
}

fn batches(jobs: &[Job]) -> BoxFuture<'_, ()> {
    Box::pin(async move {
        for batch in Vec::from_iter(jobs.chunk_by(|a, b| !a.write && !b.write)) {
            join_all(batch.iter().map(|job| perform(job, batches))).await;
        }
    })
}

pub fn locked(jobs: &[Job]) -> BoxFuture<'_, ()> {
    Box::pin(async move {
        let lock = &RwLock::new(());
        let guarded = jobs.iter().map(|job| async move {
            let _guard = if job.write { (Some(lock.write().await), None) } else { (None, Some(lock.read().await)) };
            perform(job, locked).await;
        });
        join_all(guarded).await;
    })
}

pub async fn timed(work: impl Future<Output = ()>) -> f64 {
    let start = Instant::now();
    work.await;
    start.elapsed().as_secs_f64()
}

pub fn run() {
    let (runtime, mut results) = (threads(2), Vec::new());
    heading(&[&["Workload", "Critical path"][..], &CONTESTANTS].concat());
    for (name, generate) in workloads::ALL {
        let mut totals = [0.0; 5];
        for seed in 0..SEEDS {
            let (jobs, session) = (generate(&mut fastrand::Rng::with_seed(seed)), session());
            // The critical path sleeps too, so that it pays for the timer's resolution as all do.
            let path = async {
                for ms in workloads::critical_path(&jobs) {
                    sleep(ms).await;
                }
            };
            let all = [path.boxed(), scheduled(&session, &jobs).boxed(), locked(&jobs), batches(&jobs), serial(&jobs)];
            totals
                .iter_mut()
                .zip(runtime.block_on(join_all(all.map(timed))))
                .for_each(|(total, seconds)| *total += seconds);
        }
        let ratios = [1, 2, 3, 4].map(|n| totals[n] / totals[0]);
        row(name, [brief(totals[0] / SEEDS as f64)].into_iter().chain(ratios.map(|ratio| format!("{ratio:.3}×"))));
        results.push((name, ratios));
    }
    std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/turns.svg"), crate::chart::draw(&results)).unwrap();
}
