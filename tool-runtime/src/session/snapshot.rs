//! A context as a tool sees it.

use std::fmt;
use std::iter::successors;
use std::ops::Deref;
use std::sync::Arc;

use super::contexts::Update;
use super::handle::CallHandle;

/// A session's context of type `T`, as the call found it.
///
/// Unlike state, a context is part of the order: read-only calls that take it read it, and other
/// calls that take it write it.
///
/// ```
/// use tool_runtime::{Snapshot, tool};
///
/// #[derive(Clone, Default)]
/// struct Seen(Vec<String>);
///
/// /// Read a file.
/// #[tool(concurrency = "read")]
/// async fn read(#[context] seen: Snapshot<Seen>, path: String) {
///     seen.update(|seen| seen.0.push(path));
/// }
///
/// /// Change a file that has been read.
/// #[tool]
/// async fn edit(#[context] seen: Snapshot<Seen>, path: String) -> Result<(), &'static str> {
///     if seen.0.contains(&path) { Ok(()) } else { Err("read the file first") }
/// }
/// ```
pub struct Snapshot<T> {
    value: Arc<T>,
    call: CallHandle,
}

impl<T: Clone + Send + Sync + 'static> Snapshot<T> {
    pub(crate) fn new(call: &CallHandle) -> Self {
        let family = successors(Some(call.clone()), CallHandle::parent);
        let streams = Vec::from_iter(family.filter_map(|call| call.0.stream.clone()));
        let value =
            call.0.session.settings().contexts.get(&streams).expect("the session was built with its tools' contexts");
        Self { value, call: call.clone() }
    }

    /// Changes the session's context. This snapshot stays as it is.
    ///
    /// A writer's updates apply at once. Those of a read-only call are queued, and applied in
    /// call order before the next exclusive call or writer of this context, or when the turn
    /// ends. A queued update that panics is logged, and changes no outcome. `change` runs while
    /// the context is locked, so it must not use the session.
    pub fn update(&self, change: impl FnOnce(&mut T) + Send + 'static) {
        let (call, update) = (&self.call, Update::new(change));
        if call.access().is_read_only() {
            call.0.session.feed(|state| state.update(call, update));
        } else {
            call.0.session.settings().contexts.write(update);
        }
    }
}

impl<T> Deref for Snapshot<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: fmt::Debug> fmt::Debug for Snapshot<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Snapshot").field(&self.value).finish()
    }
}
