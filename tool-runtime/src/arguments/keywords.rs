//! The ways from a schema to those that it holds or names.

use std::collections::HashSet;

use serde_json::{Map, Value};

/// Keywords whose value is an object of schemas.
const BY_NAME: [&str; 6] =
    ["properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"];

/// Keywords whose value is a schema, or an array of them.
const DIRECT: [&str; 15] = [
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
    "items",
    "prefixItems",
    "additionalItems",
    "unevaluatedItems",
    "contains",
    "additionalProperties",
    "unevaluatedProperties",
    "propertyNames",
];

/// Keywords whose schemas apply to the same value as the one that holds them.
const IN_PLACE: [&str; 9] =
    ["allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas", "dependencies"];

fn is_schema(value: &Value) -> bool {
    value.is_object() || value.is_boolean()
}

/// Each schema directly inside `schema`, with the keyword that holds it.
pub(crate) fn children(schema: &Value) -> impl Iterator<Item = (&str, &Value)> {
    schema.as_object().into_iter().flatten().flat_map(|(keyword, value)| {
        let named = value.as_object().filter(|_| BY_NAME.contains(&keyword.as_str())).into_iter().flat_map(Map::values);
        let direct = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let direct = direct.iter().take_while(|_| DIRECT.contains(&keyword.as_str()));
        named.chain(direct).filter(|inner| is_schema(inner)).map(move |inner| (keyword.as_str(), inner))
    })
}

/// Those of the [`children`] that apply to the same value.
pub(crate) fn in_place(schema: &Value) -> impl Iterator<Item = (&str, &Value)> {
    children(schema).filter(|(keyword, _)| IN_PLACE.contains(keyword))
}

/// Calls `visit` with each of the [`children`].
pub(crate) fn subschemas(schema: &mut Map<String, Value>, mut visit: impl FnMut(&str, &mut Value)) {
    for (keyword, value) in schema {
        let mut visit = |inner: &mut Value| {
            if is_schema(inner) {
                visit(keyword, inner);
            }
        };
        match value {
            Value::Object(all) if BY_NAME.contains(&keyword.as_str()) => all.values_mut().for_each(visit),
            _ if !DIRECT.contains(&keyword.as_str()) => {}
            Value::Array(all) => all.iter_mut().for_each(visit),
            one => visit(one),
        }
    }
}

/// Visits `schema`, and then each schema that it still holds.
pub(crate) fn walk(schema: &mut Map<String, Value>, visit: &mut impl FnMut(&mut Map<String, Value>)) {
    visit(schema);
    subschemas(schema, |_, inner| inner.as_object_mut().into_iter().for_each(|inner| walk(inner, visit)));
}

/// What a `fragment` such as `#/$defs/a%20b` names within `root`.
pub(crate) fn pointed_at<'a>(root: &'a Value, fragment: &str) -> Option<&'a Value> {
    root.pointer(&percent_encoding::percent_decode_str(fragment.strip_prefix('#')?).decode_utf8().ok()?)
}

/// The target of a `$ref` that is a plain pointer from the root. Others are still enforced, but neither
/// repairs nor explanations look behind them.
pub(super) fn target<'a>(root: &'a Value, part: &Value) -> Option<&'a Value> {
    pointed_at(root, part.get("$ref")?.as_str()?).filter(|target| is_schema(target))
}

/// `root`, and each schema that can be reached from it by `step` or by a reference, once.
pub(super) fn reachable<'a, I: Iterator<Item = (&'a str, &'a Value)>>(
    root: &'a Value,
    step: impl Fn(&'a Value) -> I,
) -> Vec<&'a Value> {
    let (mut found, mut seen, mut next) = (vec![root], HashSet::from([address(root)]), 0);
    while let Some(&schema) = found.get(next) {
        let inner = step(schema).filter(|(keyword, _)| !["$defs", "definitions"].contains(keyword));
        found.extend(
            inner.map(|(_, inner)| inner).chain(target(root, schema)).filter(|inner| seen.insert(address(inner))),
        );
        next += 1;
    }
    found
}

pub(super) fn address(part: &Value) -> usize {
    std::ptr::from_ref(part).addr()
}
