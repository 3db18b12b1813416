//! Whole sessions, with random claims, delays and faults.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;
use tool_runtime::{Call, CallHandle, Decision, Execution, Session, SessionBuilder, Status, tool};

use crate::support::*;

const LEAVES: [&str; 4] = ["a/x", "a/y", "b/x", "b/y"];

/// The history of each leaf, and the leaves in use with whether they are being written.
#[derive(Default)]
struct World {
    values: Mutex<BTreeMap<&'static str, String>>,
    in_use: Mutex<BTreeMap<String, Vec<(&'static str, bool)>>>,
    clashes: Mutex<Vec<String>>,
    started: Mutex<Vec<String>>,
}

struct Use<'a>(&'a World, &'a str);

impl Drop for Use<'_> {
    fn drop(&mut self) {
        self.0.in_use.lock().unwrap().remove(self.1);
    }
}

/// Use every leaf that the claims cover.
#[tool(access = access(claims), approval = matches!(fault, "deny" | "ask"), timeout = "40ms")]
async fn touch_all(
    #[state] world: &World,
    #[call] call: &CallHandle,
    claims: &str,
    ms: u64,
    fault: &str,
) -> Result<String, String> {
    let covers =
        |leaf: &str, claim: &&tool_runtime::Claim| claim.group().is_none() || leaf.starts_with(&claim.resource());
    let mode = |leaf| {
        Some((
            leaf,
            call.access().claims().iter().filter(|claim| covers(leaf, claim)).map(|claim| claim.is_write()).max()?,
        ))
    };
    let leaves: Vec<_> = LEAVES.into_iter().filter_map(mode).collect();
    world.started.lock().unwrap().push(call.id().to_owned());
    {
        let mut in_use = world.in_use.lock().unwrap();
        let clashes =
            |&(leaf, write): &(&str, bool)| leaves.iter().any(|&(own, own_write)| own == leaf && (write || own_write));
        world
            .clashes
            .lock()
            .unwrap()
            .extend(in_use.values().flatten().any(clashes).then(|| format!("{} with {claims}", call.id())));
        in_use.insert(call.id().to_owned(), leaves.clone());
    }
    let _use = Use(world, call.id());
    let seen = world.values.lock().unwrap().clone();
    match (fault, ms) {
        ("hang", _) => std::future::pending().await,
        (_, 0) => {}
        (_, 1) => tokio::task::yield_now().await,
        _ => sleep(ms).await,
    }
    let old = |leaf| seen.get(leaf).cloned().unwrap_or_default();
    world
        .values
        .lock()
        .unwrap()
        .extend(leaves.iter().filter(|leaf| leaf.1).map(|&(leaf, _)| (leaf, old(leaf) + call.id())));
    match fault {
        "panic" => std::panic::resume_unwind(Box::new("injected")),
        "fail" => Err("failed".to_owned()),
        _ => Ok(leaves.iter().map(|(leaf, _)| old(leaf)).collect()),
    }
}

fn calls(faults: &'static [&'static str]) -> impl Strategy<Value = Vec<(String, u64, &'static str)>> {
    let claims =
        prop_oneof![1 => Just("exclusive".to_owned()), 1 => Just("read".to_owned()), 10 => "([rw]:[ab](/[xy])? ){0,2}"];
    prop::collection::vec((claims, 0..8_u64, prop::sample::select(faults)), 0..12)
}

fn numbered(turn: usize, calls: &[(String, u64, &str)]) -> Vec<Call> {
    let call = |(n, (claims, ms, fault)): (usize, &(String, u64, &str))| {
        let ms = if *fault == "invalid" { json!("soon") } else { json!(ms) };
        Call::new(
            format!("{turn}.{n} "),
            "touch_all",
            json!({ "claims": claims, "ms": ms, "fault": fault }).to_string(),
        )
    };
    calls.iter().enumerate().map(call).collect()
}

fn own(limit: usize) -> SessionBuilder {
    let approver = |call: CallHandle| async move {
        sleep(2).await;
        if call.arguments()["fault"] == "deny" { Decision::deny("no") } else { Decision::allow() }
    };
    with(module_path!())
        .state(World::default())
        .approver(approver)
        .max_concurrency(limit)
        .max_group_concurrency("a", 2)
        .grace_period(millis(3))
}

