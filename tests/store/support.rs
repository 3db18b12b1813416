//! A back end whose commits can be slow or fail, and a session that keeps what its tools tell.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use tokio::sync::Notify;
use tool_runtime::store::{Backend, Error, Log, Store};
use tool_runtime::{Call, Checkpoint, Outcome, Session, SessionBuilder, Status};

use crate::tools;

/// How long each commit takes, in milliseconds.
pub const COMMIT: u64 = 10;

/// One log under every key, which anybody may open.
#[derive(Clone, Default)]
pub struct Disk {
    pub commits: Arc<Mutex<Vec<String>>>,
    /// What becomes of the next commits. The others succeed.
    pub fates: Arc<Mutex<VecDeque<Fate>>>,
    pub lost: Arc<Notify>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Saved,
    Refused,
    /// It is saved, but the answer is an error.
    InDoubt,
}

impl Disk {
    pub fn with(commits: Vec<String>) -> Self {
        Self { commits: Arc::new(Mutex::new(commits)), ..Self::default() }
    }

    pub fn store(&self) -> Store {
        Store::new(self.clone())
    }

    pub fn commits(&self) -> Vec<String> {
        self.commits.lock().unwrap().clone()
    }

    /// What a crash would leave now.
    pub fn copy(&self) -> Self {
        Self::with(self.commits())
    }

    pub fn next(&self, fates: impl IntoIterator<Item = Fate>) {
        self.fates.lock().unwrap().extend(fates);
    }
}

impl Backend for Disk {
    type Log = Self;

    async fn open(&self, _: &str) -> Result<Self, Error> {
        Ok(self.clone())
    }

    async fn read(&self, _: &str) -> Result<Vec<String>, Error> {
        Ok(self.commits())
    }

    async fn list(&self) -> Result<Vec<String>, Error> {
        Ok(Vec::new())
    }
}

impl Log for Disk {
    async fn append(&mut self, number: u64, commit: &str) -> Result<(), Error> {
        sleep(COMMIT).await;
        let (fate, mut commits) = (self.fates.lock().unwrap().pop_front(), self.commits.lock().unwrap());
        if fate != Some(Fate::Refused) && commits.len() as u64 == number {
            commits.push(commit.to_owned());
        }
        assert!(fate == Some(Fate::Refused) || commits[number as usize] == commit, "a commit comes again as it was");
        fate.filter(|&fate| fate != Fate::Saved).map_or(Ok(()), |_| Err(Error::Backend("the disk is full".into())))
    }

    async fn delete(&mut self) -> Result<(), Error> {
        self.commits.lock().unwrap().clear();
        Ok(())
    }

    async fn hold(&mut self) -> Result<impl Future<Output = ()> + Send + 'static, Error> {
        Ok(self.lost.clone().notified_owned())
    }
}

/// Each line that the tools have told, with its time.
#[derive(Clone, Default)]
pub struct Told(Arc<Mutex<Vec<(tokio::time::Instant, String)>>>);

impl Told {
    pub fn builder(&self) -> SessionBuilder {
        let lines = self.0.clone();
        tools::builder(move |line| lines.lock().unwrap().push((tokio::time::Instant::now(), line)))
    }

    pub fn session(&self) -> Session {
        self.builder().build().unwrap()
    }

    /// The ids of the calls that have started, in that order, with the time and the key of each.
    pub fn starts(&self) -> Vec<(String, tokio::time::Instant, String)> {
        let start = |(time, line): &(_, String)| {
            let (id, key) = line.strip_prefix("start ")?.split_once(' ')?;
            Some((id.to_owned(), *time, key.to_owned()))
        };
        self.0.lock().unwrap().iter().filter_map(start).collect()
    }

    pub fn started(&self) -> String {
        self.starts().into_iter().map(|(id, ..)| id).collect()
    }
}

pub async fn sleep(ms: u64) {
    tokio::time::sleep(Duration::from_millis(ms)).await;
}

/// `what` is a tool, and perhaps `ask` or `narrow`.
pub fn call(id: &str, what: &str, claims: &str, ms: u64) -> Call {
    let (tool, how) = what.split_once(' ').unwrap_or((what, ""));
    Call::new(id, tool, json!({ "claims": claims, "ms": ms, "how": how }).to_string())
}

pub fn statuses(checkpoint: &Checkpoint) -> Vec<Status> {
    checkpoint.outcomes().iter().map(Outcome::status).collect()
}

/// Opens many journals at once, and runs a turn in each.
pub async fn many_journals(store: &Store) -> Vec<tool_runtime::store::Journal> {
    let (session, mut all) = (Told::default().session(), tokio::task::JoinSet::new());
    for number in 0..200 {
        let (store, session) = (store.clone(), session.clone());
        all.spawn(async move {
            let mut journal = store.open(format!("many {number}")).await.unwrap();
            let done = journal.advance(&session, "1", [call("a", "once", &format!("w:{number}"), 0)]).await.unwrap();
            assert_eq!(statuses(&done), [Status::Ok]);
            journal
        });
    }
    all.join_all().await
}
