//! JSON whose members keep their order, whether or not serde_json has `preserve_order`.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

#[derive(Clone, Debug)]
pub(crate) enum Json {
    /// A part in which order does not matter.
    Value(Value),
    /// A part that is written as it was read.
    Raw(Box<RawValue>),
    Array(Vec<Json>),
    /// A key may be repeated.
    Object(Members),
}

pub(crate) type Members = Vec<(Cow<'static, str>, Json)>;

impl Json {
    /// Whether some crate of the program has turned on serde_json's `preserve_order`. If not, a `Value` is sorted.
    pub(crate) fn maps_keep_order() -> bool {
        Map::from_iter(["b", "a"].map(|key| (key.to_owned(), Value::Null))).keys().eq(["b", "a"])
    }

    /// The members, if this is an object.
    pub(crate) fn members(&mut self) -> Option<&mut Members> {
        if let Self::Value(Value::Object(members)) = self {
            let members = std::mem::take(members).into_iter();
            *self = Self::Object(members.map(|(key, value)| (key.into(), value.into())).collect());
        }
        if let Self::Object(members) = self { Some(members) } else { None }
    }

    /// The items, if this is an array.
    pub(crate) fn items(&mut self) -> Option<&mut Vec<Self>> {
        if let Self::Value(Value::Array(items)) = self {
            *self = std::mem::take(items).into_iter().collect();
        }
        if let Self::Array(items) = self { Some(items) } else { None }
    }

    pub(crate) fn get(&mut self, key: &str) -> Option<&mut Self> {
        self.members()?.iter_mut().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// Gives an object the member `key`, at its end unless it has one.
    pub(crate) fn set(&mut self, key: impl Into<Cow<'static, str>>, value: impl Into<Self>) {
        let (key, value) = (key.into(), value.into());
        match self.get(&key) {
            Some(own) => *own = value,
            None => self.members().expect("only an object has members").push((key, value)),
        }
    }

    /// Like [`Self::set`], but objects are merged, arrays are joined, and `null` removes the member.
    pub(crate) fn patch(&mut self, key: impl Into<Cow<'static, str>>, mut value: Self) {
        let key = key.into();
        if value.is_null() {
            return self.members().into_iter().for_each(|members| members.retain(|(own, _)| *own != key));
        }
        if let Some(own) = self.get(&key) {
            if let Some((_, more)) = own.members().zip(value.members()) {
                return more.drain(..).for_each(|(key, value)| own.patch(key, value));
            }
            if let Some((items, more)) = own.items().zip(value.items()) {
                return items.append(more);
            }
        }
        self.set(key, value);
    }

    #[must_use]
    pub(crate) fn with(mut self, key: &'static str, value: impl Into<Self>) -> Self {
        self.set(key, value);
        self
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self, Self::Value(Value::Null))
    }

    pub(crate) fn to_text(&self) -> String {
        serde_json::to_string(self).expect("each key is a string")
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        Self::Value(value)
    }
}

impl From<Map<String, Value>> for Json {
    fn from(members: Map<String, Value>) -> Self {
        Self::Value(members.into())
    }
}

impl From<Vec<Self>> for Json {
    fn from(items: Vec<Self>) -> Self {
        Self::Array(items)
    }
}

impl<T: Into<Self>> FromIterator<T> for Json {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::Array(items.into_iter().map(Into::into).collect())
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Value(value) => value.serialize(serializer),
            Self::Raw(raw) => raw.serialize(serializer),
            Self::Array(items) => items.serialize(serializer),
            Self::Object(members) => serializer.collect_map(members.iter().map(|(key, value)| (key, value))),
        }
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Any)
    }
}

struct Any;

macro_rules! leaves {
    ($($method:ident($type:ty)),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Json, E> {
            Ok(Json::Value(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for Any {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    leaves!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Value::Null.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Json, A::Error> {
        std::iter::from_fn(|| items.next_element::<Json>().transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Json, A::Error> {
        std::iter::from_fn(|| members.next_entry().transpose()).collect::<Result<_, _>>().map(Json::Object)
    }
}
