//! Stands between the JSON parser and a type's `Deserialize`, and checks each value on its way.
//!
//! serde is laxer than a schema: it takes an array for a struct, lets a repeated map key win, and
//! skips what it does not know. The guard sees every value, whatever the type does with it.

mod collections;
mod position;

use std::cell::RefCell;
use std::fmt;

use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::de::StrRead;

use super::Parse;
use super::path::{Step, render};
use super::shape::{ANY, Shape};
use super::types::Types;
use crate::wording::clip;
use position::{At, Walk};

/// What a tool's arguments are deserialized from.
pub(crate) type Source<'a, 'b, 'de> = Guard<'a, &'b mut serde_json::Deserializer<StrRead<'de>>>;

/// Parses text that is within `max_depth` and surely has the given shape.
#[inline]
pub(super) fn screen<T>(text: &str, shape: &Shape, max_depth: usize, parse: Parse<'_, T>) -> Option<T> {
    let walk = Walk::new(max_depth, None, false);
    run(text, At { shape, walk: &walk }, parse).ok().filter(|_| !walk.is_refused())
}

/// Parses text whose limits have been checked, refusing only a repeated key.
pub(super) fn read<T>(text: &str, parse: Parse<'_, T>) -> Result<T, Fault> {
    let trail = RefCell::default();
    let result = run(text, At { shape: &ANY, walk: &Walk::new(usize::MAX, Some(&trail), false) }, parse);
    result.map_err(|error| Fault { error, steps: trail.take() })
}

/// Like [`read`], but lets the type see a repeated key. Returns whether it took the text.
pub(super) fn probe<T>(text: &str, parse: Parse<'_, T>) -> bool {
    run(text, At { shape: &ANY, walk: &Walk::new(usize::MAX, Some(&RefCell::default()), true) }, parse).is_ok()
}

#[inline]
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
        collections::visit_array(self.inner, inner, self.at)
    }

    #[inline]
    fn visit_map<A: MapAccess<'de>>(self, inner: A) -> Result<V::Value, A::Error> {
        collections::visit_object(self.inner, inner, self.at)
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
