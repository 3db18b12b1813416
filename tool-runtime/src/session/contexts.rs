//! The values of contexts. The machine says in which order their updates apply.

use std::any::{Any, TypeId, type_name};
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock};

use crate::contain::{contain, lock};
use crate::tool::Type;

/// An `Arc<T>`. A draft shares it until one of the two changes.
type Value = Arc<dyn Any + Send + Sync>;
type Change = Box<dyn FnOnce(&mut Value) + Send>;

/// A change to one context.
pub(super) struct Update {
    pub(super) context: TypeId,
    /// That of the turn in which it is queued.
    pub(super) stream: Option<Stream>,
    change: Change,
}

impl Update {
    pub(super) fn new<T: Clone + Send + Sync + 'static>(change: impl FnOnce(&mut T) + Send + 'static) -> Self {
        let change = move |value: &mut Value| {
            if Arc::get_mut(value).is_none() {
                *value = Arc::new(value.downcast_ref::<Arc<T>>().expect("a context holds its own type").clone());
            }
            let own = Arc::get_mut(value).and_then(|value| value.downcast_mut::<Arc<T>>());
            change(Arc::make_mut(own.expect("no draft shares the value now")));
        };
        Self { context: TypeId::of::<T>(), stream: None, change: Box::new(change) }
    }
}

/// Whether the message of a streaming turn was whole, once that is known. Snapshots outlive the turn.
#[derive(Clone, Default)]
pub(super) struct Stream(Arc<OnceLock<bool>>);

impl Stream {
    pub(super) fn finish(&self) {
        self.0.get_or_init(|| true);
    }

    /// Does nothing once the stream has finished.
    pub(super) fn break_off(&self) {
        self.0.get_or_init(|| false);
    }

    pub(super) fn broke_off(&self) -> bool {
        self.0.get() == Some(&false)
    }

    fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

#[derive(Default)]
pub(super) struct Contexts(Vec<Context>);

struct Context {
    id: TypeId,
    name: &'static str,
    /// What the machine has released, in its order, each with the stream that it is a preview for. This
    /// is filled under a session's lock, so no user's code runs under its own. Whoever locks `versions`
    /// applies all of it first, and so never overtakes the thread that was going to.
    due: Mutex<VecDeque<(Change, Option<Stream>)>>,
    versions: Mutex<Versions>,
}

struct Versions {
    /// Does not change while there is a draft.
    current: Value,
    draft: Option<Draft>,
    /// Changes that have panicked, to be logged once the lock is released.
    panics: usize,
}

/// The value as a streaming turn sees it, where its calls run one by one and so see each other's updates.
struct Draft {
    stream: Stream,
    value: Value,
    /// The updates of other turns. Each can be applied once, so they wait to learn to which value.
    later: Vec<Change>,
}

impl Contexts {
    pub(super) fn insert<T: Send + Sync + 'static>(&mut self, value: T) {
        let versions = Mutex::new(Versions { current: Arc::new(Arc::new(value)), draft: None, panics: 0 });
        self.0.retain(|context| context.id != TypeId::of::<T>());
        self.0.push(Context { id: TypeId::of::<T>(), name: type_name::<T>(), due: Mutex::default(), versions });
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn types(&self) -> Vec<(TypeId, &'static str)> {
        self.0.iter().map(|context| (context.id, context.name)).collect()
    }

    pub(super) fn contains(&self, wanted: Type) -> bool {
        self.find(wanted.id).is_some()
    }

    /// The value as it is seen from within the turns of `streams`.
    pub(super) fn get<T: 'static>(&self, streams: &[Stream]) -> Option<Arc<T>> {
        self.find(TypeId::of::<T>())?.with(|versions| versions.seen_from(streams).downcast_ref().cloned())
    }

    /// Applies a writer's update. A panic goes to the writer.
    pub(super) fn write(&self, update: Update) {
        self.of(&update).with(|versions| match &mut versions.draft {
            Some(draft) => draft.later.push(update.change),
            None => (update.change)(&mut versions.current),
        });
    }

    /// Fixes the place of an update, for all or as a `preview`. It runs no user's code.
    pub(super) fn release(&self, update: Update, preview: bool) {
        lock(&self.of(&update).due).push_back((update.change, update.stream.filter(|_| preview)));
    }

    /// Applies what has been released.
    pub(super) fn catch_up(&self) {
        self.0.iter().for_each(|context| context.with(|_| ()));
    }

    fn find(&self, wanted: TypeId) -> Option<&Context> {
        self.0.iter().find(|context| context.id == wanted)
    }

    fn of(&self, update: &Update) -> &Context {
        self.find(update.context).expect("the update comes from a snapshot of this session")
    }
}

impl Context {
    fn with<T>(&self, code: impl FnOnce(&mut Versions) -> T) -> T {
        let mut versions = lock(&self.versions);
        let due = std::mem::take(&mut *lock(&self.due));
        for (change, stream) in due {
            versions.close_ended_draft();
            versions.apply(change, stream);
        }
        versions.close_ended_draft();
        let result = code(&mut versions);
        let panics = std::mem::take(&mut versions.panics);
        drop(versions);
        if panics > 0 {
            // The panic's message is left out: it may hold what a hook would have taken from a result.
            tracing::error!(target: "tool_runtime", context = self.name, panics, "a queued update of a context panicked");
        }
        result
    }
}

impl Versions {
    fn seen_from(&mut self, streams: &[Stream]) -> &Value {
        // Another turn's update must be seen now, and a serial run has it after those of the draft.
        if self.draft.as_ref().is_some_and(|draft| !draft.later.is_empty()) {
            self.close_draft(true);
        }
        let draft = self.draft.as_ref().filter(|draft| streams.iter().any(|stream| stream.is(&draft.stream)));
        draft.map_or(&self.current, |draft| &draft.value)
    }

    fn apply(&mut self, change: Change, preview: Option<Stream>) {
        if let Some((stream, draft)) = preview.as_ref().zip(self.draft.as_ref())
            && !(stream.is(&draft.stream) && draft.later.is_empty())
        {
            self.close_draft(true);
        }
        let value = match (preview, &mut self.draft) {
            (None, None) => &mut self.current,
            (None, Some(draft)) => return draft.later.push(change),
            (Some(stream), draft) => {
                &mut draft.get_or_insert_with(|| Draft { stream, value: self.current.clone(), later: Vec::new() }).value
            }
        };
        self.panics += usize::from(contain(|| change(value)).is_err());
    }

    fn close_ended_draft(&mut self) {
        if let Some(&whole) = self.draft.as_ref().and_then(|draft| draft.stream.0.get()) {
            self.close_draft(whole);
        }
    }

    fn close_draft(&mut self, keep: bool) {
        let Some(Draft { mut value, later, .. }) = self.draft.take() else { return };
        if keep {
            std::mem::swap(&mut value, &mut self.current);
        }
        self.panics += usize::from(contain(|| drop(value)).is_err());
        later.into_iter().for_each(|change| self.apply(change, None));
    }
}
