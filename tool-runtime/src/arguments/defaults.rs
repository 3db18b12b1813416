//! Shows the defaults that a declared function gets, and never one that it does not.

use std::cell::LazyCell;

use serde_json::{Map, Value};

use super::keywords::children;
use super::path::Path;
use super::place::{Place, members};
use super::schema::{Declared, Schema};

/// The values that parameters got from an expression, because a call left them out.
#[derive(Debug, Default)]
pub struct Defaults(Option<Box<Map<String, Value>>>);

impl Defaults {
    /// Notes a value, if it could be serialized.
    pub fn note(&mut self, parameter: &str, value: Option<Value>) {
        self.0.get_or_insert_default().extend(value.map(|value| (parameter.to_owned(), value)));
    }
}

/// Accepted `text` as JSON, with what a declared function gets for the members that it leaves out.
pub(crate) fn with_defaults(schema: &Schema, text: &str, taken: &Defaults) -> Value {
    let mut arguments = Value::Object(serde_json::from_str(text).unwrap_or_default());
    let Some(declared) = schema.declared() else { return arguments };
    let fresh = LazyCell::new(|| fresh_defaults(declared));
    // A field's default is a function, whose value here was that at the declaration. If it has the same
    // value now, after the call was read, then that is what the call got.
    let holds = |name: &str, default: &Value, is_root: bool| {
        is_root && declared.own.iter().any(|own| own == name)
            || fresh.iter().any(|(other, value)| other == name && value == default)
    };
    let is_deep = children(schema.document()).any(|(_, inner)| has_default(inner));
    fill(&Place::root(schema), &mut arguments, (true, is_deep), &holds);
    for (name, value) in taken.0.iter().flat_map(|all| all.iter()) {
        // An `Option` that is left out is not shown, with or without a default.
        match (&mut arguments, value) {
            (Value::Object(all), Value::Null) => drop(all.remove(name)),
            _ => arguments[name] = value.clone(),
        }
    }
    arguments
}

/// Whether anything below `schema` has a default.
fn has_default(schema: &Value) -> bool {
    children(schema).any(|(_, inner)| inner.get("default").is_some() || has_default(inner))
}

fn fill(
    place: &Place<'_>,
    value: &mut Value,
    (is_root, is_deep): (bool, bool),
    holds: &impl Fn(&str, &Value, bool) -> bool,
) {
    let here = value.is_object().then(|| place.applying(value));
    if is_deep {
        place.children_mut(value, &Path::Root, |place, child, _| fill(place, child, (false, true), holds));
    }
    for (name, property) in here.iter().flat_map(|here| &here.parts).flat_map(|part| members(part, "properties")) {
        if let Some(default) = property.get("default")
            && value.get(name).is_none()
            && holds(name, default, is_root)
        {
            value[name] = default.clone();
        }
    }
}

/// The name and the present default of each field, in all the parameters' types.
fn fresh_defaults(declared: &Declared) -> Vec<(String, Value)> {
    let schemas = Vec::from_iter(declared.sources.iter().map(|source| source()));
    let (mut pending, mut found) = (Vec::from_iter(&schemas), Vec::new());
    while let Some(schema) = pending.pop() {
        found.extend(
            members(schema, "properties").filter_map(|(name, own)| Some((name.clone(), own.get("default")?.clone()))),
        );
        pending.extend(children(schema).map(|(_, inner)| inner));
    }
    found
}
