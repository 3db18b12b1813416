//! Logs that last as long as their store.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::backend::{Backend, Log};
use super::error::Error;
use crate::contain::lock;

#[derive(Clone, Default)]
pub(super) struct Memory(Arc<Mutex<HashMap<String, Stored>>>);

/// Exists while it has a commit or a holder.
#[derive(Default)]
struct Stored {
    commits: Vec<String>,
    is_held: bool,
}

pub(super) struct Held {
    memory: Memory,
    key: String,
}

impl Backend for Memory {
    type Log = Held;

    async fn open(&self, key: &str) -> Result<Held, Error> {
        let was_held = std::mem::replace(&mut lock(&self.0).entry(key.to_owned()).or_default().is_held, true);
        if was_held { Err(Error::Busy) } else { Ok(Held { memory: self.clone(), key: key.to_owned() }) }
    }

    async fn read(&self, key: &str) -> Result<Vec<String>, Error> {
        Ok(lock(&self.0).get(key).map(|stored| stored.commits.clone()).unwrap_or_default())
    }

    async fn list(&self) -> Result<Vec<String>, Error> {
        Ok(lock(&self.0).iter().filter(|(_, stored)| !stored.commits.is_empty()).map(|(key, _)| key.clone()).collect())
    }
}

impl Held {
    fn change(&self, change: impl FnOnce(&mut Stored)) {
        let mut all = lock(&self.memory.0);
        let stored = all.get_mut(&self.key).expect("a log that is held exists");
        change(stored);
        if !stored.is_held && stored.commits.is_empty() {
            all.remove(&self.key);
        }
    }
}

impl Log for Held {
    async fn append(&mut self, number: u64, commit: &str) -> Result<(), Error> {
        self.change(|Stored { commits, .. }| {
            commits.extend((commits.len() as u64 == number).then(|| commit.to_owned()))
        });
        Ok(())
    }

    async fn delete(&mut self) -> Result<(), Error> {
        self.change(|stored| stored.commits.clear());
        Ok(())
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.change(|stored| stored.is_held = false);
    }
}
