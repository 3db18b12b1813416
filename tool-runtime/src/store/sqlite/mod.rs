//! Journals in one SQLite file, which several processes of one machine may share.

mod holder;
mod tables;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};

use rusqlite::Connection;
use tokio::sync::oneshot;

use super::error::Error;
use super::lease::{BEAT, Lease};
use super::seats::{Database, Opening, Seat};

type Reply<T> = oneshot::Sender<Result<T, Error>>;

/// One thread has the connection. Another renews the lease, which a slow commit must not hold up.
pub(super) struct Sqlite {
    jobs: mpsc::Sender<Job>,
    leases: mpsc::Sender<Reply<Arc<Lease>>>,
    /// Without links, so that every process finds the same holders beside it.
    path: Arc<Path>,
    /// Last, so that the channels are closed by the time that it is dropped.
    _threads: Threads,
}

enum Job {
    Run(Box<dyn FnOnce(&mut Connection) + Send>),
    Release(Arc<Opening>, Arc<Lease>),
}

/// Waits for the threads, so that a program which drops its store and exits leaves the file closed.
struct Threads(Vec<JoinHandle<()>>);

impl Drop for Threads {
    fn drop(&mut self) {
        self.0.drain(..).for_each(|thread| _ = thread.join());
    }
}

impl Sqlite {
    pub(super) async fn new(path: PathBuf) -> Result<Self, Error> {
        let mut threads = Threads(Vec::new());
        let ((jobs, queue), (reply, opened)) = (mpsc::channel(), oneshot::channel());
        threads.0.push(spawn(move || match tables::open(&path) {
            Ok((connection, path)) => {
                holder::sweep(&path);
                _ = reply.send(Ok(path));
                work(connection, &queue);
            }
            Err(error) => _ = reply.send(Err(error)),
        })?);
        let path: Arc<Path> = opened.await.map_err(Error::stopped)??.into();
        let ((leases, requests), beside) = (mpsc::channel(), path.clone());
        threads.0.push(spawn(move || holder::renew(&beside, &requests))?);
        Ok(Self { jobs, leases, path, _threads: threads })
    }

    async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let (reply, done) = oneshot::channel();
        self.jobs.send(Job::Run(Box::new(|connection| _ = reply.send(job(connection))))).map_err(Error::stopped)?;
        done.await.map_err(Error::stopped)?.map_err(tables::failed)
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>, Error> {
    thread::Builder::new().name("tool-runtime-sqlite".to_owned()).spawn(work).map_err(Error::backend)
}

fn work(mut connection: Connection, jobs: &mpsc::Receiver<Job>) {
    let mut releases = Vec::new();
    loop {
        match if releases.is_empty() { jobs.recv().map_err(Into::into) } else { jobs.recv_timeout(BEAT) } {
            Ok(Job::Run(job)) => job(&mut connection),
            Ok(Job::Release(opening, lease)) => releases.push((opening, lease)),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        while releases
            .pop_if(|(opening, lease)| tables::release(&mut connection, opening).is_ok() || !lease.is_live())
            .is_some()
        {}
    }
}

impl Database for Sqlite {
    async fn lease(&self) -> Result<Arc<Lease>, Error> {
        let (reply, lease) = oneshot::channel();
        self.leases.send(reply).map_err(Error::stopped)?;
        lease.await.map_err(Error::stopped)?
    }

    async fn seat(&self, key: &str) -> Result<Option<Seat>, Error> {
        let (key, path) = (key.to_owned(), self.path.clone());
        let seat = move |(token, holder): (String, Option<i64>)| {
            let is_alive = holder.map_or(Ok(false), |id| holder::is_alive(&path, id)).map_err(Error::backend)?;
            Ok(Seat { token, holder, is_alive })
        };
        self.run(move |connection| Ok(tables::seat(connection, &key)?.map(seat))).await?.transpose()
    }

    async fn take(&self, opening: &Arc<Opening>, holder: i64, seen: Option<Seat>) -> Result<bool, Error> {
        let opening = opening.clone();
        self.run(move |connection| tables::take(connection, &opening, holder, seen)).await
    }

    async fn append(&self, opening: &Arc<Opening>, number: i64, commit: &str) -> Result<bool, Error> {
        let (opening, commit) = (opening.clone(), commit.to_owned());
        self.run(move |connection| tables::append(connection, &opening, number, &commit)).await
    }

    async fn delete(&self, opening: &Arc<Opening>) -> Result<bool, Error> {
        let opening = opening.clone();
        self.run(move |connection| tables::delete(connection, &opening)).await
    }

    fn release(&self, opening: Arc<Opening>, lease: Arc<Lease>) {
        _ = self.jobs.send(Job::Release(opening, lease));
    }

    async fn read(&self, key: &str) -> Result<Vec<String>, Error> {
        let key = key.to_owned();
        self.run(move |connection| tables::read(connection, &key)).await
    }

    async fn list(&self) -> Result<Vec<String>, Error> {
        self.run(|connection| tables::list(connection)).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::backend::{Backend, Log};
    use crate::store::seats::Seats;

    #[tokio::test]
    async fn after_its_lease_has_ended_a_holder_gets_its_seat_back_unless_a_successor_took_or_deleted_it() {
        let folder = tempfile::tempdir().unwrap();
        let seats = Seats(Arc::new(Sqlite::new(folder.path().join("agent.db")).await.unwrap()));
        let open = async |key| seats.open(key).await.unwrap();
        let (mut kept, mut lost) = (open("kept").await, [open("taken").await, open("deleted").await]);
        seats.0.lease().await.unwrap().end();
        let successors = "UPDATE tool_runtime_journals SET token = 'theirs' WHERE key = 'taken';
                          DELETE FROM tool_runtime_journals WHERE key = 'deleted'";
        seats.0.run(|connection| connection.execute_batch(successors)).await.unwrap();

        drop(kept.hold().await.unwrap());
        let holder = seats.0.seat("kept").await.unwrap().unwrap().holder;
        assert_eq!(holder, Some(seats.0.lease().await.unwrap().id));
        // The second time, it has a live lease.
        for log in [0, 0, 1, 1] {
            assert!(matches!(lost[log].hold().await, Err(Error::Lost)));
        }
    }
}
