//! What one reader has yet to read.
//!
//! Events are posted under a session's lock, which gives them their order. So nothing here runs a user's code under a
//! lock: posting returns the waker, where a channel would call it.

use std::future::poll_fn;
use std::sync::Mutex;
use std::task::{Poll, Waker};

use crate::contain::lock;

/// Unread items, and the rule by which they are merged or given up.
pub(crate) trait Backlog: Default {
    type Item;

    /// Returns whether more may follow.
    fn push(&mut self, item: Self::Item) -> bool;

    fn pop(&mut self) -> Option<Self::Item>;
}

#[derive(Default)]
pub(crate) struct Mailbox<B>(Mutex<Inner<B>>);

#[derive(Default)]
struct Inner<B> {
    backlog: B,
    /// Absent once it `is_closed`.
    reader: Option<Waker>,
    /// No more items come, or nobody would read them.
    is_closed: bool,
}

impl<B: Backlog> Mailbox<B> {
    /// Takes `item` unless it `is_late`, which is asked under the lock. Returns the reader to wake.
    pub(crate) fn post(&self, item: B::Item, is_late: impl FnOnce() -> bool) -> Option<Waker> {
        let mut inner = lock(&self.0);
        if inner.is_closed || is_late() {
            return None;
        }
        inner.is_closed = !inner.backlog.push(item);
        inner.reader.take()
    }

    /// Lets the reader come to an end. Returns it, to be woken.
    pub(crate) fn close(&self) -> Option<Waker> {
        let mut inner = lock(&self.0);
        inner.is_closed = true;
        inner.reader.take()
    }

    pub(crate) fn is_closed(&self) -> bool {
        lock(&self.0).is_closed
    }

    /// For a reader that is gone. Those who post may keep the mailbox for long, so it is emptied.
    pub(crate) fn abandon(&self) {
        let unread = std::mem::replace(&mut *lock(&self.0), Inner { is_closed: true, ..Inner::default() });
        drop(unread);
    }

    pub(crate) fn pop(&self) -> Option<B::Item> {
        lock(&self.0).backlog.pop()
    }

    /// Returns `None` once it is closed and empty.
    pub(crate) async fn recv(&self) -> Option<B::Item> {
        let next = poll_fn(|cx| {
            // Declared before the guard, so that either waker is dropped after it.
            let mut reader = Some(cx.waker().clone());
            let mut inner = lock(&self.0);
            match inner.backlog.pop() {
                None if !inner.is_closed => {
                    std::mem::swap(&mut inner.reader, &mut reader);
                    Poll::Pending
                }
                item => Poll::Ready(item),
            }
        });
        tokio::task::coop::cooperative(next).await
    }
}
