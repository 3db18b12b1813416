//! Turns a session's events about the calls of one message, and their children, into those of a run.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::Waker;
use std::time::{Duration, Instant, SystemTime};

use super::{Feed, RunEvent};
use crate::call::{Outcome, Status, TurnKey, interrupted};
use crate::contain::lock;
use crate::order::Access;
use crate::session::{Event, EventKind, Listener, Session};

pub(super) struct Watch {
    feed: Arc<Feed>,
    /// That of the message's turn. It is set before a call is submitted.
    pub(super) key: OnceLock<TurnKey>,
    /// Gives other calls their ids, since their numbers are used again in the next process.
    others: TurnKey,
    /// What the message's own calls have as their parent.
    parent: Option<u64>,
    /// One moment, by tokio's clock and since 1970.
    began: (Instant, Duration),
    /// `None` once nothing more is to be said.
    calls: Mutex<Option<Calls>>,
}

#[derive(Default)]
struct Calls {
    /// The positions of the message's own calls, by their numbers.
    own: HashMap<u64, usize>,
    /// The positions whose ends have been told.
    ended: HashSet<usize>,
    /// The numbers of the children whose ends have not.
    children: BTreeSet<u64>,
}

impl Watch {
    /// `so_far` are the outcomes of a turn that goes on. Those that are not pending are old news.
    pub(super) fn new(feed: Arc<Feed>, session: &Session, so_far: &[Outcome]) -> Self {
        let ended = (0..so_far.len()).filter(|&index| so_far[index].status != Status::Pending).collect();
        Self {
            feed,
            key: OnceLock::new(),
            others: TurnKey::random(),
            parent: session.parent_number(),
            began: (tokio::time::Instant::now().into_std(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()),
            calls: Mutex::new(Some(Calls { ended, ..Calls::default() })),
        }
    }

    /// The id of the message's call at `index`.
    pub(super) fn id(&self, index: usize) -> String {
        self.key.get().expect("the turn is open").of_call(index)
    }

    /// Says no more of the calls.
    pub(super) fn void(&self) {
        lock(&self.calls).take();
    }

    /// Tells the ends that no event has told, as of a pending call that was cancelled, and then says no more.
    pub(super) fn close(&self, outcomes: &[Outcome]) {
        let Some(Calls { ended, children, .. }) = lock(&self.calls).take() else { return };
        let time = self.time(tokio::time::Instant::now().into_std());
        for &child in children.iter().rev() {
            let (id, (status, output)) = (self.others.of_call(child as usize), interrupted());
            self.feed.say(|| RunEvent::CallEnded { id, status, text: output.text, images: Vec::new(), time });
        }
        for (index, outcome) in outcomes.iter().enumerate() {
            if outcome.status != Status::Pending && !ended.contains(&index) {
                self.feed.say(|| RunEvent::ended(self.id(index), outcome, time));
            }
        }
    }

    fn time(&self, instant: Instant) -> Option<u64> {
        (self.began.1 + instant.saturating_duration_since(self.began.0)).as_millis().try_into().ok()
    }

    fn tell(&self, event: &Event, calls: &mut Calls) -> Option<RunEvent> {
        let (number, is_own) = (event.number(), event.parent() == self.parent);
        let is_told = match event.kind() {
            EventKind::Queued { .. } if is_own => calls.own.insert(number, event.index()).is_none(),
            EventKind::Queued { .. } => calls.children.insert(number),
            EventKind::Ended { outcome, .. } if is_own => {
                outcome.status != Status::Pending && calls.ended.insert(event.index())
            }
            EventKind::Ended { .. } => calls.children.remove(&number),
            _ => true,
        };
        let id_of = |number: u64| match calls.own.get(&number) {
            Some(&index) => self.id(index),
            None => self.others.of_call(number as usize),
        };
        let words = |access: &Access| access.claims().iter().map(ToString::to_string).collect();
        let (id, time) = (is_told.then(|| id_of(number))?, self.time(event.time()));
        Some(match event.kind() {
            EventKind::Queued { access, behind } => RunEvent::CallQueued {
                id,
                parent: event.parent().filter(|_| !is_own).map(id_of),
                name: event.call().name().to_owned(),
                arguments: event.call().arguments().to_owned(),
                claims: words(access),
                behind: behind.iter().copied().map(id_of).collect(),
                time,
            },
            EventKind::Contended {} => RunEvent::CallContended { id },
            EventKind::Started { after } => RunEvent::CallStarted { id, after: after.map(id_of), time },
            &EventKind::Progress { done, total, ref message } => {
                RunEvent::CallProgress { id, done, total, message: message.clone() }
            }
            EventKind::Narrowed { access } => RunEvent::CallNarrowed { id, claims: words(access) },
            EventKind::Ended { outcome, .. } => RunEvent::ended(id, outcome, time),
            // It can be resolved once the pause is saved, and is told then.
            EventKind::Deferred {} => return None,
        })
    }
}

impl Listener for Watch {
    fn post(&self, event: Event, is_late: &dyn Fn() -> bool, readers: &mut Vec<Waker>) {
        let mut calls = lock(&self.calls);
        if let Some(told) = calls.as_mut().filter(|_| !is_late()).and_then(|calls| self.tell(&event, calls)) {
            self.feed.post(told, readers);
        }
    }
}
