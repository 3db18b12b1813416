//! The kinds of parameter, as traits whose errors say what to write instead.

use std::borrow::{Borrow, Cow};
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::de::{self, DeserializeOwned, Deserializer, Error, IgnoredAny, MapAccess, Visitor};

use super::object::source;
use super::{Declaration, Property};
use crate::arguments::Key;
use crate::json::{Json, Members};
use crate::session::{CallHandle, Snapshot};
use crate::tool::{State, Type};

/// A parameter that the model fills.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a tool's parameter",
    label = "needs both `Deserialize` and `JsonSchema`",
    note = "add `#[derive(serde::Deserialize, schemars::JsonSchema)]` to `{Self}`",
    note = "`JsonSchema` must be that of schemars 1.x, which is re-exported as `tool_runtime::schemars`",
    note = "if the model should not see this parameter, mark it `#[state]`, `#[context]` or `#[call]`"
)]
pub trait Parameter: Sized {
    /// Its schema.
    fn property(declaration: &mut Declaration) -> Property;
    /// Reads the value of the current key.
    fn read<'de, M: MapAccess<'de>>(map: &mut M) -> Result<Self, M::Error>;
    /// Falls back on its value for a missing key, which an `Option` has under any name.
    fn or_absent(given: Option<Self>) -> Option<Self>;
    /// Takes its fields from the keys that no other parameter has.
    fn flattened<'de, M: MapAccess<'de>>(rest: &mut Rest, _: &M) -> Result<Self, M::Error>;
}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema> Parameter for T {
    fn property(declaration: &mut Declaration) -> Property {
        declaration.object.declared.sources.push(source::<T>);
        Property {
            schema: declaration.object.generator.subschema_for::<T>().to_value(),
            required: Self::or_absent(None).is_none(),
        }
    }

    #[inline]
    fn read<'de, M: MapAccess<'de>>(map: &mut M) -> Result<Self, M::Error> {
        map.next_value()
    }

    #[inline]
    fn or_absent(given: Option<Self>) -> Option<Self> {
        given.or_else(|| T::deserialize(Absent).ok())
    }

    fn flattened<'de, M: MapAccess<'de>>(rest: &mut Rest, _: &M) -> Result<Self, M::Error> {
        #[derive(serde::Deserialize)]
        struct Split<T> {
            #[serde(flatten)]
            taken: T,
            #[serde(flatten)]
            left: Json,
        }
        let text = Json::Object(std::mem::take(&mut rest.0)).to_text();
        let Split { taken, mut left } = serde_json::from_str(&text).map_err(Error::custom)?;
        rest.0 = left.members().map(std::mem::take).unwrap_or_default();
        Ok(taken)
    }
}

struct Absent;

impl<'de> Deserializer<'de> for Absent {
    type Error = de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(Error::custom(""))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        visitor.visit_none()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

/// The members that are left for flattened parameters. Like serde, this has to buffer them,
/// and it keeps a repeated key, by which aliases are found.
#[derive(Debug, Default)]
pub struct Rest(Members);

impl Rest {
    /// Keeps the value of the current key.
    pub fn keep<'de, M: MapAccess<'de>>(&mut self, key: &str, map: &mut M) -> Result<(), M::Error> {
        self.0.push((key.to_owned().into(), map.next_value()?));
        Ok(())
    }
}

/// Moves on to the next key.
#[inline]
pub fn next_key<'de, M: MapAccess<'de>>(map: &mut M) -> Result<Option<Cow<'de, str>>, M::Error> {
    Ok(map.next_key::<Key<'de>>()?.map(|key| key.0))
}

/// Passes over the value of the current key.
pub fn skip<'de, M: MapAccess<'de>>(map: &mut M) -> Result<(), M::Error> {
    map.next_value::<IgnoredAny>().map(drop)
}

/// The value of a parameter without a default.
#[inline]
pub fn required<T, E: Error>(value: Option<T>, name: &'static str) -> Result<T, E> {
    value.ok_or_else(|| E::missing_field(name))
}

/// The parameter of a freeform tool.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the text of a freeform tool",
    label = "take a `&str` or a `String`",
    note = "a type of your own needs `AsRef<str>`, or `#[schemars(with = \"String\")]` on the parameter"
)]
pub trait Text {}

#[diagnostic::do_not_recommend]
impl<T: AsRef<str>> Text for T {}

/// Compiles only for such a parameter.
pub fn freeform<T: Text>() {}

/// What a `&Self` parameter is parsed as.
#[diagnostic::on_unimplemented(
    message = "`&{Self}` cannot be a tool's parameter",
    note = "take an owned type, `&str`, `&Path` or a slice; for shared state, mark the parameter `#[state]`"
)]
pub trait Lend {
    /// The owner.
    type Owned: Borrow<Self>;
}

#[diagnostic::do_not_recommend]
impl<T> Lend for T {
    type Owned = T;
}

impl Lend for str {
    type Owned = String;
}

impl Lend for Path {
    type Owned = PathBuf;
}

impl<T> Lend for [T] {
    type Owned = Vec<T>;
}

/// Borrows a parameter from its owner.
#[inline]
pub fn lend<T: Lend + ?Sized>(owned: &T::Owned) -> &T {
    owned.borrow()
}

/// The `T` of `#[state] &T`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a tool's state",
    label = "must be `Send + Sync + 'static`",
    note = "calls run on several threads: use `Mutex` or an atomic in place of `RefCell` or `Cell`, and `Arc` in place of `Rc`"
)]
pub trait StateParameter {
    /// Makes the tool ask for it.
    fn declare(declaration: &mut Declaration);
    /// Borrows it.
    fn get(state: State<'_>) -> &Self;
    /// Borrows it for a running call.
    fn of(call: &CallHandle) -> &Self {
        Self::get(call.state())
    }
}

#[diagnostic::do_not_recommend]
impl<T: ?Sized + Send + Sync + 'static> StateParameter for T {
    fn declare(declaration: &mut Declaration) {
        declaration.tool.state.push(Type::of::<T>());
    }

    #[inline]
    fn get(state: State<'_>) -> &Self {
        state.get::<T>().expect("the session was built with its tools' state")
    }
}

/// The type of a `#[context]` parameter.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a `#[context]` parameter",
    label = "write `Snapshot<T>`, where `T` is `Clone + Send + Sync + 'static`"
)]
pub trait ContextParameter {
    /// Makes the tool ask for it.
    fn declare(declaration: &mut Declaration);
    /// Takes the snapshot.
    fn of(call: &CallHandle) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T: Clone + Send + Sync + 'static> ContextParameter for Snapshot<T> {
    fn declare(declaration: &mut Declaration) {
        declaration.tool.contexts.push(Type::of::<T>());
    }

    fn of(call: &CallHandle) -> Self {
        Self::new(call)
    }
}

/// The `T` of `#[call] &T`.
#[diagnostic::on_unimplemented(message = "`&{Self}` cannot be a `#[call]` parameter", label = "write `CallHandle`")]
pub trait CallParameter {
    /// Borrows it.
    fn of(call: &CallHandle) -> &Self;
}

#[diagnostic::do_not_recommend]
impl CallParameter for CallHandle {
    fn of(call: &CallHandle) -> &Self {
        call
    }
}
