//! A tool's schema as each reader accepts it.
//!
//! Nothing here decides what is enforced: that is always the tool's own schema. So a dialect may
//! say less, as long as what it leaves out is told in a description.

use serde_json::{Map, Value, json};

use crate::arguments::{append_description, subschemas};
use crate::tool::Tool;

pub(super) type Keywords = Map<String, Value>;

/// What providers refuse at the root of a schema.
const NOT_AT_ROOT: [&str; 9] = ["allOf", "anyOf", "oneOf", "not", "enum", "const", "if", "then", "else"];

/// The schema with all its meaning, in the form that clients expect: an object with `properties`,
/// and no boolean where they look for a schema.
pub(crate) fn mcp(tool: &Tool) -> Keywords {
    let mut root = tool.schema().as_object().cloned().unwrap_or_default();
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

/// What every provider accepts when it is not asked to be strict.
pub(super) fn plain(tool: &Tool) -> Keywords {
    let mut root = mcp(tool);
    root.retain(|keyword, _| !["$schema", "$id", "title"].contains(&keyword.as_str()));
    if let Some(target) = root.remove("$ref") {
        let target = resolve(tool.schema(), &target).and_then(Value::as_object).cloned().unwrap_or_default();
        show_properties(&mut root, &target);
        target.into_iter().for_each(|(keyword, value)| _ = root.entry(keyword).or_insert(value));
    }
    let branches = ["allOf", "anyOf", "oneOf"].iter().filter_map(|keyword| root.get(*keyword)?.as_array().cloned());
    for branch in branches.flatten().collect::<Vec<_>>() {
        if let Some(branch) = resolve(tool.schema(), &branch["$ref"]).unwrap_or(&branch).as_object() {
            show_properties(&mut root, branch);
        }
    }
    describe(&mut root, |keyword, _| NOT_AT_ROOT.contains(&keyword));
    walk(&mut root, &mut |schema| {
        if let Some(Value::String(target)) = schema.get_mut("$ref") {
            *target = target.replace("/oneOf/", "/anyOf/");
        }
        if !schema.contains_key("anyOf") {
            let alternatives = schema.remove("oneOf");
            // A `$ref` may have no siblings.
            let reference = (alternatives.is_none() && schema.len() > 1).then(|| schema.remove("$ref")).flatten();
            let alternatives = alternatives.or(reference.map(|target| json!([{ "$ref": target }])));
            schema.extend(alternatives.map(|alternatives| ("anyOf".to_owned(), alternatives)));
        }
        describe(schema, |keyword, _| keyword == "oneOf");
        if has_type(schema, "array") {
            schema.entry("items").or_insert_with(|| json!({}));
        }
    });
    root
}

pub(super) fn gemini(tool: &Tool) -> Keywords {
    let mut root = plain(tool);
    walk(&mut root, &mut |schema| {
        if let Some(only) = schema.remove("const") {
            schema.insert("enum".to_owned(), json!([only]));
        }
        describe(schema, |keyword, _| {
            ["discriminator", "examples", "exclusiveMaximum", "exclusiveMinimum"].contains(&keyword)
        });
    });
    root
}

/// Lists the properties of a branch in the root, each with all the schemas that it can have.
fn show_properties(root: &mut Keywords, branch: &Keywords) {
    let Some(Value::Object(shown)) = root.get_mut("properties") else { return };
    for (name, schema) in branch.get("properties").and_then(Value::as_object).into_iter().flatten() {
        let schema = if schema.is_object() { schema.clone() } else { json!({}) };
        match shown.get_mut(name) {
            Some(known) if *known == schema => {}
            Some(known) => {
                match known.as_object_mut().filter(|known| known.len() == 1).and_then(|known| known.get_mut("anyOf")) {
                    Some(Value::Array(alternatives)) => alternatives.push(schema),
                    _ => *known = json!({ "anyOf": [known, schema] }),
                }
            }
            None => drop(shown.insert(name.clone(), schema)),
        }
    }
}

pub(super) fn resolve<'a>(root: &'a Value, reference: &Value) -> Option<&'a Value> {
    root.pointer(reference.as_str()?.strip_prefix('#')?)
}

/// Visits `schema`, and then each schema that it still holds.
pub(super) fn walk(schema: &mut Keywords, visit: &mut impl FnMut(&mut Keywords)) {
    visit(schema);
    subschemas(schema, |_, inner| inner.as_object_mut().into_iter().for_each(|inner| walk(inner, visit)));
}

/// Moves the keywords that a dialect cannot say into the description.
pub(super) fn describe(schema: &mut Keywords, unsayable: impl Fn(&str, &Value) -> bool) {
    let mut moved = Vec::new();
    schema.retain(|keyword, value| {
        let moves = unsayable(keyword, value);
        moved.extend(moves.then(|| format!("{keyword}: {value}")));
        !moves
    });
    if !moved.is_empty() {
        append_description(schema, &format!("({})", moved.join(", ")));
    }
}

pub(super) fn has_type(schema: &Keywords, name: &str) -> bool {
    schema
        .get("type")
        .is_some_and(|types| types == name || types.as_array().is_some_and(|types| types.iter().any(|one| one == name)))
}
