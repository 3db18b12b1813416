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

/// At most one shared value of each type `T`, as an `Arc<T>`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Values(Vec<(Type, Arc<dyn Any + Send + Sync>)>);

impl Values {
    pub(crate) fn insert<T: ?Sized + Send + Sync + 'static>(&mut self, value: Arc<T>) {
        self.0.retain(|(own, _)| own.id != TypeId::of::<T>());
        self.0.push((Type::of::<T>(), Arc::new(value)));
    }

    pub(crate) fn types(&self) -> impl Iterator<Item = Type> {
        self.0.iter().map(|(own, _)| *own)
    }

    pub(crate) fn get<T: ?Sized + 'static>(&self) -> Option<&Arc<T>> {
        self.0.iter().find(|(own, _)| own.id == TypeId::of::<T>())?.1.downcast_ref()
    }
}

/// What one tool sees: the values that are bound to it, and then those of its session.
#[derive(Clone, Copy, Debug)]
pub struct State<'a>(pub(super) [&'a Values; 2]);

impl<'a> State<'a> {
    pub(crate) fn contains(self, wanted: Type) -> bool {
        self.0.iter().flat_map(|values| values.types()).any(|own| own.id == wanted.id)
    }

    pub(crate) fn get<T: ?Sized + 'static>(self) -> Option<&'a Arc<T>> {
        self.0.into_iter().find_map(Values::get)
    }
}
