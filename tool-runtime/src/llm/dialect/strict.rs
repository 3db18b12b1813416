//! The dialects in which a provider holds the model to a schema, and which tools fit them.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::plain::plain;
use super::{Keywords, definition, describe, has_type, order, required};
use crate::arguments::{Schema, children, in_place, subschemas, walk};
use crate::json::Json;

const STRUCTURE: [&str; 12] = [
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
    "title",
    "type",
];
const OPENAI_BOUNDS: [&str; 7] =
    ["exclusiveMaximum", "exclusiveMinimum", "maxItems", "maximum", "minItems", "minimum", "multipleOf"];
const FORMATS: [&str; 9] = ["date", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "time", "uuid"];

/// The strict form of `root` for OpenAI, if it has one.
pub(super) fn openai(source: &Schema, root: Keywords) -> Option<Keywords> {
    let sayable = |keyword: &str, value: &Value| match (keyword, value.as_str()) {
        ("format", Some(format)) => FORMATS.contains(&format),
        ("pattern", Some(pattern)) => {
            !["(?=", "(?!", "(?<=", "(?<!"].iter().any(|lookaround| pattern.contains(lookaround))
        }
        _ => OPENAI_BOUNDS.contains(&keyword),
    };
    let whole = Value::from(root.clone());
    if whole.to_string().len() > 120_000 || null_has_meaning(source, &root, &whole, true) {
        return None;
    }
    let mut root = closed(source, root, sayable)?;
    let (mut properties, mut variants, mut fits, mut is_root) = (0, 0, true, true);
    walk(&mut root, &mut |schema| {
        let options = schema.get("enum").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        variants += options.len();
        fits &= options.len() <= 250 || options.iter().filter_map(Value::as_str).map(str::len).sum::<usize>() <= 15_000;
        let names = Value::from(order::names(source, schema, std::mem::take(&mut is_root)));
        let required = HashSet::<_>::from_iter(required(schema).map(str::to_owned));
        let Some(Value::Object(all)) = schema.get_mut("properties") else { return };
        properties += all.len();
        all.iter_mut().filter(|(name, _)| !required.contains(*name)).for_each(|(_, inner)| allow_null(inner));
        schema.insert("required".to_owned(), names);
    });
    (fits && properties <= 5000 && variants <= 1000 && depth(&mut root) <= 10).then_some(root)
}

/// Whether some optional member takes a `null` that may not mean the same as its absence. A model that
/// must send every member could then not leave it alone.
fn null_has_meaning(source: &Schema, root: &Keywords, schema: &Value, is_root: bool) -> bool {
    let Some(keywords) = schema.as_object() else { return false };
    let required = HashSet::<_>::from_iter(required(keywords));
    let differs = |(name, member): (&String, &Value)| {
        let is_custom = |custom: &String| is_root && source.shown_name(custom) == name;
        let absent_is_null = match (member.get("default"), source.declared()) {
            (Some(default), _) => default.is_null(),
            (None, Some(declared)) => !declared.custom_defaults.iter().any(is_custom),
            (None, None) => false,
        };
        !required.contains(name.as_str()) && !absent_is_null && takes_null(root, member, &mut HashSet::new())
    };
    schema["properties"].as_object().into_iter().flatten().any(differs)
        || children(schema).any(|(_, inner)| null_has_meaning(source, root, inner, false))
}

