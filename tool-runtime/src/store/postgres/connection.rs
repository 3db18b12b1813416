//! One connection to PostgreSQL, which is made when it is needed and never waited for without a limit.
//!
//! Each statement is a transaction of its own, is not prepared, and leaves nothing in the server's session. So a
//! client that is frozen holds no lock, and a pooler in transaction mode changes nothing.

use std::error::Error;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use tokio::task::AbortHandle;
use tokio::time::{Instant, timeout_at};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Row};

use super::server::Server;
use crate::call::error_text;

/// How long the server may be silent.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Statement {
    sql: &'static str,
    parameters: Vec<(Box<dyn ToSql + Send + Sync>, Type)>,
    /// For its first answer, counting the time in a queue.
    pub(super) deadline: Instant,
}

impl Statement {
    pub(super) fn new(sql: &'static str) -> Self {
        // The caller's runtime may have its clock paused.
        Self { sql, parameters: Vec::new(), deadline: (std::time::Instant::now() + PATIENCE).into() }
    }

    fn with(mut self, value: impl ToSql + Send + Sync + 'static, kind: Type) -> Self {
        self.parameters.push((Box::new(value), kind));
        self
    }

    /// As bytes, since the type `text` takes no NUL.
    pub(super) fn key(self, key: &str) -> Self {
        self.with(key.as_bytes().to_vec(), Type::BYTEA)
    }

    /// Each megabyte has one more second to get there.
    pub(super) fn text(mut self, text: &str) -> Self {
        self.deadline += Duration::from_micros(text.len() as u64);
        self.with(text.to_owned(), Type::TEXT)
    }

    pub(super) fn number(self, number: impl Into<Option<i64>>) -> Self {
        self.with(number.into(), Type::INT8)
    }
}

pub(super) struct Connection {
    server: Arc<Server>,
    /// Absent after a statement whose end was not seen.
    open: Option<Open>,
}

struct Open {
    client: Client,
    task: AbortHandle,
}

impl Drop for Open {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Connection {
    pub(super) fn new(server: Arc<Server>) -> Self {
        Self { server, open: None }
    }

    pub(super) async fn run(&mut self, Statement { sql, parameters, deadline }: Statement) -> Result<Vec<Row>, String> {
        if deadline <= Instant::now() {
            return Err(silence());
        }
        let open = match self.open.take().filter(|open| !open.client.is_closed()) {
            Some(open) => open,
            None => {
                let (client, connection) =
                    within(deadline, self.server.config.connect(self.server.tls.clone())).await?;
                Open { client, task: tokio::spawn(connection).abort_handle() }
            }
        };
        let parameters =
            Vec::from_iter(parameters.iter().map(|(value, kind)| (&**value as &(dyn ToSql + Sync), kind.clone())));
        let mut rows = Vec::new();
        let mut stream = pin!(within(deadline, open.client.query_typed_raw(sql, parameters)).await?);
        while let Some(row) =
            within(deadline.max(Instant::now() + PATIENCE * u32::from(!rows.is_empty())), stream.try_next()).await?
        {
            rows.push(row);
        }
        self.open = Some(open);
        Ok(rows)
    }
}

async fn within<T>(
    deadline: Instant,
    work: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T, String> {
    timeout_at(deadline, work)
        .await
        .map_err(|_| silence())?
        .map_err(|error| error_text(error.to_string(), error.source()))
}

fn silence() -> String {
    format!("PostgreSQL gave no answer within {PATIENCE:?}")
}
