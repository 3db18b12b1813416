//! Stands between the JSON parser and a type's `Deserialize`, and checks each value on its way.
//!
//! serde is laxer than a schema: it takes an array for a struct, lets a repeated map key win, and
//! skips what it does not know. The guard sees every value, whatever the type does with it.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt;
use std::marker::PhantomData;

use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::de::StrRead;

use super::Parse;
use super::key::{Key, Replay};
use super::shape::{ANY, Shape};
use super::types::Types;
use super::wording::{Step, clip, quote, render};

/// What a tool's arguments are deserialized from.
pub(crate) type Source<'a, 'b, 'de> = Guard<'a, &'b mut serde_json::Deserializer<StrRead<'de>>>;

/// Parses text that is within `max_depth` and surely has the given shape.
pub(super) fn screen<T>(text: &str, shape: &Shape, max_depth: usize, parse: Parse<'_, T>) -> Option<T> {
    run(text, At { shape, levels: max_depth, trail: None }, parse).ok()
}

/// Parses text whose limits have been checked, refusing only a repeated key.
pub(super) fn read<T>(text: &str, parse: Parse<'_, T>) -> Result<T, Fault> {
    let trail = RefCell::default();
    let result = run(text, At { shape: &ANY, levels: usize::MAX, trail: Some(&trail) }, parse);
    result.map_err(|error| Fault { error, steps: trail.take() })
}

fn run<T>(text: &str, at: At<'_>, parse: Parse<'_, T>) -> serde_json::Result<T> {
    let mut inner = serde_json::Deserializer::from_str(text);
    let value = parse(Guard { inner: &mut inner, at })?;
    inner.end().map(|()| value)
}

/// A parser's error, and where it arose.
pub(super) struct Fault {
    pub(super) error: serde_json::Error,
    /// Innermost first.
    steps: Vec<Step<'static>>,
}

impl Fault {
    pub(super) fn describe(&self) -> String {
        let message = self.error.to_string();
        // The position is one in the repaired text, which the model has not seen.
        let message = clip(message.rsplit_once(" at line ").map_or(&message, |(start, _)| start), 400);
        match self.steps.is_empty() {
            true => message.into_owned(),
            false => format!("`{}`: {message}", render(self.steps.iter().rev())),
        }
    }
}

/// The guard's position in the text.
#[derive(Clone, Copy)]
struct At<'a> {
    shape: &'a Shape,
    /// How many more arrays and objects may open.
    levels: usize,
    /// Collects the path of an error. Absent while screening, when no error is ever shown.
    trail: Option<&'a RefCell<Vec<Step<'static>>>>,
}

impl<'a> At<'a> {
    #[inline]
    fn require<E: Error>(self, holds: bool) -> Result<(), E> {
        if holds || self.trail.is_some() { Ok(()) } else { Err(E::custom("")) }
    }

    #[inline]
    fn below(self, shape: Option<&'a Shape>) -> Self {
        Self { shape: shape.unwrap_or(&ANY), levels: self.levels - 1, trail: self.trail }
    }

    #[cold]
    fn unwind(self, step: impl FnOnce() -> Step<'static>) {
        if let Some(trail) = self.trail {
            trail.borrow_mut().push(step());
        }
    }
}

/// A deserializer, seed or visitor under guard.
pub(crate) struct Guard<'a, T> {
    inner: T,
    at: At<'a>,
}

