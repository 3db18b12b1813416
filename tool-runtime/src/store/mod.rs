//! Journals, with which a turn keeps its order across a crash.
//!
//! A [`Store`] holds one [`Journal`] for each conversation. Run a message's calls through it, or give it to an
//! [agent](crate::llm::Agent::with_journal).
//!
//! ```standalone_crate
//! use tool_runtime::store::Store;
//! use tool_runtime::{Call, Decision, Registry, Resolution, Session, tool};
//!
//! /// Refund an order.
//! #[tool(group = "orders", approval)]
//! async fn refund(order: u32) {}
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let session = Session::builder(&Registry::collect()?).approver(|_| async { Decision::defer() }).build()?;
//! let store = Store::memory(); // or `Store::sqlite("agent.db").await?`
//!
//! let mut journal = store.open("chat-42").await?;
//! let paused = journal.advance(&session, "message-7", [Call::new("1", "refund", r#"{"order":7}"#)]).await?;
//! assert_eq!(paused.awaiting().count(), 1);
//! drop(journal);
//!
//! let mut journal = store.open("chat-42").await?;
//! journal.resolve("message-7", 0, Resolution::approve()).await?;
//! assert!(journal.resume(&session, "message-7").await?.is_done());
//! # Ok(())
//! # }
//! ```
//!
//! A journal holds calls and outcomes. A session's state and contexts are yours to save.

mod backend;
mod contents;
mod error;
mod journal;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
pub(crate) mod lease;
mod memory;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
mod record;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod seats;
#[cfg(feature = "sqlite")]
mod sqlite;
mod writer;

use std::fmt;
use std::sync::Arc;

pub use backend::{Backend, Log};
pub use contents::Contents;
pub use error::Error;
pub use journal::Journal;
pub(crate) use writer::Writer;

use backend::DynBackend;

/// Where journals are kept. Clones share their connections.
///
/// Dropping the last clone, once its journals are dropped too, blocks for a moment while they are given up.
#[derive(Clone)]
pub struct Store(pub(crate) Arc<dyn DynBackend>);

impl Store {
    /// A store in a database of your own.
    pub fn new(backend: impl Backend) -> Self {
        Self(Arc::new(backend))
    }

    /// A store that lasts until its last clone is dropped, as for a test.
    pub fn memory() -> Self {
        Self::new(memory::Memory::default())
    }

    /// A store in a SQLite file on a local disk, which is made if it is missing. Processes can share it.
    ///
    /// The file may have tables of your own, and is switched to a write-ahead log. While a journal is open, there is
    /// a small file beside it that stands for this process. The path `:memory:` gives [`Store::memory`].
    ///
    /// # Errors
    ///
    /// If the file cannot be written, is no database, or was made by a later release.
    #[cfg(feature = "sqlite")]
    pub async fn sqlite(path: impl AsRef<std::path::Path>) -> Result<Self, Error> {
        let path = path.as_ref().to_owned();
        if path.as_os_str() == ":memory:" {
            return Ok(Self::memory());
        }
        Ok(Self::new(seats::Seats(Arc::new(sqlite::Sqlite::new(path).await?))))
    }

    /// A store in PostgreSQL, whose tables are made if they are missing. It uses at most five connections, and works
    /// through a pooler. It needs version 11 or later, and is tested with 18.
    ///
    /// `url` is as for libpq, with `sslmode`, `sslrootcert`, `sslcert` and `sslkey`. As there, the server's
    /// certificate is not checked unless you ask: use `sslmode=verify-full`.
    ///
    /// # Errors
    ///
    /// If the URL is not one, the server refuses or is silent for five seconds, or a later release made the tables.
    #[cfg(feature = "postgres")]
    pub async fn postgres(url: impl AsRef<str>) -> Result<Self, Error> {
        let url = url.as_ref().to_owned();
        Ok(Self::new(seats::Seats(Arc::new(postgres::Postgres::new(url).await?))))
    }

    /// Opens the journal with this key, which is any text. One that there is not begins empty.
    ///
    /// # Errors
    ///
    /// If it is [open elsewhere](Error::is_busy) or cannot be read, or the store fails.
    pub async fn open(&self, key: impl AsRef<str>) -> Result<Journal, Error> {
        let key = key.as_ref().to_owned();
        let log = self.0.open(&key).await?;
        let commits = self.0.read(&key).await?;
        let writer = Writer::new(log, commits.len() as u64);
        Ok(Journal::new(key, Contents::replay(commits)?, writer))
    }

    /// What a journal holds now, whoever has it open. One that there is not is empty.
    ///
    /// # Errors
    ///
    /// If it cannot be read, or the store fails.
    pub async fn read(&self, key: impl AsRef<str>) -> Result<Contents, Error> {
        let key = key.as_ref().to_owned();
        Contents::replay(self.0.read(&key).await?)
    }

    /// The keys of the journals that hold anything, sorted.
    ///
    /// # Errors
    ///
    /// If the store fails.
    pub async fn list(&self) -> Result<Vec<String>, Error> {
        let mut keys = self.0.list().await?;
        keys.sort_unstable();
        Ok(keys)
    }

    /// Deletes a journal, even one that cannot be read. It does nothing if there is none.
    ///
    /// # Errors
    ///
    /// If it is [open](Error::is_busy), or the store fails.
    pub async fn delete(&self, key: impl AsRef<str>) -> Result<(), Error> {
        let key = key.as_ref().to_owned();
        self.0.open(&key).await?.delete().await
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").finish_non_exhaustive()
    }
}
