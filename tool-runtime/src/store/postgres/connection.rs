//! One connection to PostgreSQL, which is made when it is needed and never waited for without a limit.
//!
//! Each statement is a transaction of its own, is not prepared, and leaves nothing in the server's session. So a
//! client that is frozen holds no lock, and a pooler in transaction mode changes nothing unless the connection listens.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use tokio::sync::Notify;
use tokio::task::AbortHandle;
use tokio::time::{Instant, timeout_at};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{AsyncMessage, Client, Row};

use super::server::Server;
use crate::wording::error_text;

/// How long the server may be silent.
const PATIENCE: Duration = Duration::from_secs(5);

/// `None` stands for silence.
type Failure = Option<tokio_postgres::Error>;

pub(super) type Read<T> = fn(&Row) -> Result<T, tokio_postgres::Error>;

pub(crate) struct Statement {
    sql: &'static str,
    parameters: Vec<(Box<dyn ToSql + Send + Sync>, Type)>,
    /// For its first answer, counting the time in a queue.
    pub(super) deadline: Instant,
}

impl Statement {
    pub(crate) fn new(sql: &'static str) -> Self {
        // The caller's runtime may have its clock paused.
        Self { sql, parameters: Vec::new(), deadline: (std::time::Instant::now() + PATIENCE).into() }
    }

    fn with(mut self, value: impl ToSql + Send + Sync + 'static, kind: Type) -> Self {
        self.parameters.push((Box::new(value), kind));
        self
    }

    /// As bytes, since the type `text` takes no NUL.
    pub(crate) fn key(self, key: &str) -> Self {
        self.with(key.as_bytes().to_vec(), Type::BYTEA)
    }

    /// Each megabyte has one more second to get there.
    pub(crate) fn text(mut self, text: &str) -> Self {
        self.deadline += Duration::from_micros(text.len() as u64);
        self.with(text.to_owned(), Type::TEXT)
    }

    pub(crate) fn number(self, number: impl Into<Option<i64>>) -> Self {
        self.with(number.into(), Type::INT8)
    }
}

pub(crate) struct Connection {
    server: Arc<Server>,
    /// The statements with which it begins, and whom it tells of each notification and of its end.
    listener: Option<(String, Arc<Notify>)>,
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
    pub(crate) fn new(server: Arc<Server>) -> Self {
        Self { server, listener: None, open: None }
    }

    /// A connection that tells `heard` of each notification, and when it may have missed one.
    pub(crate) fn listening(server: Arc<Server>, setup: String, heard: Arc<Notify>) -> Self {
        Self { server, listener: Some((setup, heard)), open: None }
    }

    /// Runs `make` unless `exists` gives a row.
    pub(crate) async fn make(&mut self, exists: &'static str, make: &'static str) -> Result<(), String> {
        if self.run(Statement::new(exists)).await?.is_empty() {
            self.run(Statement::new(make)).await?;
        }
        Ok(())
    }

    async fn connect(&self, deadline: Instant) -> Result<Open, Failure> {
        let (client, mut connection) = within(deadline, self.server.config.connect(self.server.tls.clone())).await?;
        let heard = self.listener.as_ref().map(|(_, heard)| heard.clone()).unwrap_or_default();
        let task = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|cx| connection.poll_message(cx)).await {
                if let AsyncMessage::Notification(_) = message {
                    heard.notify_one();
                }
            }
            heard.notify_one();
        });
        let open = Open { client, task: task.abort_handle() };
        if let Some((setup, _)) = &self.listener {
            within(deadline, open.client.batch_execute(setup)).await?;
        }
        Ok(open)
    }

    /// A statement that has met another, on a server whose default isolation is above `read committed`, is sent again.
    pub(crate) async fn run(&mut self, statement: Statement) -> Result<Vec<Row>, String> {
        loop {
            match self.attempt(&statement).await {
                Ok(rows) => return Ok(rows),
                Err(Some(error)) if error.code() == Some(&SqlState::T_R_SERIALIZATION_FAILURE) => {}
                Err(Some(error)) => return Err(error_text(&error)),
                Err(None) => return Err(format!("PostgreSQL gave no answer within {PATIENCE:?}")),
            }
        }
    }

    /// Like [`Self::run`], with each row read by `read`.
    pub(crate) async fn query<T>(&mut self, statement: Statement, read: Read<T>) -> Result<Vec<T>, String> {
        self.run(statement).await?.iter().map(read).collect::<Result<_, _>>().map_err(|error| error_text(&error))
    }

    async fn attempt(&mut self, &Statement { sql, ref parameters, deadline }: &Statement) -> Result<Vec<Row>, Failure> {
        if deadline <= Instant::now() {
            return Err(None);
        }
        let open = match self.open.take().filter(|open| !open.client.is_closed()) {
            Some(open) => open,
            None => self.connect(deadline).await?,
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
) -> Result<T, Failure> {
    timeout_at(deadline, work).await.map_err(|_| None)?.map_err(Some)
}
