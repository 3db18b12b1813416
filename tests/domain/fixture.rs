//! Four sessions that make random calls without end, and append what happens to a file that other processes share.
//!
//! Its arguments are the URL of the domain or `off`, the file, and a seed, which also names the process. After a line on its
//! input it stops itself within the next writing call.

use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use rustix::process::{Signal, getpid, kill_process};
use tool_runtime::{Access, Call, CallHandle, Claim, Domain, EventKind, Registry, Session, serde_json, tool};

struct History {
    file: File,
    freezes: AtomicBool,
}

impl History {
    /// One write, so that the lines of all processes are in the order of time.
    fn tell(&self, line: String) {
        (&self.file).write_all(format!("{line}\n").as_bytes()).unwrap();
    }
}

/// Each claim is `r` or `w`, and then steps: a group, and keys in `db` or a path in `fs`.
fn access(claims: &str) -> Access {
    let claim = |word: &str| {
        let mut steps = word.split('/').skip(1);
        let Some(group) = steps.next() else { return Access::exclusive().claims()[0].clone() };
        let claim = if word.starts_with('w') { Claim::write(group) } else { Claim::read(group) };
        steps.fold(claim, |claim, step| if group == "fs" { claim.path(step) } else { claim.key(step) })
    };
    claims.split(',').map(claim).collect()
}

/// Work for a moment. The end is its write.
#[tool(access = access(claims))]
async fn work(#[state] history: &History, #[call] call: &CallHandle, claims: &str, ms: u64) {
    history.tell(format!("start {} {}", call.id(), call.fencing_number().unwrap_or(0)));
    if claims.starts_with('w') && history.freezes.swap(false, SeqCst) {
        kill_process(getpid(), Signal::STOP).unwrap();
    }
    _ = tokio::time::timeout(Duration::from_millis(ms), call.cancelled()).await;
    history.tell(format!("end {}", call.id()));
}

fn claims(random: &mut fastrand::Rng) -> String {
    let claim = |random: &mut fastrand::Rng| {
        let mode = if random.bool() { 'w' } else { 'r' };
        match random.u16(..1000) {
            0 => "w".to_owned(),
            1..10 => format!("{mode}/{}", ["fs", "db"][random.usize(..2)]),
            10..60 => format!("{mode}/fs/{}", random.u8(..8)),
            60..500 => format!("{mode}/fs/{}/{}", random.u8(..8), random.u8(..16)),
            _ => format!("{mode}/db/{}", random.u8(..128)),
        }
    };
    Vec::from_iter((0..random.u8(1..=3)).map(|_| claim(random))).join(",")
}

/// A call's id is its process, its session and its number. Session 0 has a limit.
async fn agent(session: Session, history: Arc<History>, process: u64, n: u64) {
    let (mut events, watching) = (session.events(), history.clone());
    tokio::spawn(async move {
        while let Some(event) = events.recv().await {
            if let EventKind::Contended { .. } = event.kind() {
                watching.tell(format!("waits {}", event.call().id()));
            }
        }
    });
    let (mut random, mut numbers) = (fastrand::Rng::with_seed(4 * process + n), 0..);
    loop {
        let calls = Vec::from_iter(numbers.by_ref().take(random.usize(1..=3)).map(|number: u64| {
            let (id, claims) = (format!("{process}.{n}.{number}"), claims(&mut random));
            history.tell(format!("submit {id} {claims}"));
            Call::new(id, "work", serde_json::json!({ "claims": claims, "ms": random.u64(..3) }).to_string())
        }));
        for outcome in session.run(calls).await.iter().filter(|outcome| outcome.text().starts_with("Not run")) {
            history.tell(format!("denied {}", outcome.id()));
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let [_, place, file, seed] = <[String; 4]>::try_from(Vec::from_iter(std::env::args())).unwrap();
    let history = Arc::new(History { file: File::options().append(true).open(file).unwrap(), freezes: false.into() });
    let domain =
        if place == "off" { None } else { Some(Domain::postgres(place, "chaos", ["fs", "db"]).await.unwrap()) };
    for n in 0..4 {
        let builder = Session::builder(&Registry::collect().unwrap()).state_arc(history.clone());
        let builder = builder.max_concurrency(if n == 0 { 1 } else { usize::MAX });
        let session = domain.iter().fold(builder, |builder, domain| builder.domain(domain)).build().unwrap();
        tokio::spawn(agent(session, history.clone(), seed.parse().unwrap(), n));
    }
    // It ends with its input, should the test die.
    let listen = move || std::io::stdin().lines().for_each(|_| history.freezes.store(true, SeqCst));
    tokio::task::spawn_blocking(listen).await.unwrap();
}