fn takes_null(root: &Keywords, schema: &Value, seen: &mut HashSet<*const Value>) -> bool {
    let mut inner = in_place(schema).map(|(_, inner)| inner).chain(definition(root, schema));
    schema.as_object().is_some_and(|own| has_type(own, "null"))
        || seen.insert(schema) && inner.any(|inner| takes_null(root, inner, seen))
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
pub(in crate::llm) struct AnthropicBudget([usize; 3]);

impl AnthropicBudget {
    pub(in crate::llm) fn new(wanted: bool) -> Self {
        Self([if wanted { 20 } else { 0 }, 24, 16])
    }

    /// The schema for Anthropic, and whether it is strict.
    pub(in crate::llm) fn schema(&mut self, source: &Schema) -> (Json, bool) {
        let root = plain(source);
        match (self.0[0] > 0).then(|| self.strict(source, root.clone())).flatten() {
            Some(strict) => (order::ordered(source, strict), true),
            None => (order::ordered(source, root), false),
        }
    }

    /// The schema of a reply, if it can be strict, which it must be. It is not counted as a tool.
    pub(in crate::llm) fn reply(&mut self, source: &Schema) -> Option<Json> {
        let tools = std::mem::replace(&mut self.0[0], 1);
        let strict = self.strict(source, plain(source));
        self.0[0] = tools;
        Some(order::ordered(source, strict?))
    }

    fn strict(&mut self, source: &Schema, root: Keywords) -> Option<Keywords> {
        let sayable = |keyword: &str, value: &Value| match keyword {
            "format" => value == "uri" || FORMATS.iter().any(|format| value == format),
            _ => keyword == "minItems" && value.as_u64().is_some_and(|least| least <= 1),
        };
        let mut root = closed(source, root, sayable).filter(|root| !is_recursive(root))?;
        let (mut cost, mut possible) = ([1, 0, 0], true);
        walk(&mut root, &mut |schema| {
            let literals =
                schema.get("enum").and_then(Value::as_array).into_iter().flatten().chain(schema.get("const"));
            let literals = Vec::from_iter(literals);
            possible &= !literals.iter().any(|literal| literal.is_object() || literal.is_array());
            // It checks each literal against one type, even where there are several.
            if !literals.is_empty() {
                schema.remove("type");
            }
            let Some(Value::Object(all)) = schema.get("properties") else { return drop(schema.remove("required")) };
            cost[1] += all.len().saturating_sub(required(schema).count());
            cost[2] += all.values().filter(|inner| inner["type"].is_array() || inner["anyOf"].is_array()).count();
            schema.entry("required").or_insert(json!([]));
        });
        if !possible || self.0.iter().zip(cost).any(|(left, cost)| cost > *left) {
            return None;
        }
        self.0.iter_mut().zip(cost).for_each(|(left, cost)| *left -= cost);
        Some(root)
    }
}

/// Whether a definition leads back to itself. One that is reached through more than 64 others counts as such.
fn is_recursive(root: &Keywords) -> bool {
    /// `open` has each schema that was entered, and whether it has yet to be left.
    fn has_ring(root: &Keywords, schema: &Value, open: &mut HashMap<*const Value, bool>, depth: usize) -> bool {
        if let Some(&is_open) = open.get(&std::ptr::from_ref(schema)) {
            return is_open;
        }
        open.insert(schema, true);
        let found = depth > 64
            || children(schema).any(|(_, inner)| has_ring(root, inner, open, depth))
            || definition(root, schema).is_some_and(|target| has_ring(root, target, open, depth + 1));
        open.insert(schema, false);
        found
    }
    let mut open = HashMap::new();
    root.get("$defs").and_then(Value::as_object).into_iter().flatten().any(|(_, own)| has_ring(root, own, &mut open, 0))
}

/// `root` with closed objects and only `sayable` constraints. Returns `None` if that would keep the
/// model from sending what the tool is for, as with a map or a value of any type.
fn closed(source: &Schema, mut root: Keywords, sayable: impl Fn(&str, &Value) -> bool) -> Option<Keywords> {
    let mut possible = source.has_fixed_parameters();
    let mut is_root = true;
    walk(&mut root, &mut |schema| {
        let has = |keyword| schema.contains_key(keyword);
        // Beside a union, an object that is closed would refuse the members of each branch.
        possible &= [has("type") || has("properties"), has("anyOf"), has("$ref")].iter().filter(|&&has| has).count()
            == 1
            && (has_type(schema, "object") || !has("properties"))
            && !["allOf", "patternProperties", "prefixItems"].into_iter().any(has)
            && schema.get("enum").is_none_or(|choices| *choices != json!([]));
        if has_type(schema, "object") {
            let properties = schema.get("properties").and_then(Value::as_object);
            possible &= required(schema).all(|name| properties.is_some_and(|all| all.contains_key(name)));
            possible &= match schema.get("additionalProperties") {
                Some(others) => *others == false,
                None => is_root || properties.is_some_and(|all| !all.is_empty()),
            };
            schema.entry("properties").or_insert_with(|| json!({}));
            schema.insert("additionalProperties".to_owned(), false.into());
        }
        is_root = false;
        describe(schema, |keyword, value| !STRUCTURE.contains(&keyword) && !sayable(keyword, value));
    });
    possible.then_some(root)
}
