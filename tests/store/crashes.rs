//! `kill -9` of a real process, at random moments and after each step, checked against what it told a file.
//!
//! `TOOL_RUNTIME_KILLS` sets how many random kills there are on each database.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use tool_runtime::{Call, Outcome, Status};

use crate::process::{Folder, connect};
use crate::server::Server;
use crate::support::call;

struct Planned {
    turn: usize,
    call: Call,
    claims: Vec<String>,
    what: &'static str,
}

impl Planned {
    fn writes(&self) -> bool {
        self.claims.iter().any(|claim| claim.starts_with('w'))
    }

    /// Those that it has kept, once it has `narrowed`.
    fn conflicts(&self, narrowed: bool, other: &Self) -> bool {
        let held = &self.claims[if narrowed { self.claims.len() - 1 } else { 0 }..];
        held.iter().any(|a| other.claims.iter().any(|b| a[2..] == b[2..] && (a.starts_with('w') || b.starts_with('w'))))
    }
}

fn plan(calls: impl IntoIterator<Item = (usize, &'static str, String, u64)>) -> (Vec<Planned>, Folder) {
    let planned = |(id, (turn, what, claims, ms)): (usize, (_, _, String, _))| Planned {
        turn,
        call: call(&id.to_string(), what, &claims, ms),
        claims: claims.split(' ').map(From::from).collect(),
        what,
    };
    let all = Vec::from_iter(calls.into_iter().enumerate().map(planned));
    let turns = all.chunk_by(|a, b| a.turn == b.turn).map(|turn| turn.iter().map(|one| one.call.clone()).collect());
    let folder = Folder::new(&Vec::from_iter(turns));
    (all, folder)
}

fn random_plan(random: &mut Rng) -> (Vec<Planned>, Folder) {
    plan((0..24).map(|n| {
        let what =
            random.choice(["once", "once", "once", "again", "again", "once ask", "again ask", "again narrow"]).unwrap();
        let claims =
            (0..random.usize(1..=2)).map(|_| format!("{}:{}", random.choice(["r", "w"]).unwrap(), random.u8(..4)));
        (n / 8, what, Vec::from_iter(claims).join(" "), random.u64(..20))
    }))
}

#[derive(Debug, Default)]
struct Totals {
    calls: usize,
    interrupted: usize,
    skipped: usize,
    run_again: usize,
}

/// Compares what the processes have told with the journal, once one of them has finished.
fn check(plan: &[Planned], folder: &Folder, place: &str, totals: &Mutex<Totals>) {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let contents = runtime.block_on(async { connect(place).await.read(folder.key()).await.unwrap() });
    let outcomes: Vec<&Outcome> = contents.turns().flat_map(|(_, turn)| turn.outcomes()).collect();
    let (told, mut keys) = (folder.told(), HashMap::new());
    let lines =
        Vec::from_iter(told.lines().map(|line| Vec::from_iter(line.splitn(3, ' '))).filter(|line| line.len() > 1));
    let when =
        |what: &str, n: usize| Vec::from_iter((0..lines.len()).filter(|&at| lines[at][..2] == [what, &n.to_string()]));
    assert_eq!(outcomes.len(), plan.len());

    for (n, (planned, outcome)) in plan.iter().zip(&outcomes).enumerate() {
        let holds = |is_so: bool, what: &str| assert!(is_so, "#{n} {what}: {:?} {outcome:?}\n{told}", planned.call);
        let (starts, status) = (when("start", n), outcome.status());
        holds(starts.len() <= 1 || planned.what.starts_with("again") || !planned.writes(), "runs at most once");
        holds(starts.iter().all(|&at| *keys.entry(lines[at][2]).or_insert(n) == n), "has a key of its own");
        holds(HashSet::<_>::from_iter(starts.iter().map(|&at| lines[at][2])).len() <= 1, "keeps its key");
        for at in when("saw", n).into_iter().filter(|&at| !lines[at][2].starts_with("Pending")) {
            holds(lines[at][2] == format!("{status:?} {}", outcome.text()), "keeps the outcome that was seen");
            holds(starts.iter().all(|&start| start < at), "does not run once its outcome was seen");
        }
        let (asked, approved) = (when("approve", n), when("approved", n));
        holds(
            !planned.what.ends_with("ask") || starts.is_empty() || asked.first().is_some_and(|&at| at < starts[0]),
            "is approved",
        );
        holds(approved.first().is_none_or(|first| asked.iter().all(|at| at < first)), "keeps its approval");
        let is_cause = |earlier: usize| {
            let is_fault = plan[earlier].writes() && outcomes[earlier].status() != Status::Ok;
            is_fault && plan[earlier].turn == planned.turn && plan[earlier].conflicts(false, planned)
        };
        match status {
            Status::Ok => holds(when("end", n).last() > starts.last(), "has ended"),
            Status::Skipped => {
                holds(starts.is_empty() && (0..n).any(is_cause), "is skipped for a fault, and never ran")
            }
            _ => holds(
                status == Status::Interrupted
                    && (planned.what.starts_with("once") && planned.writes() || !when("narrow", n).is_empty()),
                "is interrupted only if it must not run again",
            ),
        }
        let Some(&start) = starts.first() else { continue };
        for earlier in (0..n).filter(|&earlier| plan[earlier].conflicts(false, planned)) {
            holds(
                when("start", earlier).iter().all(|&at| at < start),
                &format!("starts after each start of #{earlier}"),
            );
            let is_let_go =
                !plan[earlier].conflicts(true, planned) && when("narrow", earlier).last().is_some_and(|&at| at < start);
            let has_ended = match outcomes[earlier].status() {
                Status::Ok => when("end", earlier).iter().all(|&at| at < start),
                _ => !is_cause(earlier),
            };
            holds(is_let_go || has_ended, &format!("waits for #{earlier}"));
        }
        totals.lock().unwrap().run_again += starts.len() - 1;
    }
    let count = |status| outcomes.iter().filter(|outcome| outcome.status() == status).count();
    let mut totals = totals.lock().unwrap();
    totals.calls += plan.len();
    totals.interrupted += count(Status::Interrupted);
    totals.skipped += count(Status::Skipped);
}

fn finish(plan: &[Planned], folder: &Folder, place: &str, totals: &Mutex<Totals>) {
    let mut process = folder.start(place, 0);
    assert_eq!([process.line(), process.line(), process.line()], ["open", "done", ""]);
    check(plan, folder, place, totals);
}

/// Each of `threads` works through plans, and kills the process of each up to `most` times.
fn kill_at_random(place: &str, threads: usize, most: usize) {
    let wanted = std::env::var("TOOL_RUNTIME_KILLS").map_or(40, |kills| kills.parse().unwrap());
    let (seeds, kills, totals) = (AtomicUsize::new(0), AtomicUsize::new(0), Mutex::default());
    let work = |number: usize| {
        thread::sleep(Duration::from_millis(150) * number as u32);
        while kills.load(Ordering::SeqCst) < wanted {
            let random = &mut Rng::with_seed(seeds.fetch_add(1, Ordering::SeqCst) as u64);
            let (plan, folder) = random_plan(random);
            for _ in 0..most {
                let mut process = folder.start(place, 0);
                // Some die while they connect, open the journal or recover.
                let latest = if random.u8(..8) > 0 && process.line() == "open" {
                    random.choice([3, 60, 150]).unwrap()
                } else {
                    30
                };
                thread::sleep(Duration::from_micros(random.u64(..latest * 1000)));
                process.signal(rustix::process::Signal::KILL);
                if std::iter::repeat_with(|| process.line()).find(|line| line != "open").unwrap() == "done" {
                    break;
                }
                kills.fetch_add(1, Ordering::SeqCst);
            }
            finish(&plan, &folder, place, &totals);
        }
    };
    thread::scope(|scope| (0..threads).for_each(|number| _ = scope.spawn(move || work(number))));
    println!("{kills:?} kills in {seeds:?} journals: {:?}", totals.lock().unwrap());
    assert!(totals.lock().unwrap().run_again > 0);
}

/// Kills a process after each line that it can tell, and its successor early in its recovery.
fn kill_at_each_step(place: &str) {
    let calls =
        [("once", "w:a"), ("again narrow", "w:a w:b"), ("once ask", "r:a w:c"), ("again", "w:c r:b"), ("once", "r:c")];
    let fixed = || plan(calls.map(|(what, claims)| (0, what, claims.to_owned(), 10)));
    let (totals, (whole, folder)) = (Mutex::default(), fixed());
    finish(&whole, &folder, place, &totals);
    // The last line is one for each call.
    let steps = folder.told().lines().count() - calls.len() + 1;
    let work = |step: usize| {
        thread::sleep(Duration::from_millis(50) * step as u32);
        let (plan, folder) = fixed();
        for lines in [step, 1 + step % 3] {
            let mut process = folder.start(place, lines);
            while !process.line().is_empty() {}
        }
        finish(&plan, &folder, place, &totals);
    };
    thread::scope(|scope| (1..=steps).for_each(|step| _ = scope.spawn(move || work(step))));
    let totals = totals.into_inner().unwrap();
    assert!(
        steps > 20 && totals.interrupted > 0 && totals.skipped > 0 && totals.run_again > 0,
        "{steps} steps: {totals:?}"
    );
}

#[test]
fn on_sqlite_no_kill_repeats_a_call_loses_an_outcome_or_breaks_the_order() {
    let folder = tempfile::tempdir().unwrap();
    let place = folder.path().join("agent.db");
    kill_at_each_step(place.to_str().unwrap());
    kill_at_random(place.to_str().unwrap(), 2, 6);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn on_postgres_no_kill_at_a_step_repeats_a_call_loses_an_outcome_or_breaks_the_order() {
    kill_at_each_step(&Server::start(&[]).url());
}

/// After each kill the lease must run out, so many journals wait side by side.
#[test]
#[ignore = "needs PostgreSQL"]
fn on_postgres_no_kill_at_random_repeats_a_call_loses_an_outcome_or_breaks_the_order() {
    kill_at_random(&Server::start(&[]).url(), 40, 2);
}