macro_rules! forward {
    ($($method:ident($($argument:ident: $type:ty),*) $target:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $($argument: $type,)* visitor: V) -> Result<V::Value, D::Error> {
            self.inner.$target(Guard { inner: visitor, at: self.at })
        }
    )*};
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Guard<'_, D> {
    type Error = D::Error;

    forward! {
        deserialize_any() deserialize_any
        deserialize_ignored_any() deserialize_any
        deserialize_bytes() deserialize_any
        deserialize_byte_buf() deserialize_any
        deserialize_bool() deserialize_bool
        deserialize_i8() deserialize_i64
        deserialize_i16() deserialize_i64
        deserialize_i32() deserialize_i64
        deserialize_i64() deserialize_i64
        deserialize_i128() deserialize_i64
        deserialize_u8() deserialize_u64
        deserialize_u16() deserialize_u64
        deserialize_u32() deserialize_u64
        deserialize_u64() deserialize_u64
        deserialize_u128() deserialize_u64
        deserialize_f64() deserialize_f64
        deserialize_char() deserialize_str
        deserialize_str() deserialize_str
        deserialize_string() deserialize_str
        deserialize_identifier() deserialize_str
        deserialize_option() deserialize_option
        deserialize_unit() deserialize_unit
        deserialize_unit_struct(_name: &'static str) deserialize_unit
        deserialize_seq() deserialize_seq
        deserialize_tuple(_length: usize) deserialize_seq
        deserialize_tuple_struct(_name: &'static str, _length: usize) deserialize_seq
        deserialize_map() deserialize_map
        deserialize_struct(_name: &'static str, _fields: &'static [&'static str]) deserialize_map
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        match f64::deserialize(self)? {
            value if (value as f32).is_finite() => visitor.visit_f64(value),
            value => Err(Error::custom(format_args!("expected a number within ±{:e}, got {value:e}", f32::MAX))),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, D::Error> {
        if !name.starts_with('$') {
            return visitor.visit_newtype_struct(self);
        }
        // A `RawValue` takes its text from the parser directly, where the guard cannot see it.
        self.at.require(false)?;
        self.inner.deserialize_newtype_struct(name, visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.deserialize_any(Variant(visitor))
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Guard<'_, S> {
    type Value = S::Value;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, inner: D) -> Result<S::Value, D::Error> {
        self.inner.deserialize(Guard { inner, at: self.at })
    }
}

macro_rules! checked {
    ($($method:ident($($value:ident: $type:ty)?) |$shape:ident| $holds:expr;)*) => {$(
        #[inline]
        fn $method<E: Error>(self $(, $value: $type)?) -> Result<V::Value, E> {
            let $shape = self.at.shape;
            self.at.require($holds)?;
            self.inner.$method($($value)?)
        }
    )*};
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Guard<'_, V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.expecting(f)
    }

    checked! {
        visit_unit() |shape| shape.types.meets(Types::NULL);
        visit_none() |shape| shape.types.meets(Types::NULL);
        visit_bool(value: bool) |shape| shape.types.meets(Types::BOOLEAN);
        visit_i64(value: i64) |shape| shape.allows_integer(value.into());
        visit_u64(value: u64) |shape| shape.allows_integer(value.into());
        visit_f64(value: f64) |shape| shape.allows_float(value);
        visit_str(value: &str) |shape| shape.allows_string(value);
        visit_borrowed_str(value: &'de str) |shape| shape.allows_string(value);
    }

    #[inline]
    fn visit_some<D: Deserializer<'de>>(self, inner: D) -> Result<V::Value, D::Error> {
        self.inner.visit_some(Guard { inner, at: self.at })
    }

    #[inline]
    fn visit_seq<A: SeqAccess<'de>>(self, inner: A) -> Result<V::Value, A::Error> {
        let at = self.at;
        at.require(at.shape.types.meets(Types::ARRAY) && at.levels > 0)?;
        let mut items = Items { inner, at: at.below(at.shape.items.as_deref()), count: 0 };
        let value = self.inner.visit_seq(&mut items)?;
        at.require(at.shape.length.contains(&items.count)).map(|()| value)
    }

    #[inline]
    fn visit_map<A: MapAccess<'de>>(self, inner: A) -> Result<V::Value, A::Error> {
        let at = self.at;
        at.require(at.shape.types.meets(Types::OBJECT) && at.levels > 0)?;
        let key = Key(Cow::Borrowed(""));
        let mut members = Members { inner, at, key, shape: None, named: 0, others: None };
        let value = self.inner.visit_map(&mut members)?;
        at.require(members.named & at.shape.required == at.shape.required).map(|()| value)
    }
}

struct Items<'a, A> {
    inner: A,
    at: At<'a>,
    count: usize,
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Items<'_, A> {
    type Error = A::Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error> {
        let item = self.inner.next_element_seed(Guard { inner: seed, at: self.at });
        match item {
            Ok(Some(_)) => self.count += 1,
            Ok(None) => {}
            Err(_) => self.at.unwind(|| Step::Index(self.count)),
        }
        item
    }
}

struct Members<'a, 'de, A> {
    inner: A,
    at: At<'a>,
    /// The latest key, and the shape of its value.
    key: Key<'de>,
    shape: Option<&'a Shape>,
    /// The keys so far: those that the shape names as bits, and the others.
    named: u64,
    others: Option<BTreeSet<Cow<'de, str>>>,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Members<'_, 'de, A> {
    type Error = A::Error;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error> {
        let Some(key) = self.inner.next_key::<Key<'de>>()? else { return Ok(None) };
        let new = if let Some(position) = self.at.shape.position(&key.0) {
            self.shape = Some(&self.at.shape.properties[position].1);
            let before = self.named;
            self.named |= 1 << position;
            self.named != before
        } else {
            self.shape = self.at.shape.others.as_deref();
            self.others.get_or_insert_default().insert(key.0.clone())
        };
        if !new {
            return Err(Error::custom(format_args!("the key {} is repeated; send it once", quote(&key.0))));
        }
        self.key = key;
        seed.deserialize(Replay(&self.key, PhantomData)).map(Some)
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        let value = self.inner.next_value_seed(Guard { inner: seed, at: self.at.below(self.shape) });
        value.inspect_err(|_| self.at.unwind(|| Step::Key(self.key.0.to_string().into())))
    }
}

/// Reads an enum from the string or the object that the guard has seen.
struct Variant<V>(V);

impl<'de, V: Visitor<'de>> Visitor<'de> for Variant<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.expecting(f)
    }

    fn visit_str<E: Error>(self, name: &str) -> Result<V::Value, E> {
        self.0.visit_enum(StrDeserializer::new(name))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<V::Value, A::Error> {
        self.0.visit_enum(MapAccessDeserializer::new(map))
    }
}
