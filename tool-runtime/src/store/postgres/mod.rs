//! Journals in PostgreSQL, which any number of machines may share.

mod connection;
mod holder;
mod server;
mod sql;

use std::sync::{Arc, Mutex, mpsc as blocking};
use std::time::Duration;

use tokio::runtime::{self, Handle};
use tokio::sync::{Mutex as Queue, mpsc, oneshot};
use tokio_postgres::Row;
use tokio_postgres::types::FromSqlOwned;

use super::error::Error;
use super::lease::{BEAT, Lease};
use super::seats::{Database, Opening, Seat};
use crate::alias::hash;
use crate::contain::lock;
use connection::{Connection, Statement};
use server::Server;

/// How many connections the journals share for their writes.
const WRITERS: usize = 3;

/// How long the last drop of a store waits for its journals to be given up. Their lease would end in any case.
const FAREWELL: Duration = Duration::from_secs(1);

/// Its connections live on a thread of its own, so the lease outlasts a runtime that is blocked or gone.
pub(super) struct Postgres {
    runtime: Handle,
    /// A journal always uses the same one, so its statements stay in order.
    writers: [Lane; WRITERS],
    /// A long read holds up no write.
    reader: Lane,
    leases: mpsc::UnboundedSender<holder::Request>,
    /// Last, so that `leases` is closed by the time that it is dropped.
    _thread: Thread,
}

type Lane = Arc<Queue<Connection>>;

/// Its channel closes when the thread ends.
struct Thread(Mutex<blocking::Receiver<()>>);

impl Drop for Thread {
    fn drop(&mut self) {
        _ = lock(&self.0).recv_timeout(FAREWELL);
    }
}

impl Postgres {
    pub(super) async fn new(url: String) -> Result<Self, Error> {
        let ((reply, made), (alive, ended)) = (oneshot::channel(), blocking::channel());
        let work = move || {
            let _alive: blocking::Sender<()> = alive;
            let runtime = runtime::Builder::new_current_thread().enable_all().build().map_err(Into::into);
            let (runtime, server) = match runtime.and_then(|runtime| Ok((runtime, Arc::new(Server::new(&url)?)))) {
                Ok(both) => both,
                Err(error) => return drop(reply.send(Err(Error::Backend(error)))),
            };
            let lane = || Arc::new(Queue::new(Connection::new(server.clone())));
            let (writers, (leases, requests)) = (std::array::from_fn(|_| lane()), mpsc::unbounded_channel());
            _ = reply.send(Ok((runtime.handle().clone(), writers.clone(), lane(), leases)));
            runtime.block_on(async {
                holder::renew(Connection::new(server), requests).await;
                // Releases that were just spawned get their places in the queues first.
                tokio::task::yield_now().await;
                for writer in &writers {
                    drop(writer.lock().await);
                }
            });
        };
        std::thread::Builder::new().name("tool-runtime-postgres".to_owned()).spawn(work).map_err(Error::backend)?;
        let (runtime, writers, reader, leases) = made.await.map_err(stopped)??;
        let postgres = Self { runtime, writers, reader, leases, _thread: Thread(Mutex::new(ended)) };
        postgres.prepare().await.map(|()| postgres)
    }

    async fn prepare(&self) -> Result<(), Error> {
        if self.run(&self.reader, Statement::new(sql::HAS_TABLES)).await?.is_empty() {
            self.run(&self.reader, Statement::new(sql::MAKE_TABLES)).await?;
        }
        match column(&self.run(&self.reader, Statement::new(sql::READ_VERSION)).await?)?[..] {
            [sql::VERSION] => Ok(()),
            ref other => Err(Error::Newer { version: other.first().map_or(0, |version| version.cast_unsigned()) }),
        }
    }

    fn writer(&self, key: &str) -> &Lane {
        &self.writers[hash(key) as usize % WRITERS]
    }

    /// The statement runs to its end even if this is dropped.
    async fn run(&self, lane: &Lane, statement: Statement) -> Result<Vec<Row>, Error> {
        let lane = lane.clone();
        self.runtime
            .spawn(async move { lane.lock().await.run(statement).await })
            .await
            .map_err(stopped)?
            .map_err(Error::backend)
    }

    async fn change(&self, opening: &Opening, statement: Statement) -> Result<bool, Error> {
        Ok(!self.run(self.writer(&opening.key), statement).await?.is_empty())
    }
}

fn stopped<E>(_: E) -> Error {
    Error::backend("its thread has stopped")
}

fn of(sql: &'static str, opening: &Opening) -> Statement {
    Statement::new(sql).key(&opening.key).text(&opening.token)
}

fn column<T: FromSqlOwned>(rows: &[Row]) -> Result<Vec<T>, Error> {
    rows.iter().map(|row| row.try_get(0).map_err(Error::backend)).collect()
}

impl Database for Postgres {
    async fn lease(&self) -> Result<Arc<Lease>, Error> {
        let (reply, lease) = oneshot::channel();
        self.leases.send(reply).map_err(stopped)?;
        lease.await.map_err(stopped)?
    }

    async fn seat(&self, key: &str) -> Result<Option<Seat>, Error> {
        let seat = |row: &Row| Ok(Seat { token: row.try_get(0)?, holder: row.try_get(1)?, is_alive: row.try_get(2)? });
        let rows = self.run(self.writer(key), Statement::new(sql::SEAT).key(key)).await?;
        rows.first().map(seat).transpose().map_err(|error: tokio_postgres::Error| Error::backend(error))
    }

    async fn take(&self, opening: &Arc<Opening>, holder: i64, seen: Option<Seat>) -> Result<bool, Error> {
        let statement = match seen {
            None => of(sql::TAKE_NEW, opening).number(holder),
            Some(seen) => of(sql::TAKE_OVER, opening).number(holder).text(&seen.token).number(seen.holder),
        };
        self.change(opening, statement).await
    }

    async fn append(&self, opening: &Arc<Opening>, number: i64, commit: &str) -> Result<bool, Error> {
        self.change(opening, of(sql::APPEND, opening).number(number).text(commit)).await
    }

    async fn delete(&self, opening: &Arc<Opening>) -> Result<bool, Error> {
        self.change(opening, of(sql::DELETE, opening)).await
    }

    fn release(&self, opening: Arc<Opening>, lease: Arc<Lease>) {
        let lane = self.writer(&opening.key).clone();
        self.runtime.spawn(async move {
            while lane.lock().await.run(of(sql::RELEASE, &opening)).await.is_err() && lease.is_live() {
                tokio::time::sleep(BEAT).await;
            }
        });
    }

    async fn read(&self, key: &str) -> Result<Vec<String>, Error> {
        column(&self.run(&self.reader, Statement::new(sql::READ).key(key)).await?)
    }

    async fn list(&self) -> Result<Vec<String>, Error> {
        let keys = column(&self.run(&self.reader, Statement::new(sql::LIST)).await?)?;
        keys.into_iter().map(|key| String::from_utf8(key).map_err(Error::damaged)).collect()
    }
}
