//! What MCP clients accept, and what every provider does when it is not asked to be strict.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{Keywords, definition, definitions, describe, has_type};
use crate::arguments::{Schema, append_description, in_place, subschemas, walk};

/// What providers refuse at the root of a schema.
const NOT_AT_ROOT: [&str; 10] = ["$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const", "if", "then", "else"];

/// A given schema with all its meaning. Clients pass a union at the root on to providers, who refuse it, so a
/// declared tool's is told in words.
#[cfg(feature = "mcp")]
pub(crate) fn mcp(source: &Schema) -> Keywords {
    if source.declared().is_some() && !source.has_fixed_parameters() {
        return plain(source);
    }
    expected_form(source.document().as_object().cloned().unwrap_or_default())
}

/// The schema of the object that holds a tool's result.
#[cfg(feature = "mcp")]
pub(crate) fn mcp_results(schema: &Value) -> Keywords {
    expected_form(schema.as_object().cloned().unwrap_or_default())
}

/// An object with `properties`, and no boolean where clients look for a schema.
fn expected_form(mut root: Keywords) -> Keywords {
    root.insert("type".to_owned(), "object".into());
    root.entry("properties").or_insert_with(|| json!({}));
    walk(&mut root, &mut |schema| {
        subschemas(schema, |keyword, inner| match inner.as_bool() {
            Some(open) if !keyword.ends_with("Properties") => {
                *inner = if open { json!({}) } else { json!({ "not": {} }) }
            }
            _ => {}
        });
    });
    root
}

pub(super) fn plain(source: &Schema) -> Keywords {
    let mut root = expected_form(source.modern.get_or_init(|| definitions::gather(source.document())).clone());
    root.retain(|keyword, _| keyword != "title");
    show_branches(&mut root);
    describe(&mut root, |keyword, _| NOT_AT_ROOT.contains(&keyword));
    rename_parameters(&mut root, source);
    walk(&mut root, &mut |schema| {
        if !schema.contains_key("anyOf") {
            let alternatives = schema.remove("oneOf");
            // A `$ref` may have no siblings.
            let reference = (alternatives.is_none() && schema.len() > 1).then(|| schema.remove("$ref")).flatten();
            let alternatives = alternatives.or(reference.map(|target| json!([{ "$ref": target }])));
            schema.extend(alternatives.map(|alternatives| ("anyOf".to_owned(), alternatives)));
        }
        let has_siblings = schema.len() > 1;
        describe(schema, |keyword, _| keyword == "oneOf" || keyword == "$ref" && has_siblings);
        if has_type(schema, "array") {
            schema.entry("items").or_insert_with(|| json!({}));
        }
    });
    root
}

/// Lists the properties of the root's branches in the root, each with all the schemas that it can have.
fn show_branches(root: &mut Keywords) {
    let whole = Value::from(root.clone());
    let (mut pending, mut seen, mut branches) = (vec![&whole], HashSet::new(), Vec::new());
    while let Some(schema) = pending.pop() {
        let inner = in_place(schema).filter(|(keyword, _)| !["if", "not"].contains(keyword)).map(|(_, inner)| inner);
        let new = Vec::from_iter(
            inner.chain(definition(root, schema)).filter(|&inner| seen.insert(std::ptr::from_ref(inner))),
        );
        branches.extend(
            new.iter()
                .filter_map(|branch| branch["properties"].as_object())
                .flatten()
                .map(|(name, schema)| (name.clone(), schema.clone())),
        );
        pending.extend(new.into_iter().rev());
    }
    let Some(Value::Object(shown)) = root.get_mut("properties") else { return };
    for (name, schema) in branches {
        match shown.get_mut(&name) {
            Some(known) if *known == schema => {}
            Some(known)
                if known["enum"].as_array().zip(schema.get("const")).is_some_and(|(all, one)| all.contains(one)) => {}
            Some(known) => {
                match known.as_object_mut().filter(|known| known.len() == 1).and_then(|known| known.get_mut("anyOf")) {
                    Some(Value::Array(all)) => all.extend((!all.contains(&schema)).then_some(schema)),
                    _ => *known = json!({ "anyOf": [known, schema] }),
                }
            }
            None => drop(shown.insert(name, schema)),
        }
    }
}

/// Shows each parameter whose name providers forbid under its alias.
fn rename_parameters(root: &mut Keywords, source: &Schema) {
    if !source.has_aliases() {
        return;
    }
    describe(root, |keyword, _| keyword.starts_with("dependent") || keyword == "propertyNames");
    if let Some(Value::Object(properties)) = root.get_mut("properties") {
        let rename = |(name, mut schema): (String, Value)| {
            let shown = source.shown_name(&name).to_owned();
            if let Some(schema) = schema.as_object_mut().filter(|_| shown != name) {
                append_description(schema, &format!("(stands for {})", Value::from(name)));
            }
            (shown, schema)
        };
        *properties = std::mem::take(properties).into_iter().map(rename).collect();
    }
    for name in root.get_mut("required").and_then(Value::as_array_mut).into_iter().flatten() {
        *name = source.shown_name(name.as_str().unwrap_or_default()).into();
    }
}
