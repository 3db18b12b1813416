//! Where in a text the guard is, and what it has found so far.

use std::cell::{Cell, RefCell};

use serde::de::Error;

use crate::arguments::path::Step;
use crate::arguments::shape::{ANY, Shape};
use crate::arguments::types::Types;

/// The guard's position in the text. It is two words, so that it travels in registers.
#[derive(Clone, Copy)]
pub(super) struct At<'a> {
    pub(super) shape: &'a Shape,
    pub(super) walk: &'a Walk<'a>,
}

/// What the guards of one text share.
pub(super) struct Walk<'a> {
    /// How many more arrays and objects may open.
    levels: Cell<usize>,
    /// Something was wrong. A type may swallow the error, and there is none for an array or an object
    /// that turns out wrong at its end, since failing there would cost each value a copy.
    refused: Cell<bool>,
    /// Collects the path of an error. Absent while screening, when no error is ever shown.
    trail: Option<&'a RefCell<Vec<Step<'static>>>>,
    pub(super) allows_repeats: bool,
}

impl<'a> Walk<'a> {
    #[inline]
    pub(super) fn new(levels: usize, trail: Option<&'a RefCell<Vec<Step<'static>>>>, allows_repeats: bool) -> Self {
        Self { levels: Cell::new(levels), refused: Cell::new(false), trail, allows_repeats }
    }

    #[inline]
    pub(super) fn is_refused(&self) -> bool {
        self.refused.get()
    }

    #[cold]
    fn refuse<E: Error>(&self) -> E {
        self.refused.set(true);
        E::custom("")
    }
}

impl<'a> At<'a> {
    #[inline]
    pub(super) fn require<E: Error>(self, holds: bool) -> Result<(), E> {
        if holds || self.walk.trail.is_some() { Ok(()) } else { Err(self.walk.refuse()) }
    }

    /// Goes down into an array or an object.
    #[inline]
    pub(super) fn open<E: Error>(self, kind: Types) -> Result<(), E> {
        self.require(self.shape.types.meets(kind) && self.walk.levels.get() > 0)?;
        self.walk.levels.update(|levels| levels - 1);
        Ok(())
    }

    #[inline]
    pub(super) fn close(self, holds: bool) {
        self.walk.levels.update(|levels| levels + 1);
        self.walk.refused.update(|refused| refused || !holds);
    }

    #[inline]
    pub(super) fn with(self, shape: Option<&'a Shape>) -> Self {
        Self { shape: shape.unwrap_or(&ANY), ..self }
    }

    /// Reads a value that is one `step` further on. Without a trail, it goes straight to the caller.
    #[inline]
    pub(super) fn trace<T, E>(
        self,
        read: impl FnOnce() -> Result<T, E>,
        step: impl FnOnce() -> Step<'static>,
    ) -> Result<T, E> {
        match self.walk.trail {
            None => read(),
            Some(trail) => read().inspect_err(|_| trail.borrow_mut().push(step())),
        }
    }
}
