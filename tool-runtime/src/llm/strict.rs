//! The dialects in which a provider holds the model to a schema, and which tools fit them.

use serde_json::{Value, json};

use super::dialect::{Keywords, describe, has_type, plain, resolve, walk};
use crate::arguments::subschemas;
use crate::tool::Tool;

const STRUCTURE: [&str; 11] = [
    "$defs",
    "$ref",
    "additionalProperties",
    "anyOf",
    "const",
    "description",
    "enum",
    "items",
    "properties",
    "required",
    "type",
];
const OPENAI_BOUNDS: [&str; 7] =
    ["exclusiveMaximum", "exclusiveMinimum", "maxItems", "maximum", "minItems", "minimum", "multipleOf"];
const FORMATS: [&str; 9] = ["date", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "time", "uuid"];

/// The schema for OpenAI, and whether it is strict.
pub(super) fn openai(tool: &Tool, wanted: bool) -> (Keywords, bool) {
    let sayable = |keyword: &str, value: &Value| match (keyword, value.as_str()) {
        ("format", Some(format)) => FORMATS.contains(&format),
        ("pattern", Some(pattern)) => {
            !["(?=", "(?!", "(?<=", "(?<!"].iter().any(|lookaround| pattern.contains(lookaround))
        }
        _ => OPENAI_BOUNDS.contains(&keyword),
    };
    let Some(mut root) = wanted.then(|| closed(tool, sayable)).flatten() else { return (plain(tool), false) };
    let (mut properties, mut variants, mut fits) = (0, 0, Value::from(root.clone()).to_string().len() <= 120_000);
    walk(&mut root, &mut |schema| {
        let options = schema.get("enum").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        variants += options.len();
        fits &= options.len() <= 250 || options.iter().filter_map(Value::as_str).map(str::len).sum::<usize>() <= 15_000;
        let required = schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
        let Some(Value::Object(all)) = schema.get_mut("properties") else { return };
        properties += all.len();
        all.iter_mut()
            .filter(|(name, _)| !required.iter().any(|one| one == *name))
            .for_each(|(_, inner)| allow_null(inner));
        let names = all.keys().cloned().collect();
        schema.insert("required".to_owned(), names);
    });
    if fits && properties <= 5000 && variants <= 1000 && depth(&mut root) <= 10 {
        (root, true)
    } else {
        (plain(tool), false)
    }
}

fn allow_null(schema: &mut Value) {
    let Value::Object(keywords) = schema else { return };
    let has = |keyword| keywords.contains_key(keyword);
    let additions = match (has("type"), has("anyOf")) {
        (true, false) if !has("const") => vec![("type", json!("null")), ("enum", Value::Null)],
        (false, true) => vec![("anyOf", json!({ "type": "null" }))],
        _ => return *schema = json!({ "anyOf": [schema, { "type": "null" }] }),
    };
    for (keyword, addition) in additions {
        match keywords.get_mut(keyword) {
            Some(Value::Array(all)) if !all.contains(&addition) => all.push(addition),
            Some(one @ Value::String(_)) if *one != addition => *one = json!([one, addition]),
            _ => {}
        }
    }
}

/// How deep objects nest.
fn depth(schema: &mut Keywords) -> usize {
    let mut below = 0;
    subschemas(schema, |_, inner| below = below.max(inner.as_object_mut().map_or(0, depth)));
    below + usize::from(schema.contains_key("properties"))
}

/// How many more strict tools, optional parameters and unions Anthropic takes in one request.
pub(super) struct AnthropicBudget([usize; 3]);

impl AnthropicBudget {
    pub(super) fn new(wanted: bool) -> Self {
        Self([if wanted { 20 } else { 0 }, 24, 16])
    }

