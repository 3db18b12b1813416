//! What a store needs of a database.

use super::error::Error;
use crate::contain::BoxFuture;

/// Keeps logs by key, for a [`Store`](super::Store). A log is a list of texts, its commits, numbered from 0.
///
/// A key is any text, of any length. A commit has no NUL, and must come back byte for byte. Each method should fail
/// within seconds if the database does not answer. With the feature `testing`, `testing::check_store` tries what
/// is promised here and by [`Log`].
pub trait Backend: Send + Sync + 'static {
    /// A log that is held.
    type Log: Log;

    /// Makes the caller the one holder of a log, which may be empty.
    ///
    /// It fails with [`Error::Busy`] while there is another. One whose [`Log`] has been dropped in this process is
    /// gone at once, and one that has died within seconds.
    fn open(&self, key: &str) -> impl Future<Output = Result<Self::Log, Error>> + Send;

    /// The commits of a log, in order, whoever holds it. An unknown key has none.
    fn read(&self, key: &str) -> impl Future<Output = Result<Vec<String>, Error>> + Send;

    /// The keys of the logs that have commits, in any order.
    fn list(&self) -> impl Future<Output = Result<Vec<String>, Error>> + Send;
}

/// The hold on one log of a [`Backend`]. Dropping it gives the log up.
///
/// Once anybody else has opened the log, each method fails with [`Error::Lost`] and changes nothing.
pub trait Log: Send + Sync + 'static {
    /// Adds the next commit, whole or not at all, and returns once it would survive a loss of power.
    ///
    /// After an error or a dropped future, the same commit comes again under the same `number`. If the log has that
    /// number already, do nothing and succeed.
    fn append(&mut self, number: u64, commit: &str) -> impl Future<Output = Result<(), Error>> + Send;

    /// Removes all the commits. The log is dropped next.
    fn delete(&mut self) -> impl Future<Output = Result<(), Error>> + Send;

    /// Makes sure that the log is held, before calls are run, and returns a future that ends when it may not be.
    ///
    /// The calls are then cancelled, so it must end a few seconds before anybody else can open the log. By default
    /// it never ends, which suits a hold that lasts as long as its process.
    fn hold(&mut self) -> impl Future<Output = Result<impl Future<Output = ()> + Send + 'static, Error>> + Send {
        async { Ok(std::future::pending()) }
    }
}

type Doing<'a, T> = BoxFuture<'a, Result<T, Error>>;

/// A [`Backend`] as a trait object.
pub(crate) trait DynBackend: Send + Sync {
    fn open<'a>(&'a self, key: &'a str) -> Doing<'a, Box<dyn DynLog>>;
    fn read<'a>(&'a self, key: &'a str) -> Doing<'a, Vec<String>>;
    fn list(&self) -> Doing<'_, Vec<String>>;
}

impl<B: Backend> DynBackend for B {
    fn open<'a>(&'a self, key: &'a str) -> Doing<'a, Box<dyn DynLog>> {
        Box::pin(async { Ok(Box::new(Backend::open(self, key).await?) as _) })
    }

    fn read<'a>(&'a self, key: &'a str) -> Doing<'a, Vec<String>> {
        Box::pin(Backend::read(self, key))
    }

    fn list(&self) -> Doing<'_, Vec<String>> {
        Box::pin(Backend::list(self))
    }
}

/// A [`Log`] as a trait object.
pub(crate) trait DynLog: Send + Sync {
    fn append<'a>(&'a mut self, number: u64, commit: &'a str) -> Doing<'a, ()>;
    fn delete(&mut self) -> Doing<'_, ()>;
    fn hold(&mut self) -> Doing<'_, BoxFuture<'static, ()>>;
}

impl<L: Log> DynLog for L {
    fn append<'a>(&'a mut self, number: u64, commit: &'a str) -> Doing<'a, ()> {
        Box::pin(Log::append(self, number, commit))
    }

    fn delete(&mut self) -> Doing<'_, ()> {
        Box::pin(Log::delete(self))
    }

    fn hold(&mut self) -> Doing<'_, BoxFuture<'static, ()>> {
        Box::pin(async { Ok(Box::pin(Log::hold(self).await?) as _) })
    }
}
