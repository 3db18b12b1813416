//! What a journal costs, on SQLite and on the PostgreSQL at the URL in `TOOL_RUNTIME_POSTGRES`.

use std::path::PathBuf;

use tool_runtime::llm::{Agent, Delta, Error, Model, Request, Response};
use tool_runtime::store::{Journal, Store};
use tool_runtime::{Call, Status};

use crate::measure::{Rounds, brief, heading, median, row, threads, time};
use crate::turns::{SEEDS, call, session, sleep, timed};
use crate::workloads::{self, Job};

enum Place {
    File(PathBuf),
    Server(String),
}

impl Place {
    async fn store(&self) -> Store {
        match self {
            Self::File(path) => Store::sqlite(path).await.unwrap(),
            Self::Server(url) => Store::postgres(url).await.unwrap(),
        }
    }

    /// The bytes of each commit of a journal, as the database has them.
    async fn sizes(&self, key: &str) -> Vec<i32> {
        let sql = format!(
            "SELECT length(text) FROM tool_runtime_commits JOIN tool_runtime_journals ON journal = id
             WHERE key = '{key}' ORDER BY number"
        );
        match self {
            Self::File(path) => {
                let database = rusqlite::Connection::open(path).unwrap();
                database.prepare(&sql).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
            }
            Self::Server(url) => {
                let (client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls).await.unwrap();
                tokio::spawn(connection);
                client.query(&sql, &[]).await.unwrap().iter().map(|row| row.get(0)).collect()
            }
        }
    }
}

/// Makes one call in each message, until the conversation has this many steps.
struct Steps(usize);

impl Model for Steps {
    async fn respond(&self, request: Request<'_>, _: &mut (dyn FnMut(Delta) + Send)) -> Result<Response, Error> {
        let goes_on = request.conversation.messages().len() <= self.0;
        Ok(Response::new("Next.", goes_on.then(|| writer(0, 0))))
    }
}

fn writer(key: usize, ms: u64) -> Call {
    call(&Job { node: vec!["store".to_owned(), key.to_string()], write: true, ms, children: Vec::new() })
}

async fn fresh(store: &Store, key: &str) -> Journal {
    store.delete(key).await.unwrap();
    store.open(key).await.unwrap()
}

async fn advance(journal: &mut Journal, turn: impl ToString, calls: Vec<Call>) {
    let done = journal.advance(&session(), turn.to_string(), calls).await.unwrap();
    assert!(done.outcomes().iter().all(|outcome| outcome.status() == Status::Ok));
}

fn measure(place: &Place) -> Vec<(String, String)> {
    let (runtime, mut rows) = (threads(2), Vec::new());
    let store = runtime.block_on(place.store());
    runtime.block_on(async {
        let (mut journal, mut commits) = (fresh(&store, "bench turns").await, Vec::new());
        for turn in 0..101 {
            // As in a turn, the disk has a rest between two commits.
            sleep(20).await;
            commits.push(timed(advance(&mut journal, turn, Vec::new())).await);
        }
        rows.push(("One commit".to_owned(), brief(median(commits.into_iter()))));

        for (name, generate) in &workloads::ALL[..2] {
            let mut totals = [0.0; 2];
            for seed in 0..SEEDS {
                let jobs = generate(&mut fastrand::Rng::with_seed(seed));
                let path = timed(async {
                    for ms in workloads::critical_path(&jobs) {
                        sleep(ms).await;
                    }
                });
                let turn = timed(advance(&mut journal, format!("{name} {seed}"), jobs.iter().map(call).collect()));
                let (path, turn) = tokio::join!(path, turn);
                totals = [totals[0] + path, totals[1] + turn];
            }
            let name = name.split(':').next().unwrap();
            rows.push((format!("{name}, against its critical path"), format!("{:.3}×", totals[1] / totals[0])));
        }

        let mut most = 0;
        for _ in 0..20 {
            let calls = (0..16).map(|key| writer(key, 50)).collect();
            advance(&mut fresh(&store, "bench writers").await, 0, calls).await;
            most = most.max(place.sizes("bench writers").await.len());
        }
        rows.push((
            "Commits for 16 writers that start and end together, at most in 20 runs".to_owned(),
            most.to_string(),
        ));

        for steps in [1000, 10_000] {
            let journal = fresh(&store, &format!("bench {steps}")).await;
            Agent::new(Steps(steps), session()).max_steps(steps + 1).with_journal(journal).ask("Go.").await.unwrap();
        }
        // The prompt has one commit, and each step two.
        let sizes = place.sizes("bench 1000").await;
        assert_eq!(sizes.len(), 2002);
        let [early, late] = [10, 1000].map(|step| f64::from(sizes[2 * step - 1] + sizes[2 * step]));
        rows.push((
            "Bytes of an agent's step 1,000, against step 10".to_owned(),
            format!("{:.2}× ({late})", late / early),
        ));
    });

    let open = |steps: usize| {
        let journal = runtime.block_on(store.open(format!("bench {steps}"))).unwrap();
        let agent = Agent::new(Steps(steps), session()).with_journal(journal);
        assert_eq!(agent.conversation().messages().len(), steps + 2);
    };
    let rounds = Rounds::run(11, 2, |n| time(|| open([1000, 10_000][n])));
    let opening = format!("{:.1}× ({})", rounds.ratio(1, 0), brief(rounds.seconds(1)));
    rows.push(("Opening 10,000 steps, against 1,000".to_owned(), opening));
    for key in ["turns", "writers", "1000", "10000"] {
        runtime.block_on(store.delete(format!("bench {key}"))).unwrap();
    }
    rows
}

pub fn run() {
    let file = measure(&Place::File(concat!(env!("CARGO_MANIFEST_DIR"), "/target/journals.db").into()));
    let server = std::env::var("TOOL_RUNTIME_POSTGRES").ok().map(|url| measure(&Place::Server(url)));
    heading(&["", "SQLite", "PostgreSQL"]);
    for (n, (title, figure)) in file.into_iter().enumerate() {
        row(&title, [figure, server.as_ref().map_or("-".to_owned(), |rows| rows[n].1.clone())]);
    }
}
