//! The events that subscribers have yet to read.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::task::Waker;

use super::event::{Event, EventKind, Listener};
use crate::contain::lock;
use crate::mailbox::{self, Backlog};

/// With this many reports of progress unread, or this much of their text, further ones are merged.
const MAX_REPORTS: usize = 12_000;
const MAX_REPORT_BYTES: usize = 1 << 20;

/// The room that a mailbox keeps once all is read.
const SPARE: usize = 64;

/// A subscription from [`Session::events`](crate::Session::events).
///
/// No call ever waits for it, so events pile up until they are read. Drop a subscription that you
/// no longer read. Every `Queued`, `Started` and `Ended` is kept. Once 12,000 reports of `Progress`
/// or 1 MiB of their text are unread, a call's next report takes the place of its last.
pub struct Events {
    mailbox: Arc<Mailbox>,
    /// Dangling for the events of one view, which holds the mailbox itself.
    list: Weak<List>,
}

impl Events {
    /// The events of the calls that have this `parent`, and the listener that fills them.
    #[cfg(feature = "mcp")]
    pub(crate) fn of_children(parent: Option<u64>) -> (Self, Arc<dyn Listener>) {
        struct Children(Option<u64>, Arc<Mailbox>);

        impl Listener for Children {
            fn post(&self, event: Event, is_late: &dyn Fn() -> bool, readers: &mut Vec<Waker>) {
                if event.parent() == self.0 {
                    readers.extend(self.1.post(event, is_late));
                }
            }
        }
        let mailbox = Arc::<Mailbox>::default();
        (Self { mailbox: mailbox.clone(), list: Weak::new() }, Arc::new(Children(parent, mailbox)))
    }

    /// Waits for the next event. Returns `None` once the session and its calls are gone.
    pub async fn recv(&mut self) -> Option<Event> {
        self.mailbox.recv().await
    }

    /// Takes the events that have arrived, without waiting.
    pub fn drain(&mut self) -> impl Iterator<Item = Event> {
        std::iter::from_fn(|| self.mailbox.pop())
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        self.mailbox.abandon();
        if let Some(list) = self.list.upgrade() {
            let mut mailboxes = lock(&list.mailboxes);
            mailboxes.remove(&Arc::as_ptr(&self.mailbox).addr());
            list.any.store(!mailboxes.is_empty(), Ordering::Relaxed);
        }
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}

/// The subscriptions of a session and its child sessions.
#[derive(Default)]
pub(super) struct Subscribers(Arc<List>);

#[derive(Default)]
struct List {
    /// Whether there are mailboxes, which spares a session without any the lock.
    any: AtomicBool,
    /// By address.
    mailboxes: Mutex<BTreeMap<usize, Arc<Mailbox>>>,
}

impl Subscribers {
    pub(super) fn subscribe(&self) -> Events {
        let mailbox = Arc::<Mailbox>::default();
        let mut mailboxes = lock(&self.0.mailboxes);
        mailboxes.insert(Arc::as_ptr(&mailbox).addr(), mailbox.clone());
        self.0.any.store(true, Ordering::Relaxed);
        Events { mailbox, list: Arc::downgrade(&self.0) }
    }

    #[inline]
    pub(super) fn any(&self) -> bool {
        self.0.any.load(Ordering::Relaxed)
    }

    pub(super) fn mailboxes(&self) -> Vec<Arc<Mailbox>> {
        if self.any() { lock(&self.0.mailboxes).values().cloned().collect() } else { Vec::new() }
    }
}

impl Drop for Subscribers {
    fn drop(&mut self) {
        self.mailboxes().iter().filter_map(|mailbox| mailbox.close()).for_each(Waker::wake);
    }
}

type Mailbox = mailbox::Mailbox<Unread>;

#[derive(Default)]
pub(super) struct Unread {
    events: VecDeque<Event>,
    /// How many events have been read, which is the position of the first of `events`.
    read: usize,
    /// How many of `events` report progress, and the length of their messages.
    reports: usize,
    report_bytes: usize,
    /// By a call's number, the position of its latest report, if that is unread and came past the limits.
    mergeable: HashMap<u64, usize>,
}

impl Listener for Mailbox {
    fn post(&self, event: Event, is_late: &dyn Fn() -> bool, readers: &mut Vec<Waker>) {
        readers.extend(self.post(event, is_late));
    }
}

impl Backlog for Unread {
    type Item = Event;

    fn push(&mut self, event: Event) -> bool {
        match report_bytes(&event) {
            Some(bytes) => self.push_report(event, bytes),
            None => self.events.push_back(event),
        }
        true
    }

    fn pop(&mut self) -> Option<Event> {
        let event = self.events.pop_front()?;
        if let Some(bytes) = report_bytes(&event) {
            self.reports -= 1;
            self.report_bytes -= bytes;
            if self.mergeable.get(&event.number) == Some(&self.read) {
                self.mergeable.remove(&event.number);
            }
        }
        self.read += 1;
        if self.events.is_empty() {
            self.events.shrink_to(SPARE);
            self.mergeable.shrink_to_fit();
        }
        Some(event)
    }
}

impl Unread {
    fn push_report(&mut self, event: Event, bytes: usize) {
        let is_full = self.reports >= MAX_REPORTS || self.report_bytes >= MAX_REPORT_BYTES;
        self.report_bytes += bytes;
        if let Some(position) = self.mergeable.get(&event.number) {
            let earlier = std::mem::replace(&mut self.events[position - self.read], event);
            self.report_bytes -= report_bytes(&earlier).unwrap_or_default();
            return;
        }
        if is_full {
            self.mergeable.insert(event.number, self.read + self.events.len());
        }
        self.reports += 1;
        self.events.push_back(event);
    }
}

/// The length of the message, if the event reports progress.
fn report_bytes(event: &Event) -> Option<usize> {
    if let EventKind::Progress { message, .. } = &event.kind { Some(message.len()) } else { None }
}
