//! Journals in PostgreSQL, which any number of machines may share.

mod connection;
mod holder;
mod link;
mod server;
mod sql;

use std::sync::Arc;

use tokio::sync::Mutex as Queue;

use super::error::Error;
use super::lease::{BEAT, Lease};
use super::seats::{Database, Opening, Seat};
use crate::numbers::hash;
use connection::Read;
pub(crate) use connection::{Connection, Statement};
pub(crate) use link::{Leases, Link};
pub(crate) use server::Server;

/// How many connections the journals share for their writes.
const WRITERS: usize = 3;

pub(super) struct Postgres {
    /// A journal always uses the same one, so its statements stay in order.
    writers: [Lane; WRITERS],
    /// A long read holds up no write.
    reader: Lane,
    link: Link,
}

type Lane = Arc<Queue<Connection>>;

impl Postgres {
    pub(super) async fn new(url: String) -> Result<Self, Error> {
        let link = Link::new(url).await?;
        let lane = || Arc::new(Queue::new(Connection::new(link.server.clone())));
        Ok(Self { writers: std::array::from_fn(|_| lane()), reader: lane(), link })
    }

    fn writer(&self, key: &str) -> &Lane {
        &self.writers[hash(key) as usize % WRITERS]
    }

    /// The statement runs to its end even if this is dropped.
    async fn query<T: Send + 'static>(
        &self,
        lane: &Lane,
        statement: Statement,
        read: Read<T>,
    ) -> Result<Vec<T>, Error> {
        let lane = lane.clone();
        self.link
            .spawn(async move { lane.lock().await.query(statement, read).await })
            .await
            .map_err(Error::stopped)?
            .map_err(Error::backend)
    }

    async fn change(&self, opening: &Opening, statement: Statement) -> Result<bool, Error> {
        Ok(!self.query(self.writer(&opening.key), statement, |_| Ok(())).await?.is_empty())
    }
}

fn of(sql: &'static str, opening: &Opening) -> Statement {
    Statement::new(sql).key(&opening.key).text(&opening.token)
}

impl Database for Postgres {
    async fn lease(&self) -> Result<Arc<Lease>, Error> {
        self.link.leases.get().await
    }

    async fn seat(&self, key: &str) -> Result<Option<Seat>, Error> {
        let seat: Read<_> =
            |row| Ok(Seat { token: row.try_get(0)?, holder: row.try_get(1)?, is_alive: row.try_get(2)? });
        Ok(self.query(self.writer(key), Statement::new(sql::SEAT).key(key), seat).await?.pop())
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
        self.link.spawn(async move {
            while lane.lock().await.run(of(sql::RELEASE, &opening)).await.is_err() && lease.is_live() {
                tokio::time::sleep(BEAT).await;
            }
        });
    }

    async fn read(&self, key: &str) -> Result<Vec<String>, Error> {
        self.query(&self.reader, Statement::new(sql::READ).key(key), |row| row.try_get(0)).await
    }

    async fn list(&self) -> Result<Vec<String>, Error> {
        let keys = self.query(&self.reader, Statement::new(sql::LIST), |row| row.try_get(0)).await?;
        keys.into_iter().map(|key| String::from_utf8(key).map_err(Error::damaged)).collect()
    }
}
