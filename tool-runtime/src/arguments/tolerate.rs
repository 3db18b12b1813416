//! Reads a schema as real servers write one, where that has a single meaning.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::keywords::walk;

/// Rewrites what a validator of today's drafts would refuse. No schema moves, so pointers stay true.
pub(crate) fn tolerate(document: &mut Value) {
    let Value::Object(root) = document else { return };
    let mut has_old_tuple = false;
    walk(root, &mut |schema| {
        schema.retain(|keyword, value| match (keyword.as_str(), value) {
            ("const" | "default", _) => true,
            // An empty list or map, as Go writes it.
            (_, Value::Null) | ("$schema", _) => false,
            // Generators give each part its own pointer as an id.
            ("$id" | "id", id) => id.as_str().is_some_and(|id| !id.starts_with("#/") && !id.is_empty()),
            ("title" | "description", text) => text.is_string(),
            _ => true,
        });
        for (keyword, value) in schema.iter_mut() {
            match (keyword.as_str(), &mut *value) {
                // An empty map, as PHP writes it.
                ("properties" | "$defs" | "definitions", Value::Array(none)) if none.is_empty() => *value = json!({}),
                ("examples", example) if !example.is_array() => *value = json!([example]),
                _ => {}
            }
        }
        exclusive_bounds(schema);
        required(schema);
        has_old_tuple |= schema.get("items").is_some_and(Value::is_array);
    });
    // The latest draft in which `items` may be an array.
    root.extend(has_old_tuple.then(|| ("$schema".to_owned(), "https://json-schema.org/draft/2019-09/schema".into())));
}

/// Draft 4 and OpenAPI 3.0 have a flag beside the bound.
fn exclusive_bounds(schema: &mut Map<String, Value>) {
    for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if let Some(&Value::Bool(is_exclusive)) = schema.get(flag) {
            schema.remove(flag);
            let bound = is_exclusive.then(|| schema.remove(bound)).flatten();
            schema.extend(bound.map(|bound| (flag.to_owned(), bound)));
        }
    }
}

/// Draft 3 has a flag in each property. A name may be listed once only.
fn required(schema: &mut Map<String, Value>) {
    let mut names = schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    for (name, property) in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        names.extend((property["required"] == true).then(|| name.as_str().into()));
        property
            .as_object_mut()
            .into_iter()
            .for_each(|own| own.retain(|key, flag| key != "required" || !flag.is_boolean()));
    }
    let mut seen = HashSet::new();
    names.retain(|name| seen.insert(name.to_string()));
    if !names.is_empty() {
        schema.insert("required".to_owned(), names.into());
    } else if schema.get("required").is_some_and(|required| required.is_boolean() || *required == json!({})) {
        schema.remove("required");
    }
}
