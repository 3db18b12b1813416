//! Guards the items of an array and the members of an object.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::Guard;
use super::position::At;
use crate::arguments::key::Replay;
use crate::arguments::path::Step;
use crate::arguments::shape::{ANY, Shape};
use crate::arguments::types::Types;
use crate::wording::quote;

#[inline]
pub(super) fn visit_array<'de, V: Visitor<'de>, A: SeqAccess<'de>>(
    visitor: V,
    inner: A,
    at: At<'_>,
) -> Result<V::Value, A::Error> {
    at.open(Types::ARRAY)?;
    visitor.visit_seq(Items { inner, array: &mut Array { at, count: 0 } })
}

#[inline]
pub(super) fn visit_object<'de, V: Visitor<'de>, A: MapAccess<'de>>(
    visitor: V,
    inner: A,
    at: At<'_>,
) -> Result<V::Value, A::Error> {
    at.open(Types::OBJECT)?;
    visitor.visit_map(Members { inner, keys: &mut Keys { at, named: 0, others: None, shape: &ANY } })
}

/// Around the access to an array, or the seed of an item.
struct Items<'i, 'a, A> {
    inner: A,
    array: &'i mut Array<'a>,
}

struct Array<'a> {
    at: At<'a>,
    /// The items that have begun.
    count: usize,
}

impl Drop for Array<'_> {
    #[inline]
    fn drop(&mut self) {
        self.at.close(self.at.shape.length.contains(&self.count));
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Items<'_, '_, A> {
    type Error = A::Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error> {
        let Array { at, count } = *self.array;
        at.trace(|| self.inner.next_element_seed(Items { inner: seed, array: self.array }), || Step::Index(count))
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Items<'_, '_, S> {
    type Value = S::Value;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, inner: D) -> Result<S::Value, D::Error> {
        let at = self.array.at;
        self.array.count += 1;
        self.inner.deserialize(Guard { inner, at: at.with(at.shape.items.as_deref()) })
    }
}

/// Around the access to an object, or the seed of a key.
struct Members<'k, 'a, 'de, A> {
    inner: A,
    keys: &'k mut Keys<'a, 'de>,
}

/// The keys of an object so far.
struct Keys<'a, 'de> {
    at: At<'a>,
    /// Those that the shape names, as bits.
    named: u64,
    /// Where there is a trail, the shape names none.
    others: Option<Box<Others<'de>>>,
    /// That of the value that comes next.
    shape: &'a Shape,
}

/// The latest of the keys that a shape does not name, and the rest of them.
type Others<'de> = (Cow<'de, str>, BTreeSet<Cow<'de, str>>);

impl Drop for Keys<'_, '_> {
    #[inline]
    fn drop(&mut self) {
        self.at.close(self.named & self.at.shape.required == self.at.shape.required);
    }
}

impl<'de> Keys<'_, 'de> {
    /// `keep` gives the key for as long as the text lives.
    #[inline]
    fn add<E: Error>(&mut self, key: &str, keep: impl FnOnce() -> Cow<'de, str>) -> Result<(), E> {
        let is_new = match self.at.shape.position(key) {
            Some(position) => {
                let before = self.named;
                self.named |= 1 << position;
                self.shape = &self.at.shape.properties[position].1;
                self.named != before
            }
            None => self.add_other(keep()),
        };
        if is_new || self.at.walk.allows_repeats { Ok(()) } else { Err(repeated(key)) }
    }

    fn add_other(&mut self, key: Cow<'de, str>) -> bool {
        self.shape = self.at.shape.others.as_deref().unwrap_or(&ANY);
        let Some(others) = &mut self.others else {
            self.others = Some(Box::new((key, BTreeSet::new())));
            return true;
        };
        let (latest, rest) = &mut **others;
        rest.insert(std::mem::replace(latest, key));
        !rest.contains(latest)
    }
}

#[cold]
fn repeated<E: Error>(key: &str) -> E {
    E::custom(format_args!("the key {} is repeated; send it once", quote(key)))
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Members<'_, '_, 'de, A> {
    type Error = A::Error;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error> {
        self.inner.next_key_seed(Members { inner: seed, keys: self.keys })
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        let Keys { at, shape, others, .. } = &*self.keys;
        let key = || Step::Key(others.as_ref().map(|others| others.0.to_string()).unwrap_or_default().into());
        at.trace(|| self.inner.next_value_seed(Guard { inner: seed, at: at.with(Some(shape)) }), key)
    }
}

/// A key is noted, and then handed on.
impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Members<'_, '_, 'de, S> {
    type Value = S::Value;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, key: D) -> Result<S::Value, D::Error> {
        key.deserialize_str(self)
    }
}

impl<'de, S: DeserializeSeed<'de>> Visitor<'de> for Members<'_, '_, 'de, S> {
    type Value = S::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    #[inline]
    fn visit_borrowed_str<E: Error>(self, key: &'de str) -> Result<S::Value, E> {
        self.keys.add(key, || key.into())?;
        self.inner.deserialize(Replay::Borrowed(key, PhantomData))
    }

    #[cold]
    fn visit_str<E: Error>(self, key: &str) -> Result<S::Value, E> {
        self.keys.add(key, || key.to_owned().into())?;
        self.inner.deserialize(Replay::Unescaped(key))
    }
}
