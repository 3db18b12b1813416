//! A tool's schema as each reader accepts it.
//!
//! Nothing here decides what is enforced: that is always the tool's own schema. So a dialect may
//! say less, as long as what it leaves out is told in a description.

mod definitions;
mod order;
mod plain;
mod strict;

use serde_json::{Map, Value, json};

#[cfg(feature = "mcp")]
pub(crate) use plain::{mcp, mcp_results};
pub(super) use strict::AnthropicBudget;

use crate::arguments::{Schema, append_description, walk};
use crate::json::Json;

type Keywords = Map<String, Value>;

/// The schema for OpenAI, and whether it is strict.
pub(super) fn openai(source: &Schema, strict: bool) -> (Json, bool) {
    let mut root = plain::plain(source);
    // It compiles patterns, in a syntax that lacks these.
    let is_foreign = |pattern: &str| {
        ["\\p", "\\P", "\\u{", "\\k<", "\\c"].iter().any(|part| pattern.contains(part))
            || pattern.split("(?<").skip(1).any(|rest| !rest.starts_with(['=', '!']))
    };
    walk(&mut root, &mut |schema| {
        describe(schema, |keyword, value| match (keyword, value) {
            ("pattern", Value::String(pattern)) => is_foreign(pattern),
            ("patternProperties", Value::Object(all)) => all.keys().any(|pattern| is_foreign(pattern)),
            _ => false,
        });
    });
    match strict.then(|| strict::openai(source, root.clone())).flatten() {
        Some(strict) => (order::ordered(source, strict), true),
        None => (order::ordered(source, root), false),
    }
}

pub(super) fn gemini(source: &Schema) -> Json {
    let mut root = plain::plain(source);
    walk(&mut root, &mut |schema| {
        if let Some(only) = schema.remove("const") {
            schema.insert("enum".to_owned(), json!([only]));
        }
        describe(schema, |keyword, _| {
            ["discriminator", "examples", "exclusiveMaximum", "exclusiveMinimum"].contains(&keyword)
        });
        // What is required must be listed.
        for name in Vec::from_iter(required(schema).map(str::to_owned)) {
            let properties = schema.entry("properties").or_insert_with(|| json!({})).as_object_mut();
            properties.into_iter().for_each(|all| _ = all.entry(&name).or_insert_with(|| json!({})));
        }
    });
    order::ordered(source, root)
}

/// Moves the keywords that a dialect cannot say into the description.
fn describe(schema: &mut Keywords, unsayable: impl Fn(&str, &Value) -> bool) {
    let mut moved = Vec::new();
    schema.retain(|keyword, value| {
        let moves = unsayable(keyword, value);
        moved.extend(moves.then(|| format!("{keyword}: {value}")));
        !moves
    });
    if !moved.is_empty() {
        moved.sort_unstable();
        append_description(schema, &format!("({})", moved.join(", ")));
    }
}

fn has_type(schema: &Keywords, name: &str) -> bool {
    schema
        .get("type")
        .is_some_and(|types| types == name || types.as_array().is_some_and(|types| types.iter().any(|one| one == name)))
}

fn required(schema: &Keywords) -> impl Iterator<Item = &str> {
    schema.get("required").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
}

/// The definition that a schema refers to, once [`definitions::gather`] has put each in its place.
fn definition<'a>(root: &'a Keywords, schema: &Value) -> Option<&'a Value> {
    root.get("$defs")?.get(schema.get("$ref")?.as_str()?.strip_prefix("#/$defs/")?)
}
