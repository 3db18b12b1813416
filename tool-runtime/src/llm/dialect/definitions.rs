//! Rewrites a schema of any draft as one of 2020-12, whose references all lead to its `$defs`.
//!
//! After that, any other part can be moved or renamed without breaking a reference. A definition that
//! nothing uses is gone, since it would cost tokens in every request.

use std::collections::{HashMap, HashSet, VecDeque};

use serde_json::Value;

use super::{Keywords, describe};
use crate::arguments::{children, pointed_at, subschemas, tolerate, walk};

/// What names a schema or holds others for reference, and so has no use any more.
const DROPPED: [&str; 10] = [
    "$anchor",
    "$comment",
    "$defs",
    "$dynamicAnchor",
    "$id",
    "$recursiveAnchor",
    "$schema",
    "$vocabulary",
    "definitions",
    "id",
];

struct Definitions<'a> {
    root: &'a Value,
    /// By `$id`, and by `#` and an anchor.
    named: HashMap<String, &'a Value>,
    /// The name that each target has got, by its address.
    names: HashMap<*const Value, String>,
    taken: HashSet<String>,
    /// Those that are yet to be rewritten.
    pending: Vec<(String, &'a Value)>,
}

pub(super) fn gather(schema: &Value) -> Keywords {
    let mut schema = schema.clone();
    tolerate(&mut schema);
    let mut definitions = Definitions::new(&schema);
    let mut root = definitions.rewrite(&definitions.unwrapped());
    let mut all = Keywords::new();
    while let Some((name, target)) = definitions.pending.pop() {
        all.insert(name, target.as_object().map_or_else(|| target.clone(), |own| definitions.rewrite(own).into()));
    }
    root.extend((!all.is_empty()).then(|| ("$defs".to_owned(), all.into())));
    if !is_valid(&root.clone().into()) {
        walk(&mut root, &mut drop_malformed);
    }
    root
}

impl<'a> Definitions<'a> {
    fn new(root: &'a Value) -> Self {
        let (mut named, mut pending) = (HashMap::new(), vec![root]);
        while let Some(schema) = pending.pop() {
            for (keyword, prefix) in [("$id", ""), ("id", ""), ("$anchor", "#"), ("$dynamicAnchor", "#")] {
                let name = schema[keyword].as_str().map(|name| format!("{prefix}{}", name.trim_end_matches('#')));
                named.extend(name.map(|name| (name, schema)));
            }
            pending.extend(children(schema).map(|(_, child)| child));
        }
        Self { root, named, names: HashMap::new(), taken: HashSet::new(), pending: Vec::new() }
    }

    fn target(&self, reference: &str) -> Option<&'a Value> {
        let (base, fragment) = reference.split_at(reference.find('#').unwrap_or(reference.len()));
        let base = if base.is_empty() { self.root } else { self.named.get(base)? };
        let found = pointed_at(base, fragment).or(self.named.get(fragment).copied());
        found.or(fragment.is_empty().then_some(base)).filter(|target| target.is_object() || target.is_boolean())
    }

    /// The root, with what it refers to in the place of the reference.
    fn unwrapped(&self) -> Keywords {
        let mut root = self.root.as_object().cloned().unwrap_or_default();
        let mut seen = HashSet::new();
        while let Some(target) = root.get("$ref").and_then(|reference| self.target(reference.as_str()?))
            && seen.insert(std::ptr::from_ref(target))
        {
            root.remove("$ref");
            for (keyword, value) in target.as_object().into_iter().flatten() {
                match (root.get_mut(keyword), value) {
                    (Some(Value::Object(own)), Value::Object(more)) if keyword == "properties" => {
                        more.iter().for_each(|(name, schema)| _ = own.entry(name).or_insert_with(|| schema.clone()));
                    }
                    (Some(Value::Array(own)), Value::Array(more)) if keyword == "required" => {
                        own.extend(Vec::from_iter(more.iter().filter(|name| !own.contains(name)).cloned()));
                    }
                    (Some(_), _) => {}
                    (None, _) => drop(root.insert(keyword.clone(), value.clone())),
                }
            }
        }
        root
    }

    fn rewrite(&mut self, schema: &Keywords) -> Keywords {
        let mut schema = schema.clone();
        walk(&mut schema, &mut |schema| {
            schema.retain(|keyword, _| !DROPPED.contains(&keyword.as_str()));
            let name = schema.get("$ref").and_then(|reference| self.name(reference.as_str()?));
            describe(schema, |keyword, _| {
                keyword == "$ref" && name.is_none() || ["$dynamicRef", "$recursiveRef"].contains(&keyword)
            });
            schema.extend(name.map(|name| ("$ref".to_owned(), format!("#/$defs/{name}").into())));
            modernize(schema);
        });
        schema
    }

    fn name(&mut self, reference: &str) -> Option<String> {
        let target = self.target(reference)?;
        let name = self.names.entry(target).or_insert_with(|| {
            let last = reference.rsplit(['/', '#']).next().filter(|last| !last.is_empty()).unwrap_or("Arguments");
            let mut name = last.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            while !self.taken.insert(name.clone()) {
                name = format!("{name}_{}", self.taken.len());
            }
            self.pending.push((name.clone(), target));
            name
        });
        Some(name.clone())
    }
}

/// Renames the keywords that 2020-12 has replaced.
fn modernize(schema: &mut Keywords) {
    let rest = schema.remove("additionalItems");
    if let Some(Value::Array(leading)) = schema.get_mut("items") {
        let leading = std::mem::take(leading);
        schema.insert("items".to_owned(), rest.unwrap_or(true.into()));
        schema.extend((!leading.is_empty()).then(|| ("prefixItems".to_owned(), leading.into())));
    }
    if let Some(Value::Object(dependencies)) = schema.remove("dependencies") {
        for (name, needs) in dependencies {
            let keyword = if needs.is_array() { "dependentRequired" } else { "dependentSchemas" };
            if let Value::Object(all) = schema.entry(keyword).or_insert_with(|| Keywords::new().into()) {
                all.insert(name, needs);
            }
        }
    }
}

fn is_valid(schema: &Value) -> bool {
    jsonschema::options_for::<jsonschema::json::JsonText>().offline().build(schema).is_ok()
}

/// Drops the keywords whose values 2020-12 refuses. They came this far in an older draft, or in a part
/// that the validator had no cause to read.
fn drop_malformed(schema: &mut Keywords) {
    schema.retain(|keyword, value| {
        let mut alone = Keywords::from_iter([(keyword.clone(), value.take())]);
        // The schemas within have their own turn.
        let mut within = VecDeque::new();
        subschemas(&mut alone, |_, inner| within.extend(inner.as_object_mut().map(std::mem::take)));
        let mut alone = Value::from(alone);
        let is_kept = keyword == "$ref" || is_valid(&alone);
        if let Value::Object(alone) = &mut alone {
            subschemas(alone, |_, inner| {
                inner.as_object_mut().into_iter().for_each(|own| *own = within.pop_front().unwrap_or_default());
            });
        }
        *value = alone[keyword].take();
        is_kept
    });
}