fn paused() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap()
}

#[derive(Clone, Copy, Debug)]
enum Ending {
    Finish,
    Cancel,
    Drop,
}

async fn play(
    session: Session,
    calls: Vec<Call>,
    streaming: bool,
    ending: Ending,
    after: u64,
) -> Vec<(String, Option<Status>)> {
    let mut turn = if streaming { session.streaming_turn() } else { session.turn() };
    calls.iter().for_each(|call| turn.submit(call.clone()));
    sleep(after).await;
    match ending {
        Ending::Drop => return calls.iter().map(|call| (call.id().to_owned(), None)).collect(),
        Ending::Cancel => turn.canceller().cancel(),
        Ending::Finish => {}
    }
    let outcomes = turn.finish().await;
    assert!(outcomes.iter().map(|outcome| outcome.id()).eq(calls.iter().map(Call::id)));
    outcomes.iter().map(|outcome| (outcome.id().to_owned(), Some(outcome.status()))).collect()
}

type Plot = (Vec<(String, u64, &'static str)>, bool, Ending, u64);

fn plots() -> impl Strategy<Value = Vec<Plot>> {
    let faults = &["", "", "", "", "fail", "panic", "hang", "deny", "ask", "invalid"];
    let ending = prop::sample::select(&[Ending::Finish, Ending::Cancel, Ending::Drop][..]);
    prop::collection::vec((calls(faults), any::<bool>(), ending, 0..12_u64), 1..4)
}

async fn survive(plots: Vec<Plot>, limit: usize, skip: bool) {
    let session = own(limit).skip_after_failure(skip).build().unwrap();
    let world = session.state::<World>().unwrap();
    let turns = plots.into_iter().enumerate().map(|(n, (calls, streaming, ending, after))| {
        tokio::spawn(play(session.clone(), numbered(n, &calls), streaming, ending, after))
    });
    let mut told = Vec::new();
    for turn in Vec::from_iter(turns) {
        told.extend(tokio::time::timeout(millis(60_000), turn).await.expect("no turn hangs").unwrap());
    }
    let last = tokio::time::timeout(millis(60_000), session.run([hold("exclusive", 0)])).await;
    assert_eq!(statuses(&last.expect("no claim is left")), [Status::Ok]);
    assert_eq!(*world.clashes.lock().unwrap(), [""; 0]);
    for (id, status) in told {
        let runs = world.started.lock().unwrap().iter().filter(|started| **started == id).count();
        let ran = status.map(|status| matches!(status, Status::Ok | Status::Failed) || status.is_cut_short());
        assert!(runs <= 1 && ran.is_none_or(|ran| ran == (runs == 1)), "{id} ran {runs} times, and is {status:?}");
    }
    drop(session);
    for _ in 0..10_000 {
        if Arc::strong_count(&world) == 1 && tokio::runtime::Handle::current().metrics().num_alive_tasks() == 0 {
            return;
        }
        sleep(1).await;
    }
    panic!("a task or the session is left behind");
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn without_faults_the_results_and_the_state_are_those_of_a_serial_run(calls in calls(&["", "", "fail", "ask"]), limit in 1..6_usize) {
        let [scheduled, serial] = [Execution::Scheduled, Execution::Sequential].map(|execution| {
            let session = own(limit).execution(execution).build().unwrap();
            let outcomes = paused().block_on(session.run(numbered(0, &calls)));
            (outcomes, session.state::<World>().unwrap().values.lock().unwrap().clone())
        });
        prop_assert_eq!(scheduled, serial);
    }

    #[test]
    fn whatever_happens_each_call_has_one_truthful_outcome_and_nothing_is_left(plots in plots(), limit in 1..6_usize, skip: bool) {
        paused().block_on(survive(plots, limit, skip));
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn the_same_holds_on_several_threads(plots in plots(), limit in 1..6_usize) {
        tokio::runtime::Builder::new_multi_thread().worker_threads(4).enable_time().build().unwrap().block_on(survive(plots, limit, false));
    }
}
