//! One holder at a time, in a database that several processes share.
//!
//! A journal's row names its holder's lease, and a token for this one opening. The lease says when somebody else may
//! take the seat. The token is checked by each write, so that one who has lost the seat is refused.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock, Mutex};

use super::backend::{Backend, Log};
use super::error::Error;
use super::lease::Lease;
use crate::contain::lock;
use crate::numbers::random;

/// What all tokens of this process begin with.
static PROCESS: LazyLock<String> = LazyLock::new(|| format!("{:016x}", random()));

/// Those whose logs have not been dropped. The others are free at once, though the database may not know yet.
static OPEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// A journal's row, as it was read.
pub(super) struct Seat {
    pub(super) token: String,
    /// Absent once it has been given up.
    pub(super) holder: Option<i64>,
    /// A lease that is seen to have expired is never trusted again.
    pub(super) is_alive: bool,
}

/// One opening of one journal.
pub(super) struct Opening {
    pub(super) key: String,
    pub(super) token: String,
}

/// The statements of one database. Those about one key take effect in the order in which they are first polled,
/// even if they are dropped. Each `bool` says whether the row was as expected, and so whether anything was done.
pub(super) trait Database: Send + Sync + 'static {
    /// This store's lease, or a new one if that has ended.
    fn lease(&self) -> impl Future<Output = Result<Arc<Lease>, Error>> + Send;

    fn seat(&self, key: &str) -> impl Future<Output = Result<Option<Seat>, Error>> + Send;

    /// Takes the seat if it is still as `seen`.
    fn take(
        &self,
        opening: &Arc<Opening>,
        holder: i64,
        seen: Option<Seat>,
    ) -> impl Future<Output = Result<bool, Error>> + Send;

    fn append(
        &self,
        opening: &Arc<Opening>,
        number: i64,
        commit: &str,
    ) -> impl Future<Output = Result<bool, Error>> + Send;

    fn delete(&self, opening: &Arc<Opening>) -> impl Future<Output = Result<bool, Error>> + Send;

    /// Gives the seat up, and removes its row if the log is empty. It keeps trying for as long as `lease` is live.
    fn release(&self, opening: Arc<Opening>, lease: Arc<Lease>);

    fn read(&self, key: &str) -> impl Future<Output = Result<Vec<String>, Error>> + Send;

    fn list(&self) -> impl Future<Output = Result<Vec<String>, Error>> + Send;
}

pub(super) struct Seats<D>(pub(super) Arc<D>);

pub(super) struct Seated<D: Database> {
    database: Arc<D>,
    opening: Arc<Opening>,
    /// The one under which the seat was last asked for.
    lease: Arc<Lease>,
    /// The row is known to name that lease.
    is_seated: bool,
}

impl<D: Database> Backend for Seats<D> {
    type Log = Seated<D>;

    async fn open(&self, key: &str) -> Result<Seated<D>, Error> {
        let lease = self.0.lease().await?;
        let is_free =
            |seat: &Seat| !seat.is_alive || seat.token.starts_with(&*PROCESS) && !lock(&OPEN).contains(&seat.token);
        loop {
            let seen = self.0.seat(key).await?;
            if !seen.as_ref().is_none_or(is_free) {
                return Err(Error::Busy);
            }
            // It exists before the seat is asked for, so that one which is taken unseen is given up too.
            let mut seated = Seated::new(self.0.clone(), key, lease.clone());
            if seated.take(seen).await? {
                return Ok(seated);
            }
        }
    }

    async fn read(&self, key: &str) -> Result<Vec<String>, Error> {
        self.0.read(key).await
    }

    async fn list(&self) -> Result<Vec<String>, Error> {
        self.0.list().await
    }
}

impl<D: Database> Seated<D> {
    fn new(database: Arc<D>, key: &str, lease: Arc<Lease>) -> Self {
        let token = format!("{}{:016x}", *PROCESS, random());
        lock(&OPEN).insert(token.clone());
        Self { database, opening: Arc::new(Opening { key: key.to_owned(), token }), lease, is_seated: false }
    }

    async fn take(&mut self, seen: Option<Seat>) -> Result<bool, Error> {
        self.is_seated = self.database.take(&self.opening, self.lease.id, seen).await?;
        Ok(self.is_seated)
    }

    fn unless_lost(&mut self, is_done: bool) -> Result<(), Error> {
        self.is_seated &= is_done;
        if is_done { Ok(()) } else { Err(Error::Lost) }
    }
}

impl<D: Database> Log for Seated<D> {
    async fn append(&mut self, number: u64, commit: &str) -> Result<(), Error> {
        let is_done = self.database.append(&self.opening, number.cast_signed(), commit).await?;
        self.unless_lost(is_done)
    }

    async fn delete(&mut self) -> Result<(), Error> {
        let is_done = self.database.delete(&self.opening).await?;
        self.unless_lost(is_done)
    }

    async fn hold(&mut self) -> Result<impl Future<Output = ()> + Send + 'static, Error> {
        if !self.is_seated || !self.lease.is_live() {
            (self.is_seated, self.lease) = (false, self.database.lease().await?);
            let own = self.database.seat(&self.opening.key).await?.filter(|seat| seat.token == self.opening.token);
            let is_done = own.is_some() && self.take(own).await?;
            self.unless_lost(is_done)?;
        }
        Ok(self.lease.clone().lost())
    }
}

impl<D: Database> Drop for Seated<D> {
    fn drop(&mut self) {
        lock(&OPEN).remove(&self.opening.token);
        self.database.release(self.opening.clone(), self.lease.clone());
    }
}
