//! Sets of JSON types.

use std::ops::{BitAnd, BitOr};

use serde_json::Value;

/// A set of JSON types, in which a number is an integer or a fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Types(u8);

impl Types {
    pub(super) const NONE: Self = Self(0);
    pub(super) const NULL: Self = Self(1);
    pub(super) const BOOLEAN: Self = Self(2);
    pub(super) const INTEGER: Self = Self(4);
    pub(super) const FRACTION: Self = Self(8);
    pub(super) const STRING: Self = Self(16);
    pub(super) const ARRAY: Self = Self(32);
    pub(super) const OBJECT: Self = Self(64);
    pub(super) const NUMBER: Self = Self(4 + 8);
    pub(super) const ALL: Self = Self(127);

    pub(super) fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::NULL,
            Value::Bool(_) => Self::BOOLEAN,
            Value::Number(n) if n.as_f64().is_some_and(|n| n.fract() == 0.0) => Self::INTEGER,
            Value::Number(_) => Self::FRACTION,
            Value::String(_) => Self::STRING,
            Value::Array(_) => Self::ARRAY,
            Value::Object(_) => Self::OBJECT,
        }
    }

    /// The types that the value of a `type` keyword names.
    pub(super) fn named(keyword: &Value) -> Self {
        match keyword {
            Value::Array(names) => names.iter().map(Self::named).fold(Self::NONE, Self::bitor),
            name => match name.as_str() {
                Some("null") => Self::NULL,
                Some("boolean") => Self::BOOLEAN,
                Some("integer") => Self::INTEGER,
                Some("number") => Self::NUMBER,
                Some("string") => Self::STRING,
                Some("array") => Self::ARRAY,
                Some("object") => Self::OBJECT,
                _ => Self::NONE,
            },
        }
    }

    /// Whether the two sets share a type.
    #[inline]
    pub(super) fn meets(self, other: Self) -> bool {
        self & other != Self::NONE
    }
}

impl BitAnd for Types {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Types {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
