//! The statements of a domain, on the one connection that also hears of other members' changes.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::domain::{REMEMBERED, new_id};
use crate::numbers::random;
use crate::store::lease::{Lease, TRUST};
use crate::store::postgres::{Connection, Leases, Server, Statement};

/// The most changes that one exchange makes, and the most tickets that it tells of. The domain is locked meanwhile, and the
/// answer must fit the socket of a process that is frozen.
pub(super) const BATCH: usize = 256;

const HAS_TABLES: &str = "SELECT WHERE to_regproc('tool_runtime_turn_1') IS NOT NULL";
const JOIN: &str = "SELECT * FROM tool_runtime_join_1($1, $2, $3, $4, $5)";
const EXCHANGE: &str = "SELECT * FROM tool_runtime_turn_1($1, $2, $3, $4, $5::jsonb, $6, $7, $8)";

/// Under any other isolation, a change would not see those that it has waited for. And each must wait for the disk, or a
/// crash could take back what a call has started on.
const SETTINGS: &str = "SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

const POOLED: &str = "a domain cannot use a pooler in transaction mode, since its calls would not hear when they are free; \
                      connect to PostgreSQL directly, or in session mode";

pub(super) struct Wire {
    connection: Connection,
    /// Told when there may be news.
    pub(super) heard: Arc<Notify>,
    leases: Leases,
    name: String,
    /// As JSON.
    groups: String,
    channel: String,
}

/// The time of one lease. What was asked in it is void once it ends.
pub(super) struct Term {
    pub(super) lease: Arc<Lease>,
    pub(super) domain: u64,
    /// That of the latest exchange that was tried, and of the latest that is known to have changed something.
    serial: i64,
    confirmed: i64,
    /// The latest news that has arrived.
    heard: i64,
}

/// How a ticket stands.
pub(super) struct TicketState {
    pub(super) id: u64,
    pub(super) number: u64,
    pub(super) is_free: bool,
    pub(super) stale: Option<usize>,
}

impl Wire {
    /// Makes the tables if they are missing.
    pub(super) async fn new(
        server: Arc<Server>,
        leases: Leases,
        name: String,
        groups: &BTreeSet<String>,
    ) -> Result<Self, String> {
        let (heard, channel) = (Arc::new(Notify::new()), format!("tool_runtime_{:016x}", random()));
        // A pooler mostly gives both the same process, and is then refused before anything is left in that.
        let [mut one, mut other] = [(); 2].map(|()| Connection::new(server.clone()));
        if process(&mut one).await? == process(&mut other).await? {
            return Err(POOLED.to_owned());
        }
        drop(one);
        let mut connection = Connection::listening(server, format!("{SETTINGS}; LISTEN {channel}"), heard.clone());
        connection.make(HAS_TABLES, include_str!("tables.sql")).await?;
        other.run(Statement::new("SELECT pg_notify($1, '')").text(&channel)).await?;
        tokio::time::timeout(TRUST, heard.notified()).await.map_err(|_| POOLED)?;
        Ok(Self { connection, heard, leases, name, groups: json!(groups).to_string(), channel })
    }

    pub(super) async fn join(&mut self) -> Result<Term, String> {
        let lease = self.leases.get().await.map_err(|error| error.to_string())?;
        let statement = Statement::new(JOIN).key(&self.name).number(new_id().cast_signed()).number(lease.id);
        let statement = statement.text(&self.groups).text(&self.channel);
        let rows = self.connection.query(statement, |row| Ok((row.try_get(0)?, row.try_get(1)?)));
        let joined: Option<(i64, Option<String>)> = rows.await?.pop();
        match joined {
            Some((domain, None)) => {
                Ok(Term { lease, domain: domain.cast_unsigned(), serial: 0, confirmed: 0, heard: 0 })
            }
            other => Err(format!(
                "the domain has the groups {} in a live process, and {} in this one, so some claims would not hold",
                other.and_then(|(_, groups)| groups).unwrap_or_default(),
                self.groups
            )),
        }
    }

    /// Makes `changes` in one commit. If it fails they may have been made, and are to be sent again.
    pub(super) async fn exchange(&mut self, term: &mut Term, changes: &[Value]) -> Result<Vec<TicketState>, String> {
        term.serial += 1;
        let statement =
            Statement::new(EXCHANGE).number(term.domain.cast_signed()).number(term.lease.id).number(term.serial);
        let statement = statement
            .number(term.confirmed)
            .text(&json!(changes).to_string())
            .number(REMEMBERED as i64)
            .number(term.heard);
        let states = self.connection.query(statement.number(BATCH as i64), |row| {
            let [id, number] = [row.try_get(0)?, row.try_get(1)?].map(i64::cast_unsigned);
            let stale = row.try_get::<_, Option<i64>>(4)?.map(|position| position as usize);
            Ok((row.try_get(2)?, TicketState { id, number, is_free: row.try_get(3)?, stale }))
        });
        let states = states.await?;
        term.confirmed = if changes.is_empty() { term.confirmed } else { term.serial };
        term.heard = states.last().map_or(term.heard, |(news, _)| *news);
        Ok(states.into_iter().map(|(_, state)| state).collect())
    }
}

async fn process(connection: &mut Connection) -> Result<Vec<i32>, String> {
    connection.query(Statement::new("SELECT pg_backend_pid()"), |row| row.try_get(0)).await
}
