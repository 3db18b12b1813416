//! Sessions in one domain, with a tool that holds its claims until a test lets it go.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tool_runtime::{
    Access, Call, CallHandle, Canceller, Claim, Decision, Domain, EventKind, Events, Outcome, Registry, Session,
    SessionBuilder, Status, tool,
};

use crate::server::Server;

/// The group `own` is not among them.
pub const GROUPS: [&str; 2] = ["fs", "db"];

#[derive(Default)]
pub struct World {
    started: watch::Sender<Vec<String>>,
    let_go: watch::Sender<BTreeSet<String>>,
}

/// Hold `claims`. With a `name`, wait to be let go or cancelled, and narrow on the way if there are claims to keep.
#[tool(access = access(claims), approval = asks, idempotent)]
async fn work(
    #[state] world: &World,
    #[call] call: &CallHandle,
    claims: &str,
    name: Option<String>,
    keeps: Option<String>,
    #[arg(default)] asks: bool,
    #[arg(default = "ok")] then: &str,
) -> Result<Option<u64>, String> {
    if let Some(name) = name {
        world.started.send_modify(|all| all.push(name.clone()));
        if then == "hang" {
            std::future::pending::<()>().await;
        }
        if let Some(kept) = keeps {
            world.wait(call, &format!("{name} narrows")).await?;
            call.narrow(access(&kept)).unwrap();
        }
        world.wait(call, &name).await?;
    }
    if then == "fail" { Err(format!("{claims} failed")) } else { Ok(call.fencing_number()) }
}

impl World {
    async fn wait(&self, call: &CallHandle, name: &str) -> Result<(), String> {
        let mut let_go = self.let_go.subscribe();
        tokio::select! {
            _ = let_go.wait_for(|all| all.contains(name)) => Ok(()),
            () = call.cancelled() => Err("cancelled".to_owned()),
        }
    }
}

/// Reads `exclusive`, `read`, or claims such as `r:fs/src w:db#7`, which are on a path and on a key.
pub fn access(claims: &str) -> Access {
    let claim = |word: &str| {
        let (group, rest) = word[2..].split_at(word[2..].find(['/', '#']).unwrap_or(word.len() - 2));
        let claim = if word.starts_with("w:") { Claim::write(group) } else { Claim::read(group) };
        rest.strip_prefix('#')
            .map_or_else(|| claim.clone().path(rest.trim_start_matches('/')), |key| claim.clone().key(key))
    };
    match claims {
        "exclusive" => Access::exclusive(),
        "read" => Access::read(),
        _ => claims.split_whitespace().map(claim).collect(),
    }
}

pub fn call(arguments: serde_json::Value) -> Call {
    Call::new("", "work", arguments.to_string())
}

pub fn quick(claims: &str) -> Call {
    call(json!({ "claims": claims }))
}

pub fn held(name: &str, claims: &str) -> Call {
    call(json!({ "claims": claims, "name": name }))
}

pub fn asking(claims: &str) -> Call {
    call(json!({ "claims": claims, "asks": true }))
}

/// Fails a test that would hang. The time is the design's "within seconds".
pub async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(15), work).await.expect("it takes over 15 seconds")
}

/// Runs one call as a turn of its own.
pub async fn run(session: &Session, claims: &str) -> Status {
    soon(session.run([quick(claims)])).await[0].status()
}

pub fn statuses(outcomes: &[Outcome]) -> Vec<Status> {
    outcomes.iter().map(Outcome::status).collect()
}

pub fn number(outcome: &Outcome) -> u64 {
    outcome.text().parse().unwrap_or_else(|_| panic!("{outcome:?}"))
}

pub struct Desk {
    /// On PostgreSQL, each stands for a process.
    pub domains: [Domain; 2],
    pub server: Option<Server>,
    world: Arc<World>,
}

impl Desk {
    pub fn local() -> Self {
        let domain = Domain::local(GROUPS);
        Self { domains: [domain.clone(), domain], server: None, world: Arc::default() }
    }

    /// Both begin at once, and so both try to make the tables.
    pub async fn postgres(settings: &[&str]) -> Self {
        let server = Server::start(settings);
        let join = || Domain::postgres(server.url(), "desk", GROUPS);
        Self { domains: tokio::try_join!(join(), join()).unwrap().into(), server: Some(server), world: Arc::default() }
    }

    /// A session in no domain, which defers what needs approval.
    pub fn outside(&self) -> SessionBuilder {
        let registry = Registry::builder().tool(work_tool()).build().unwrap();
        Session::builder(&registry).state_arc(self.world.clone()).approver(|_| async { Decision::defer() })
    }

    pub fn builder(&self, n: usize) -> SessionBuilder {
        self.outside().domain(&self.domains[n % 2])
    }

    pub fn sessions<const N: usize>(&self) -> [Session; N] {
        std::array::from_fn(|n| self.builder(n).build().unwrap())
    }

    /// A session that refuses stale writes, and one that does not.
    pub fn careful_and_other(&self) -> (Session, Session) {
        (self.careful(), self.builder(1).build().unwrap())
    }

    pub fn careful(&self) -> Session {
        self.builder(0).refuse_stale_writes(true).build().unwrap()
    }

    pub fn let_go(&self, name: &str) {
        self.world.let_go.send_modify(|all| _ = all.insert(name.to_owned()));
    }

    /// Waits for the call with this name to start, and returns all that have, in order.
    pub async fn started(&self, name: &str) -> String {
        soon(self.world.started.subscribe().wait_for(|all| all.iter().any(|one| one == name))).await.unwrap().join(" ")
    }

    /// Begins a turn of one call, and waits for that to start.
    pub async fn holding(&self, session: &Session, name: &str, claims: &str) -> Running {
        let running = Running::new(session, [held(name, claims)]);
        self.started(name).await;
        running
    }
}

pub struct Running {
    pub events: Events,
    pub canceller: Canceller,
    outcomes: JoinHandle<Vec<Outcome>>,
}

impl Running {
    pub fn new(session: &Session, calls: impl IntoIterator<Item = Call>) -> Self {
        let (events, mut turn) = (session.events(), session.turn());
        calls.into_iter().for_each(|call| turn.submit(call));
        Self { events, canceller: turn.canceller(), outcomes: tokio::spawn(turn.finish()) }
    }

    /// Begins a turn of one call, which must come to wait for another session.
    pub async fn waiting(session: &Session, call: Call) -> Self {
        let mut running = Self::new(session, [call]);
        running.contended().await;
        running
    }

    pub async fn contended(&mut self) {
        loop {
            match soon(self.events.recv()).await.unwrap().kind() {
                EventKind::Contended { .. } => return,
                EventKind::Queued { .. } => {}
                other => panic!("it does not wait, but is {other:?}"),
            }
        }
    }

    pub async fn outcome(self) -> Outcome {
        soon(self.outcomes).await.unwrap().remove(0)
    }

    pub async fn status(self) -> Status {
        self.outcome().await.status()
    }
}
