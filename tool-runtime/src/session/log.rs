//! The changes of a turn on their way to being saved, and the calls that wait for that.
//!
//! The machine frees a call's claims as soon as it ends. Those who waited for them then stop at a [`Gate`], just
//! before their tools. So an outcome and the starts that it allows are saved together.

use std::sync::{Arc, Mutex};
use std::task::Waker;

use tokio::sync::oneshot;

use super::arbiter::Release;
use super::handle::{CallHandle, LOGGED, NEEDS_APPROVAL};
use super::observers::Observers;
use super::pause::Submitted;
use super::wording::{self, Answer};
use crate::call::Outcome;
use crate::contain::lock;
use crate::order::{Access, ClaimIndex};

pub(super) enum Change {
    /// It has been given a basis, which a crash must not take away.
    Admitted(CallHandle),
    /// Its tool starts once this is saved.
    Starting(CallHandle),
    Narrowed(CallHandle),
    /// Its last events are posted once this is saved.
    Answered {
        index: usize,
        submitted: Submitted,
        outcome: Outcome,
        observers: Observers,
        number: u64,
    },
}

/// Its lock may be taken under a session's, and no user's code runs under it.
pub(super) struct Log(Mutex<Batches>);

struct Batches {
    /// Absent exactly while nothing is waiting to be saved.
    next: Option<Batch>,
    /// Its changes have been taken.
    saving: Option<Batch>,
    /// A save has failed, or nobody saves any more. No batch has waiters from then on.
    is_broken: bool,
    /// Waits for `next`.
    task: Option<Waker>,
}

#[derive(Default)]
struct Batch {
    changes: Vec<Change>,
    /// What the calls that have made those changes may have touched.
    claims: ClaimIndex<()>,
    /// In order of arrival. Each is dropped if the batch is not saved.
    waiters: Vec<oneshot::Sender<()>>,
    /// To be made in order, once the batch is saved or never will be.
    releases: Vec<Release>,
}

impl Log {
    /// At first, the turn itself waits to be saved.
    pub(super) fn new() -> Self {
        Self(Mutex::new(Batches { next: Some(Batch::default()), saving: None, is_broken: false, task: None }))
    }

    /// Queues a change that has freed `claims`, and returns the task to wake.
    pub(super) fn push(&self, change: Change, claims: Option<&Access>) -> Option<Waker> {
        let mut batches = lock(&self.0);
        let next = batches.next.get_or_insert_default();
        next.changes.push(change);
        claims.into_iter().for_each(|claims| next.claims.insert(claims, ()));
        batches.task.take()
    }

    /// What to wait for until all is saved that has freed claims which conflict with `access`, if anything.
    pub(super) fn saved_for(&self, access: &Access) -> Option<oneshot::Receiver<()>> {
        lock(&self.0).wait(|batch| batch.claims.conflict(access).is_some())
    }

    /// Keeps `release` until all is saved that has been queued, or returns it if that is so.
    pub(super) fn release_once_saved(&self, release: Release) -> Option<Release> {
        let Batches { next, saving, .. } = &mut *lock(&self.0);
        let Some(batch) = next.as_mut().or(saving.as_mut()) else { return Some(release) };
        batch.releases.push(release);
        None
    }

    /// Whether there is something to save. If not, `task` is woken when there is.
    pub(super) fn is_due(&self, task: &Waker) -> bool {
        let mut task = Some(task.clone());
        let mut batches = lock(&self.0);
        std::mem::swap(&mut batches.task, &mut task);
        batches.next.is_some()
    }

    pub(super) fn backlog(&self) -> usize {
        lock(&self.0).next.as_ref().map_or(0, |next| next.changes.len())
    }

    /// Begins a save. The one before it must be [over](Self::end_save).
    pub(super) fn begin_save(&self) -> Vec<Change> {
        let mut batches = lock(&self.0);
        batches.saving = batches.next.take();
        batches.saving.as_mut().map(|batch| std::mem::take(&mut batch.changes)).unwrap_or_default()
    }

    /// Lets the calls go on that waited for the save. Unless it `succeeded`, none of this turn ever starts again.
    #[must_use]
    pub(super) fn end_save(&self, succeeded: bool) -> Vec<Release> {
        let mut batches = lock(&self.0);
        batches.is_broken |= !succeeded;
        let (mut waiters, releases) =
            batches.saving.take().map(|batch| (batch.waiters, batch.releases)).unwrap_or_default();
        waiters.extend(batches.next.iter_mut().filter(|_| !succeeded).flat_map(|next| next.waiters.drain(..)));
        drop(batches);
        waiters.into_iter().filter(|_| succeeded).for_each(|waiter| _ = waiter.send(()));
        releases
    }
}

impl Batches {
    /// Waits for the latest batch that `matters`, if there is one.
    fn wait(&mut self, matters: impl Fn(&Batch) -> bool) -> Option<oneshot::Receiver<()>> {
        if self.is_broken {
            return Some(oneshot::channel().1);
        }
        let batch = [&mut self.next, &mut self.saving].into_iter().flatten().find(|batch| matters(batch))?;
        let (waiter, saved) = oneshot::channel();
        batch.waiters.push(waiter);
        Some(saved)
    }
}

/// What must be saved before a call's tool starts.
#[derive(Default)]
pub(super) struct Gate {
    /// The log of its own turn: all that this has so far, and the start.
    pub(super) own: Option<Arc<Log>>,
    /// The ends of the calls of other turns that it conflicts with. If that fails, it goes on all the same.
    pub(super) others: Vec<oneshot::Receiver<()>>,
}

impl Gate {
    pub(super) fn is_open(&self) -> bool {
        self.own.is_none() && self.others.is_empty()
    }

    /// Fails with the call's answer if the tool is not to start.
    pub(super) async fn pass(self, call: &CallHandle) -> Result<(), Answer> {
        if self.is_open() {
            return Ok(());
        }
        tokio::select! {
            biased;
            () = call.cancelled() => Err(wording::cancelled()),
            saved = self.saved(call) => saved.map_err(|_| call.pending()),
        }
    }

    async fn saved(self, call: &CallHandle) -> Result<(), oneshot::error::RecvError> {
        for saved in self.others {
            _ = saved.await;
        }
        let Some(log) = self.own else { return Ok(()) };
        // A reader can just run again, but its approval must not be lost.
        let is_logged = !call.tool().is_external() && (!call.access().is_read_only() || call.has(NEEDS_APPROVAL));
        let task = is_logged.then(|| {
            call.set(LOGGED);
            log.push(Change::Starting(call.clone()), None)
        });
        let saved = lock(&log.0).wait(|_| true);
        task.flatten().into_iter().for_each(Waker::wake);
        match saved {
            Some(saved) => saved.await,
            None => Ok(()),
        }
    }
}
