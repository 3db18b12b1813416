//! A lease as a file beside the database, `agent.db-holder-…`, which its holder keeps locked and touches.
//!
//! The system frees the lock of a process that dies, so that one is replaced at once. One that is frozen stops
//! touching its file. Renewals stay out of the database, where a freeze in mid-write would block all others.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};

use super::Reply;
use crate::store::error::Error;
use crate::store::lease::{BEAT, Lease, TERM, TRUST, is_needed};

const INFIX: &str = "-holder-";

struct Holder {
    lease: Arc<Lease>,
    path: PathBuf,
    file: File,
}

impl Holder {
    fn new(database: &Path) -> io::Result<Self> {
        let lease = Lease::new();
        let path = path(database, lease.id);
        let holder = Self { file: File::create_new(&path)?, lease, path };
        holder.file.lock().map(|()| holder)
    }

    /// Returns whether the lease goes on.
    fn beat(&self) -> bool {
        let asked = Instant::now();
        // The file's age counts the time for which the machine was asleep, which the lease's own clock may not.
        let is_renewed = is_needed(&self.lease)
            && age(&self.path).is_ok_and(|age| age < TRUST)
            && self.file.set_modified(SystemTime::now()).is_ok();
        if is_renewed {
            self.lease.renew(asked);
        }
        is_renewed && self.lease.is_live()
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        self.lease.end();
        _ = fs::remove_file(&self.path);
    }
}

/// Answers `requests` for a lease, and renews it, until they end.
pub(super) fn renew(database: &Path, requests: &Receiver<Reply<Arc<Lease>>>) {
    let mut holder = None::<Holder>;
    loop {
        let request = if holder.is_some() { requests.recv_timeout(BEAT) } else { requests.recv().map_err(Into::into) };
        // A clone keeps the lease from being given up just as it is asked for.
        let wanted = holder.as_ref().filter(|_| request.is_ok()).map(|holder| holder.lease.clone());
        holder = holder.filter(Holder::beat);
        drop(wanted);
        match request {
            Ok(reply) => {
                let made = holder.take().map_or_else(|| Holder::new(database), Ok).map_err(Error::backend);
                _ = reply.send(made.map(|made| holder.insert(made).lease.clone()));
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

pub(super) fn is_alive(database: &Path, id: i64) -> io::Result<bool> {
    let path = path(database, id);
    let probe = || match File::open(&path)?.try_lock_shared() {
        Ok(()) => Ok(false),
        Err(TryLockError::WouldBlock) => Ok(age(&path)? < TERM),
        Err(TryLockError::Error(error)) => Err(error),
    };
    let is_alive =
        probe().or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(false) } else { Err(error) })?;
    if !is_alive {
        _ = fs::remove_file(&path);
    }
    Ok(is_alive)
}

/// Removes the files of holders that have died with no journal open.
pub(super) fn sweep(database: &Path) {
    let id = |file: &Path| i64::from_str_radix(file.file_name()?.to_str()?.rsplit_once(INFIX)?.1, 16).ok();
    for file in database.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten() {
        let file = file.path();
        if id(&file).is_some_and(|id| path(database, id) == file) && age(&file).is_ok_and(|age| age >= TERM) {
            _ = fs::remove_file(file);
        }
    }
}

fn path(database: &Path, id: i64) -> PathBuf {
    let mut path = database.as_os_str().to_owned();
    path.push(format!("{INFIX}{id:016x}"));
    path.into()
}

fn age(path: &Path) -> io::Result<Duration> {
    Ok(fs::metadata(path)?.modified()?.elapsed().unwrap_or_default())
}