    /// The schema for Anthropic, and whether it is strict.
    pub(super) fn schema(&mut self, tool: &Tool) -> (Keywords, bool) {
        let sayable = |keyword: &str, value: &Value| match keyword {
            "format" => value == "uri" || FORMATS.iter().any(|format| value == format),
            _ => keyword == "minItems" && value.as_u64().is_some_and(|least| least <= 1),
        };
        let fits = self.0[0] > 0 && !is_recursive(tool.schema(), tool.schema(), &mut Vec::new(), &mut 10_000);
        let Some(mut root) = fits.then(|| closed(tool, sayable)).flatten() else { return (plain(tool), false) };
        let mut cost = [1, 0, 0];
        walk(&mut root, &mut |schema| {
            let required = schema.entry("required").or_insert(json!([])).as_array().cloned().unwrap_or_default();
            let Some(Value::Object(all)) = schema.get("properties") else { return drop(schema.remove("required")) };
            cost[1] += all.keys().filter(|name| !required.iter().any(|one| one == *name)).count();
            cost[2] += all.values().filter(|inner| inner["type"].is_array() || inner["anyOf"].is_array()).count();
        });
        if self.0.iter().zip(cost).any(|(left, cost)| cost > *left) {
            return (plain(tool), false);
        }
        self.0.iter_mut().zip(cost).for_each(|(left, cost)| *left -= cost);
        (root, true)
    }
}

/// Follows at most `steps` references, and takes a schema with more for recursive.
fn is_recursive<'a>(root: &'a Value, value: &'a Value, entered: &mut Vec<&'a Value>, steps: &mut usize) -> bool {
    let inside: Vec<_> = match value {
        Value::Object(members) => members.values().collect(),
        Value::Array(items) => items.iter().collect(),
        _ => return false,
    };
    if let Some(target) = resolve(root, &value["$ref"]) {
        if *steps == 0 || entered.len() > 64 || entered.iter().any(|outer| std::ptr::eq(*outer, target)) {
            return true;
        }
        *steps -= 1;
        entered.push(target);
        if is_recursive(root, target, entered, steps) {
            return true;
        }
        entered.pop();
    }
    inside.into_iter().any(|inner| is_recursive(root, inner, entered, steps))
}

/// The schema with closed objects and only `sayable` constraints. Returns `None` if that would
/// keep the model from sending what the tool is for, as with a map or a value of any type.
fn closed(tool: &Tool, sayable: impl Fn(&str, &Value) -> bool) -> Option<Keywords> {
    let mut root = plain(tool);
    let mut possible = ["allOf", "anyOf", "oneOf"].iter().all(|union| tool.schema().get(union).is_none());
    let mut is_root = true;
    walk(&mut root, &mut |schema| {
        let has = |keyword| schema.contains_key(keyword);
        let reference = schema.get("$ref").and_then(Value::as_str);
        possible &= (has("type") || has("anyOf") || has("$ref"))
            && !["allOf", "patternProperties", "prefixItems", "$dynamicRef"].into_iter().any(has)
            && schema.get("items").is_none_or(Value::is_object)
            && reference.is_none_or(|target| {
                target == "#" || target.starts_with("#/$defs/") && target.matches('/').count() == 2
            });
        if has_type(schema, "object") {
            let properties = schema.get("properties").and_then(Value::as_object);
            let listed =
                |name: &Value| name.as_str().is_some_and(|name| properties.is_some_and(|all| all.contains_key(name)));
            possible &=
                schema.get("required").and_then(Value::as_array).is_none_or(|required| required.iter().all(listed));
            possible &= match schema.get("additionalProperties") {
                Some(others) => *others == false,
                None => is_root || properties.is_some_and(|all| !all.is_empty()),
            };
            schema.entry("properties").or_insert_with(|| json!({}));
            schema.insert("additionalProperties".to_owned(), false.into());
        }
        is_root = false;
        schema.remove("title");
        describe(schema, |keyword, value| !STRUCTURE.contains(&keyword) && !sayable(keyword, value));
    });
    possible.then_some(root)
}
