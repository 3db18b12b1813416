//! The events that readers have yet to take, within a bound on their memory.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::task::Waker;

use super::{RunEnd, RunEvent};
use crate::contain::lock;
use crate::mailbox::{Backlog, Mailbox};

/// With this many events unread, fragments are merged.
const MERGED_FROM: usize = 1024;

/// How far back a fragment looks for one to join.
const REACH: usize = 64;

/// With this much unread, the next event is `Lagged`.
const MAX_BYTES: usize = 64 << 20;

/// A subscription from [`Agent::events`](crate::llm::Agent::events).
///
/// The agent never waits for it. Once 1,024 events are unread, a fragment joins the one before it, and a report of
/// progress takes the place of its call's last. Once 64 MiB are unread, it ends with [`RunEvent::Lagged`].
pub struct RunEvents(Arc<Mailbox<Unread>>);

impl RunEvents {
    /// Waits for the next event. Returns `None` once all are read, and the agent is gone or the reader has lagged.
    pub async fn recv(&mut self) -> Option<RunEvent> {
        self.0.recv().await
    }

    /// Takes the events that have arrived, without waiting.
    pub fn drain(&mut self) -> impl Iterator<Item = RunEvent> {
        std::iter::from_fn(|| self.0.pop())
    }
}

impl Drop for RunEvents {
    fn drop(&mut self) {
        self.0.abandon();
    }
}

impl fmt::Debug for RunEvents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunEvents").finish_non_exhaustive()
    }
}

/// The subscriptions of one agent.
#[derive(Default)]
pub(in crate::llm) struct Feed(Mutex<Vec<Arc<Mailbox<Unread>>>>);

impl Feed {
    pub(in crate::llm) fn subscribe(&self) -> RunEvents {
        let unread = Arc::<Mailbox<Unread>>::default();
        self.readers().push(unread.clone());
        RunEvents(unread)
    }

    pub(in crate::llm) fn is_heard(&self) -> bool {
        !self.readers().is_empty()
    }

    /// Not under a lock.
    pub(in crate::llm) fn say(&self, event: impl FnOnce() -> RunEvent) {
        let mut readers = Vec::new();
        if self.is_heard() {
            self.post(event(), &mut readers);
        }
        readers.into_iter().for_each(Waker::wake);
    }

    pub(super) fn post(&self, event: RunEvent, readers: &mut Vec<Waker>) {
        let all = lock(&self.0);
        for (unread, event) in all.iter().zip(std::iter::repeat_n(event, all.len())) {
            readers.extend(unread.post(event, || false));
        }
    }

    pub(super) fn close(&self) {
        let all = std::mem::take(&mut *lock(&self.0));
        all.iter().filter_map(|unread| unread.close()).for_each(Waker::wake);
    }

    fn readers(&self) -> std::sync::MutexGuard<'_, Vec<Arc<Mailbox<Unread>>>> {
        let mut all = lock(&self.0);
        all.retain(|unread| !unread.is_closed());
        all
    }
}

#[derive(Default)]
struct Unread {
    events: VecDeque<RunEvent>,
    /// The sum of their sizes.
    bytes: usize,
}

impl Backlog for Unread {
    type Item = RunEvent;

    fn push(&mut self, event: RunEvent) -> bool {
        let has_room = self.bytes < MAX_BYTES;
        let mut event = if has_room { event } else { RunEvent::Lagged {} };
        let reach = if self.events.len() >= MERGED_FROM { REACH } else { 0 };
        for earlier in self.events.iter_mut().rev().take(reach) {
            let before = size(earlier);
            if merge(earlier, &mut event) {
                self.bytes = self.bytes - before + size(earlier);
                return true;
            }
            if !may_overtake(&event, earlier) {
                break;
            }
        }
        self.bytes += size(&event);
        self.events.push_back(event);
        has_room
    }

    fn pop(&mut self) -> Option<RunEvent> {
        let event = self.events.pop_front()?;
        self.bytes -= size(&event);
        if self.events.is_empty() {
            self.events.shrink_to(REACH);
        }
        Some(event)
    }
}

/// Has `earlier` stand for both, if it can.
fn merge(earlier: &mut RunEvent, next: &mut RunEvent) -> bool {
    use RunEvent::{Arguments, CallProgress, Reasoning, Text};
    match (&mut *earlier, &*next) {
        (Text { text }, Text { text: more }) | (Reasoning { text }, Reasoning { text: more }) => *text += more,
        (Arguments { id, text, .. }, Arguments { id: same, text: more, .. }) if id == same => *text += more,
        (CallProgress { id, .. }, CallProgress { id: same, .. }) if id == same => std::mem::swap(earlier, next),
        _ => return false,
    }
    true
}

/// Whether the order of two events that cannot be merged means nothing.
fn may_overtake(next: &RunEvent, earlier: &RunEvent) -> bool {
    use RunEvent::{Arguments, CallProgress, Reasoning, Text};
    matches!(
        (next, earlier),
        (Arguments { .. }, Arguments { .. })
            | (CallProgress { .. }, Text { .. } | Reasoning { .. } | Arguments { .. })
            | (Text { .. } | Reasoning { .. } | Arguments { .. } | CallProgress { .. }, CallProgress { .. })
    )
}

/// About how much memory an event holds.
fn size(event: &RunEvent) -> usize {
    let all = |texts: &[String]| texts.iter().map(|text| size_of::<String>() + text.len()).sum::<usize>();
    let varying = match event {
        RunEvent::Prompt { text, attachments } => {
            text.len() + attachments.iter().map(|file| file.data().len()).sum::<usize>()
        }
        RunEvent::CallEnded { text, images, .. } => {
            text.len() + images.iter().map(|file| file.data().len()).sum::<usize>()
        }
        RunEvent::Text { text }
        | RunEvent::Reasoning { text }
        | RunEvent::CallProgress { message: text, .. }
        | RunEvent::RunEnded { end: RunEnd::Failed { message: text, .. }, .. } => text.len(),
        RunEvent::Arguments { name, text, .. } | RunEvent::CallAwaiting { name, arguments: text, .. } => {
            name.len() + text.len()
        }
        RunEvent::CallQueued { name, arguments, claims, behind, .. } => {
            name.len() + arguments.len() + all(claims) + all(behind)
        }
        RunEvent::CallNarrowed { claims, .. } => all(claims),
        _ => 0,
    };
    // The ids, and the room that a queue keeps ahead.
    2 * size_of::<RunEvent>() + 96 + varying
}
