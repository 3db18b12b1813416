//! The order of a schema's properties, which is the order in which a model writes them.

use std::collections::HashMap;

use serde_json::Value;

use super::{Keywords, required};
use crate::arguments::Schema;
use crate::json::Json;

/// The names of the properties of `schema`, which `is_root` of the tool's or is within it.
///
/// A declared tool's parameters come in their order. Of a struct, a sorted map keeps the order of the
/// required fields alone, so those come first.
pub(super) fn names<'a>(source: &Schema, schema: &'a Keywords, is_root: bool) -> Vec<&'a str> {
    let properties = schema.get("properties").and_then(Value::as_object);
    let mut names = Vec::from_iter(properties.into_iter().flat_map(|all| all.keys().map(String::as_str)));
    let ranks: HashMap<&str, usize> = match source.declared() {
        Some(declared) if is_root => declared.parameters.iter().map(|name| source.shown_name(name)).zip(0..).collect(),
        Some(_) if !Json::maps_keep_order() => required(schema).zip(0..).collect(),
        _ => return names,
    };
    names.sort_by_key(|name| ranks.get(name).copied().unwrap_or(usize::MAX));
    names
}

pub(super) fn ordered(source: &Schema, root: Keywords) -> Json {
    if source.declared().is_some() { object(source, root, true) } else { root.into() }
}

fn object(source: &Schema, mut schema: Keywords, is_root: bool) -> Json {
    let names = Vec::from_iter(names(source, &schema, is_root).into_iter().map(str::to_owned));
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut).map(std::mem::take);
    let mut json =
        Json::Object(schema.into_iter().map(|(keyword, value)| (keyword.into(), within(source, value))).collect());
    if let Some(mut properties) = properties {
        let member = |name: String| {
            Some((properties.remove(&name)?, name)).map(|(schema, name)| (name.into(), within(source, schema)))
        };
        json.set("properties", Json::Object(names.into_iter().filter_map(member).collect()));
    }
    json
}

fn within(source: &Schema, value: Value) -> Json {
    match value {
        Value::Object(schema) => object(source, schema, false),
        Value::Array(items) => items.into_iter().map(|item| within(source, item)).collect(),
        other => other.into(),
    }
}
