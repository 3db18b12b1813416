//! Seeded messages of calls that only sleep, and their critical paths.

use fastrand::Rng;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Job {
    pub write: bool,
    /// A group and a key. Fewer steps claim more.
    pub node: Vec<String>,
    pub ms: u64,
    /// The calls of a sub-agent, which follow the sleep.
    pub children: Vec<Job>,
}

pub type Workload = (&'static str, fn(&mut Rng) -> Vec<Job>);

pub const ALL: [Workload; 5] = [
    ("Coding: 16 reads, edits and searches over 20 files", |random| repeat(16, random, coding)),
    ("Four stores: 16 calls, half of them writes", |random| {
        repeat(16, random, |random| job(random.bool(), &[&format!("store{}", random.u8(..4))], random))
    }),
    ("Fan-out: 6 sub-agents, each with 6 calls in its own folder", |random| repeat(6, random, subagent)),
    ("Reads only: 16 calls", |random| repeat(16, random, |random| job(false, &[], random))),
    ("One file: 8 edits", |random| repeat(8, random, |random| job(true, &["fs", "main.rs"], random))),
];

fn repeat(count: usize, random: &mut Rng, job: fn(&mut Rng) -> Job) -> Vec<Job> {
    (0..count).map(|_| job(random)).collect()
}

/// Times follow a Pareto distribution from 20 ms, with a median of 32 and a cap at 500.
fn job(write: bool, node: &[&str], random: &mut Rng) -> Job {
    let ms = (20.0 / random.f64().powf(1.0 / 1.5)).min(500.0) as u64;
    Job { write, node: node.iter().map(|&step| step.to_owned()).collect(), ms, children: Vec::new() }
}

fn coding(random: &mut Rng) -> Job {
    match random.u8(..10) {
        0 => job(false, &["fs"], random),
        kind => job(kind > 5, &["fs", &format!("file{}", random.u8(..20))], random),
    }
}

/// A third of them write.
fn subagent(random: &mut Rng) -> Job {
    let (write, folder) = (random.u8(..3) == 0, format!("folder{}", random.u8(..6)));
    let children =
        (0..6).map(|_| job(write && random.bool(), &["fs", &folder, &format!("file{}", random.u8(..4))], random));
    Job { children: children.collect(), ..job(write, &["fs", &folder], random) }
}

/// The sleeps along the longest chain of conflicts, found without the library.
pub fn critical_path(jobs: &[Job]) -> Vec<u64> {
    let conflict = |a: &Job, b: &Job| (a.write || b.write) && a.node.iter().zip(&b.node).all(|(a, b)| a == b);
    let longest = |chains: &mut dyn Iterator<Item = &Vec<u64>>| {
        chains.max_by_key(|chain| chain.iter().sum::<u64>()).cloned().unwrap_or_default()
    };
    let mut chains: Vec<Vec<u64>> = Vec::new();
    for job in jobs {
        let before =
            longest(&mut chains.iter().zip(jobs).filter(|(_, earlier)| conflict(earlier, job)).map(|(chain, _)| chain));
        chains.push([before, vec![job.ms], critical_path(&job.children)].concat());
    }
    longest(&mut chains.iter())
}
