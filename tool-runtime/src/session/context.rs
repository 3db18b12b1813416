//! Contexts: values that calls see as snapshots, and change in call order.

use std::any::{Any, TypeId};
use std::fmt;
use std::ops::Deref;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use super::CallHandle;
use super::ledger::{Seat, TurnKey};
use crate::contain::{contain, discard, lock};
use crate::tool::Type;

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
        let value = call.0.session.context().expect("the session was built with its tools' contexts");
        Self { value, call: call.clone() }
    }

    /// Changes the session's context. This snapshot stays as it is.
    ///
    /// A writer's updates apply at once. Those of a read-only call are queued, and applied in
    /// call order before the next exclusive call or writer of this context, or when the turn
    /// ends. `change` runs while the context is locked, so it must not use the session.
    pub fn update(&self, change: impl FnOnce(&mut T) + Send + 'static) {
        let apply = move |value: &mut Held| {
            change(Arc::make_mut(value.downcast_mut::<Arc<T>>().expect("a cell holds its own type")))
        };
        // A sub-agent's reads stand where the outermost read-only call that made them stands.
        let readers = std::iter::successors(Some(self.call.clone()), CallHandle::parent);
        let reader = readers.take_while(|call| call.access().is_read_only()).last();
        let contexts = &self.call.0.session.config().contexts;
        let mut cell = lock(contexts.cell(TypeId::of::<T>()).expect("the snapshot came from this cell"));
        if reader.as_ref().is_some_and(|reader| reader.0.signals.void.load(Ordering::SeqCst)) {
            return;
        }
        // A snapshot can outlive its call, and then no turn is left to apply the update.
        match reader.filter(|reader| !reader.is_answered()) {
            Some(reader) => cell.queued.push(Update {
                position: (reader.0.number, self.call.0.number),
                owner: reader.0.seat,
                apply: Box::new(apply),
            }),
            None => apply(&mut *cell.value),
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

/// An `Arc<T>`.
type Held = dyn Any + Send;

#[derive(Default)]
pub(super) struct Contexts(Vec<(TypeId, Mutex<Cell>)>);

struct Cell {
    value: Box<Held>,
    queued: Vec<Update>,
    /// Queued updates that panicked, until their turn ends.
    panics: Vec<(Seat, String)>,
}

struct Update {
    position: (u64, u64),
    owner: Seat,
    apply: Box<dyn FnOnce(&mut Held) + Send>,
}

impl Cell {
    fn apply(&mut self, mut updates: Vec<Update>) {
        updates.sort_by_key(|update| update.position);
        for Update { owner, apply, .. } in updates {
            if let Err(panic) = contain(|| apply(&mut *self.value)) {
                self.panics.push((owner, panic));
            }
        }
    }
}

impl Contexts {
    pub(super) fn insert<T: Send + Sync + 'static>(&mut self, value: T) {
        let cell = Cell { value: Box::new(Arc::new(value)), queued: Vec::new(), panics: Vec::new() };
        self.0.retain(|(id, _)| *id != TypeId::of::<T>());
        self.0.push((TypeId::of::<T>(), Mutex::new(cell)));
    }

    fn cell(&self, wanted: TypeId) -> Option<&Mutex<Cell>> {
        self.0.iter().find(|(id, _)| *id == wanted).map(|(_, cell)| cell)
    }

    pub(super) fn contains(&self, wanted: Type) -> bool {
        self.cell(wanted.id).is_some()
    }

    pub(super) fn get<T: 'static>(&self) -> Option<Arc<T>> {
        lock(self.cell(TypeId::of::<T>())?).value.downcast_ref().cloned()
    }

    /// Applies what is queued for the contexts that a starting call `writes`. Later readers
    /// conflict with that call, so all of it comes from earlier ones.
    #[inline]
    pub(super) fn catch_up(&self, writes: impl Fn(TypeId) -> bool) {
        for (_, cell) in self.0.iter().filter(|(id, _)| writes(*id)) {
            let mut cell = lock(cell);
            let updates = std::mem::take(&mut cell.queued);
            cell.apply(updates);
        }
    }

    /// Applies or discards what an ended turn still has queued. Returns the panics of the turn's
    /// updates, each with the position of its call.
    #[inline]
    pub(super) fn end_turn(&self, turn: TurnKey, keep: bool) -> Vec<(usize, String)> {
        let mut panics = Vec::new();
        for (_, cell) in &self.0 {
            let mut cell = lock(cell);
            let updates: Vec<_> = cell.queued.extract_if(.., |update| update.owner.turn == turn).collect();
            if keep {
                cell.apply(updates);
            } else {
                updates.into_iter().for_each(discard);
            }
            let own = cell.panics.extract_if(.., |(owner, _)| owner.turn == turn);
            panics.extend(own.map(|(owner, panic)| (owner.index, panic)));
            cell.queued.shrink_to_fit();
        }
        panics
    }
}
