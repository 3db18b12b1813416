//! The repairs that the schema leads.

use serde_json::Value;

use super::path::Path;
use super::place::{Place, same_but_for_case};
use super::repair::RepairKind;
use super::text::Reader;
use super::types::Types;

/// Repairs what is invalid in `value`, as far as it can be. Valid parts are never touched.
pub(super) fn mend(place: &Place<'_>, value: &mut Value, path: &Path<'_>, reader: &mut Reader) {
    if reader.is_spent() || place.accepts(value) {
        return;
    }
    if let Value::String(text) = value {
        if let Some(meant) = variant(place, text, path, reader).or_else(|| unquote(place, text, path, reader)) {
            *value = meant;
            mend(place, value, path, reader);
        }
        return;
    }
    if let Value::Number(number) = value {
        let digits = reader.numbers.digits(number).filter(|_| !place.types().meets(Types::NUMBER)).map(Value::from);
        if let Some(digits) = digits.filter(|digits| place.accepts(digits)) {
            reader.record(RepairKind::Quoted, path);
            *value = digits;
        }
        return;
    }
    if value.as_object().is_some_and(|object| object.values().any(Value::is_null)) {
        drop_nulls(place, value, path, reader);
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

/// Strict schemas make a model send `null` for each option that it does not use, and a union that it is shown as
/// one object for the fields of the other branches.
fn drop_nulls(place: &Place<'_>, value: &mut Value, path: &Path<'_>, reader: &mut Reader) {
    let here = place.applying(value);
    let shown = if matches!(path, Path::Root) { &here.all_branches() } else { &here };
    let Value::Object(object) = value else { return };
    object.retain(|key, member| {
        // A null under a misspelt key, or in a map, may mean something else.
        let unused = member.is_null()
            && shown.parts.iter().any(|part| part["properties"].get(key).is_some())
            && !here.required().any(|name| name == key)
            && !here.member(key).accepts(member);
        if unused {
            reader.record(RepairKind::Null, &path.key(key));
        }
        !unused
    });
}
