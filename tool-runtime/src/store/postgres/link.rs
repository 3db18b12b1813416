//! A thread for the connections to one server. So a lease outlasts a runtime that is blocked or gone.

use std::sync::{Arc, Mutex, mpsc as blocking};
use std::thread::{self, ThreadId};
use std::time::Duration;

use tokio::runtime::{self, Handle};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use super::connection::{Connection, Statement};
use super::server::Server;
use super::{holder, sql};
use crate::contain::lock;
use crate::store::error::Error;
use crate::store::lease::Lease;

/// How long a drop waits for all to be given up. The lease would end in any case.
const FAREWELL: Duration = Duration::from_secs(1);

/// The thread ends once this is dropped, its tasks have ended, and the lease is given up.
pub(crate) struct Link {
    pub(crate) server: Arc<Server>,
    pub(crate) leases: Leases,
    runtime: Handle,
    /// Each task has a clone.
    busy: mpsc::Sender<()>,
    /// Last, so that the channels are closed by the time that it is dropped.
    _thread: Thread,
}

#[derive(Clone)]
pub(crate) struct Leases(mpsc::UnboundedSender<holder::Request>);

/// Its channel closes when the thread ends.
struct Thread(ThreadId, Mutex<blocking::Receiver<()>>);

impl Drop for Thread {
    fn drop(&mut self) {
        if self.0 != thread::current().id() {
            _ = lock(&self.1).recv_timeout(FAREWELL);
        }
    }
}

impl Link {
    /// Makes the tables if they are missing. It keeps one connection, for the lease.
    pub(crate) async fn new(url: String) -> Result<Self, Error> {
        let ((reply, made), (alive, ended)) = (oneshot::channel(), blocking::channel());
        let ((leases, requests), (busy, mut idle)) = (mpsc::unbounded_channel(), mpsc::channel(1));
        let work = move || {
            let _alive: blocking::Sender<()> = alive;
            let runtime = runtime::Builder::new_current_thread().enable_all().build().map_err(Into::into);
            let (runtime, server) = match runtime.and_then(|runtime| Ok((runtime, Arc::new(Server::new(&url)?)))) {
                Ok(both) => both,
                Err(error) => return drop(reply.send(Err(Error::Backend(error)))),
            };
            runtime.block_on(async {
                let mut connection = Connection::new(server.clone());
                _ = reply.send(prepare(&mut connection).await.map(|()| (Handle::current(), server)));
                holder::renew(connection, requests).await;
                idle.recv().await;
            });
        };
        let thread =
            thread::Builder::new().name("tool-runtime-postgres".to_owned()).spawn(work).map_err(Error::backend)?;
        let (runtime, server) = made.await.map_err(Error::stopped)??;
        Ok(Self {
            server,
            leases: Leases(leases),
            runtime,
            busy,
            _thread: Thread(thread.thread().id(), Mutex::new(ended)),
        })
    }

    /// The task runs to its end even if its handle is dropped.
    pub(crate) fn spawn<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        let busy = self.busy.clone();
        self.runtime.spawn(async move {
            let _busy = busy;
            task.await
        })
    }
}

impl Leases {
    /// The link's lease, or a new one if that has ended.
    pub(crate) async fn get(&self) -> Result<Arc<Lease>, Error> {
        let (reply, lease) = oneshot::channel();
        self.0.send(reply).map_err(Error::stopped)?;
        lease.await.map_err(Error::stopped)?
    }
}

async fn prepare(connection: &mut Connection) -> Result<(), Error> {
    connection.make(sql::HAS_TABLES, sql::MAKE_TABLES).await.map_err(Error::backend)?;
    let rows = connection.run(Statement::new(sql::READ_VERSION)).await.map_err(Error::backend)?;
    match rows.first().and_then(|row| row.try_get(0).ok()).unwrap_or(0_i64) {
        sql::VERSION => Ok(()),
        other => Err(Error::Newer { version: other.cast_unsigned() }),
    }
}
