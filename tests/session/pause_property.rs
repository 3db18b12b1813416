//! Random turns, paused at random and taken up in another session, have the results of a serial run.

use std::sync::{Arc, Mutex};

use fastrand::Rng;
use serde_json::json;
use tool_runtime::{Call, Checkpoint, Claim, Decision, Registry, Resolution, Session, Status, tool};

use crate::support::{advance, awaiting, call, sleep};

const CELLS: usize = 5;

type World = Mutex<[u64; CELLS]>;

/// Mix some cells into others.
#[tool(
    access = reads.iter().map(|n| Claim::read("cells").key(n)).chain(writes.iter().map(|n| Claim::write("cells").key(n))).collect::<Vec<_>>(),
    approval = asks,
)]
async fn mix(
    #[state] world: &World,
    reads: Vec<usize>,
    writes: Vec<usize>,
    salt: u64,
    asks: bool,
    then: &str,
) -> Result<u64, String> {
    let before = *world.lock().unwrap();
    sleep(salt % 7).await;
    let sum = apply(&before, &mut world.lock().unwrap(), &reads, &writes, salt);
    match then {
        "panic" => std::panic::resume_unwind(Box::new("it broke")),
        "fail" => Err(sum.to_string()),
        _ => Ok(sum),
    }
}

fn apply(before: &[u64; CELLS], world: &mut [u64; CELLS], reads: &[usize], writes: &[usize], salt: u64) -> u64 {
    let sum = reads.iter().chain(writes).fold(salt, |sum, &cell| (sum * 31 + before[cell]) % 1_000_003);
    writes.iter().for_each(|&cell| world[cell] = sum);
    sum
}

#[derive(Clone, Debug)]
struct Planned {
    reads: Vec<usize>,
    writes: Vec<usize>,
    salt: u64,
    then: &'static str,
    /// What the person will say, if the call asks.
    verdict: Option<&'static str>,
}

impl Planned {
    fn random(random: &mut Rng) -> Self {
        let mut cells = |most| Vec::from_iter((0..random.usize(..=most)).map(|_| random.usize(..CELLS)));
        let (reads, writes) = (cells(2), cells(1));
        let then = *random.choice(["ok"; 12].iter().chain(&["fail", "panic"]).collect::<Vec<_>>()).unwrap();
        let verdict = ["approve", "approve", "edit", "deny", "answer", "fail"].get(random.usize(..16)).copied();
        Self { reads, writes, salt: random.u64(..1000), then, verdict }
    }

    fn call(&self, salt: u64) -> Call {
        let Self { reads, writes, then, verdict, .. } = self;
        call("mix", json!({ "reads": reads, "writes": writes, "salt": salt, "asks": verdict.is_some(), "then": then }))
    }

    fn resolution(&self) -> Resolution {
        match self.verdict.unwrap() {
            "approve" => Resolution::approve(),
            "edit" => Resolution::edit(self.call(self.salt + 1).arguments()),
            "deny" => Resolution::deny("no"),
            "answer" => Resolution::answer("0"),
            _ => Resolution::fail("0"),
        }
    }

    fn conflicts(&self, other: &Self) -> bool {
        let into = |a: &Self, b: &Self| a.writes.iter().any(|cell| b.reads.contains(cell) || b.writes.contains(cell));
        into(self, other) || into(other, self)
    }
}

/// The status of each call and the number that it gives, and the cells at the end, with no scheduler.
fn serial(plan: &[Planned], skips: bool) -> (Vec<(Status, Option<u64>)>, [u64; CELLS]) {
    let (mut world, mut faults, mut results) = ([0; CELLS], Vec::<&Planned>::new(), Vec::new());
    for call in plan {
        let result = match call.verdict {
            _ if faults.iter().any(|fault| fault.conflicts(call)) => (Status::Skipped, None),
            Some("deny") => (Status::Denied, None),
            Some("answer") => (Status::Ok, Some(0)),
            Some("fail") => (Status::Failed, Some(0)),
            verdict => {
                let sum = apply(
                    &world.clone(),
                    &mut world,
                    &call.reads,
                    &call.writes,
                    call.salt + u64::from(verdict == Some("edit")),
                );
                match call.then {
                    "panic" => (Status::Panicked, None),
                    "fail" => (Status::Failed, Some(sum)),
                    _ => (Status::Ok, Some(sum)),
                }
            }
        };
        let is_fault = match result.0 {
            Status::Ok => false,
            Status::Skipped => !call.writes.is_empty(),
            status => skips || status == Status::Panicked && !call.writes.is_empty(),
        };
        faults.extend(is_fault.then_some(call));
        results.push(result);
    }
    (results, world)
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_pauses_has_the_results_of_a_serial_run() {
    let (registry, mut pauses) = (Registry::builder().tool(mix_tool()).build().unwrap(), 0);
    for seed in 0..600 {
        let random = &mut Rng::with_seed(seed);
        let plan = Vec::from_iter((0..random.usize(1..16)).map(|_| Planned::random(random)));
        let (world, skips) = (Arc::new(World::default()), seed % 4 == 0);
        let mut checkpoint = Checkpoint::new(plan.iter().map(|planned| planned.call(planned.salt)));
        while !checkpoint.is_done() {
            let builder = Session::builder(&registry).state_arc(world.clone()).skip_after_failure(skips);
            let builder = builder.max_concurrency(random.usize(1..8)).approver(|call| async move {
                sleep(call.arguments()["salt"].as_u64().unwrap() % 5).await;
                Decision::defer()
            });
            advance(&builder.build().unwrap(), &mut checkpoint).await;
            assert_eq!(checkpoint.is_done(), awaiting(&checkpoint).is_empty(), "seed {seed}");
            pauses += usize::from(!checkpoint.is_done());
            for position in awaiting(&checkpoint).into_iter().filter(|_| random.bool()) {
                checkpoint.resolve(position, plan[position].resolution()).unwrap();
            }
        }
        let results = checkpoint
            .outcomes()
            .iter()
            .map(|outcome| (outcome.status(), outcome.text().lines().last().unwrap().parse().ok()));
        assert_eq!((results.collect(), *world.lock().unwrap()), serial(&plan, skips), "seed {seed}: {plan:#?}");
    }
    assert!(pauses > 1000, "{pauses} pauses");
}
