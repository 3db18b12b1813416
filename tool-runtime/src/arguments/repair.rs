//! The repairs that the schema leads, and the record of all repairs.

use std::fmt;

use serde_json::Value;

use super::place::{Place, same_but_for_case};
use super::text::Reader;
use super::types::Types;
use super::wording::Path;

/// A change that made a call valid. It lost nothing, and the call had no other reading.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repair {
    kind: RepairKind,
    path: String,
}

/// What a [`Repair`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RepairKind {
    /// Took a name with an invented prefix, or in the wrong case, for the one tool that it fits.
    Name,
    /// Took blank text or `null` for `{}`.
    Empty,
    /// Took off a code fence or a byte order mark.
    Unwrapped,
    /// Escaped raw line breaks, tabs or other control characters in strings.
    ControlCharacter,
    /// Dropped a comma before a closing bracket.
    TrailingComma,
    /// Took several identical objects for one.
    Repeated,
    /// Read the JSON inside a string, where no such string is valid.
    Unquoted,
    /// Took `null` for an optional member as its absence.
    Null,
    /// Took a string for the one variant that differs from it only in case.
    Case,
}

impl Repair {
    pub(crate) fn new(kind: RepairKind, path: String) -> Self {
        Self { kind, path }
    }

    /// What was done.
    pub fn kind(&self) -> RepairKind {
        self.kind
    }

    /// Where, such as `rows[2].name`. Empty for the call as a whole.
    pub fn path(&self) -> &str {
        &self.path
    }
}

impl fmt::Display for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.kind {
            RepairKind::Name => "resolved the tool's name",
            RepairKind::Empty => "read empty arguments as {}",
            RepairKind::Unwrapped => "took off a wrapping",
            RepairKind::ControlCharacter => "escaped control characters",
            RepairKind::TrailingComma => "dropped a trailing comma",
            RepairKind::Repeated => "merged identical objects",
            RepairKind::Unquoted => "read the JSON in a string",
            RepairKind::Null => "read null as absent",
            RepairKind::Case => "corrected the case of a variant",
        })?;
        if self.path.is_empty() { Ok(()) } else { write!(f, " at `{}`", self.path) }
    }
}

/// Repairs what is invalid in `value`, as far as it can be. Valid parts are never touched.
pub(super) fn mend(place: &Place<'_>, value: &mut Value, path: &Path<'_>, reader: &mut Reader) {
    if place.accepts(value) {
        return;
    }
    if let Value::String(text) = value {
        if let Some(meant) = variant(place, text, path, reader).or_else(|| unquote(place, text, path, reader)) {
            *value = meant;
            mend(place, value, path, reader);
        }
        return;
    }
    if value.as_object().is_some_and(|object| object.values().any(Value::is_null)) {
        drop_nulls(&place.applying(value), value, path, reader);
    }
    place.children_mut(value, path, |place, child, path| mend(place, child, path, reader));
}

fn variant(place: &Place<'_>, text: &str, path: &Path<'_>, reader: &mut Reader) -> Option<Value> {
    let mut matches = place.options().into_iter().filter(|option| same_but_for_case(option, text));
    let first = matches.next()?;
    let only = matches.all(|other| other == first).then(|| Value::from(first));
    only.filter(|option| place.accepts(option)).inspect(|_| reader.record(RepairKind::Case, path))
}

fn unquote(place: &Place<'_>, text: &str, path: &Path<'_>, reader: &mut Reader) -> Option<Value> {
    let mut types = place.types();
    // Where free text is allowed, this is text that breaks a constraint.
    if types.meets(Types::STRING) && place.options().is_empty() {
        return None;
    }
    // A quoted 5.5 is read even for an integer, so that the error is about the number.
    if types.meets(Types::INTEGER) {
        types = types | Types::FRACTION;
    }
    let recorded = reader.repairs.len();
    reader.record(RepairKind::Unquoted, path);
    let inner = reader.value(text, path).ok().filter(|inner| !inner.is_string() && types.meets(Types::of(inner)));
    if inner.is_none() {
        reader.repairs.truncate(recorded);
    }
    inner
}

/// Strict schemas make a model send `null` for each option that it does not use.
fn drop_nulls(here: &Place<'_>, value: &mut Value, path: &Path<'_>, reader: &mut Reader) {
    let Value::Object(object) = value else { return };
    object.retain(|key, member| {
        // A null under a misspelt key, or in a map, may mean something else.
        let unused = member.is_null()
            && here.parts.iter().any(|part| part["properties"].get(key).is_some())
            && !here.required().any(|name| name == key)
            && !here.member(key).accepts(member);
        if unused {
            reader.record(RepairKind::Null, &path.key(key));
        }
        !unused
    });
}
