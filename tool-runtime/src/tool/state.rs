//! The values that `#[state]` parameters borrow.

use std::any::{Any, TypeId, type_name};
use std::sync::Arc;

/// A type that a tool asks its session for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Type {
    pub(crate) id: TypeId,
    pub(crate) name: &'static str,
}

impl Type {
    pub(crate) fn of<T: ?Sized + 'static>() -> Self {
        Self { id: TypeId::of::<T>(), name: type_name::<T>() }
    }
}

/// At most one shared value of each type.
#[derive(Debug, Default)]
pub struct State(Vec<(TypeId, Box<dyn Any + Send + Sync>)>);

impl State {
    pub(crate) fn insert<T: ?Sized + Send + Sync + 'static>(&mut self, value: Arc<T>) {
        self.0.retain(|(id, _)| *id != TypeId::of::<T>());
        self.0.push((TypeId::of::<T>(), Box::new(value)));
    }

    pub(crate) fn contains(&self, wanted: Type) -> bool {
        self.0.iter().any(|(id, _)| *id == wanted.id)
    }

    pub(crate) fn get<T: ?Sized + 'static>(&self) -> Option<&Arc<T>> {
        self.0.iter().find(|(id, _)| *id == TypeId::of::<T>())?.1.downcast_ref()
    }
}
