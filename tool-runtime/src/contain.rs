//! Keeps a panic in a user's code inside the call that it belongs to.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

pub(crate) type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Runs `code`, and turns a panic into its message.
#[inline(always)]
pub(crate) fn contain<T>(code: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(code)).map_err(message)
}

#[cold]
fn message(payload: Box<dyn Any + Send>) -> String {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let message = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message").to_owned();
    // The payload is a user's value too.
    if let Err(second) = catch_unwind(AssertUnwindSafe(|| drop(payload))) {
        std::mem::forget(second);
    }
    message
}

/// Drops a user's value, whose `Drop` may panic.
#[inline]
pub(crate) fn discard<T>(value: T) {
    if let Err(message) = contain(|| drop(value)) {
        report(&message);
    }
}

#[cold]
fn report(message: &str) {
    tracing::error!(target: "tool_runtime", message, "a value panicked while it was dropped");
}

/// A user's future, with a panic in its `poll` as an error and one in its `Drop` logged.
pub(crate) struct Contained<'a, T>(Option<BoxFuture<'a, T>>);

impl<'a, T> Contained<'a, T> {
    pub(crate) fn new(future: BoxFuture<'a, T>) -> Self {
        Self(Some(future))
    }

    #[inline(always)]
    pub(crate) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<T, String>> {
        let future = self.0.as_mut().expect("only `drop` takes the future");
        contain(|| future.as_mut().poll(cx)).map_or_else(|panic| Poll::Ready(Err(panic)), |poll| poll.map(Ok))
    }
}

impl<T> Drop for Contained<'_, T> {
    #[inline]
    fn drop(&mut self) {
        discard(self.0.take());
    }
}

/// Locks a mutex. Users' panics are caught before they can leave its data half changed.
#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
