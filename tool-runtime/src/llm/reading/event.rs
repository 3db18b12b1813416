//! Parses an event, but leaves a call's arguments as their text.
//!
//! As a `Value` they would lose their order, a repeated key or the digits of a long number, and one
//! call that nests too deep would fail the whole message.

use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::RawValue;

use crate::llm::response::Wire;

/// The keys that lead to arguments, each with the route from there. An array on the way is entered.
///
/// Where a route ends, anything but a string or `null` is read as an array of its one text.
#[derive(Clone, Copy)]
pub(in crate::llm) struct Route(pub(in crate::llm) &'static [(&'static str, Route)]);

impl Route {
    pub(in crate::llm) const END: Self = Self(&[]);

    pub(super) fn parse(self, json: &str) -> serde_json::Result<Value> {
        match json.trim_start().as_bytes().first() {
            Some(b'"' | b'n') => serde_json::from_str(json),
            _ if self.0.is_empty() => Ok(vec![json].into()),
            Some(b'[') => {
                serde_json::from_str::<Vec<&RawValue>>(json)?.into_iter().map(|item| self.object(item.get())).collect()
            }
            _ => self.object(json),
        }
    }

    fn object(self, json: &str) -> serde_json::Result<Value> {
        if !json.trim_start().starts_with('{') {
            return serde_json::from_str(json);
        }
        let member = |(key, value): (String, &RawValue)| match self.0.iter().find(|(name, _)| *name == key) {
            Some((_, rest)) => Ok((key, rest.parse(value.get())?)),
            None => Ok((key, serde_json::from_str(value.get())?)),
        };
        serde_json::from_str::<BTreeMap<_, _>>(json)?.into_iter().map(member).collect()
    }
}

/// Takes the text of a member that a route ends at. What is absent or `null` is empty.
pub(in crate::llm) fn take_text(wire: &mut Wire, key: &str) -> String {
    match wire.remove(key) {
        Some(Value::Array(mut text)) if text.len() == 1 && text[0].is_string() => take_string(text.remove(0)),
        other => take_string(other.unwrap_or_default()),
    }
}

fn take_string(value: Value) -> String {
    match value {
        Value::String(text) => text,
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// Takes a call's arguments from under the format's `own` key, or else from under another format's,
/// which is where a careless gateway leaves them.
pub(in crate::llm) fn take_arguments(call: &mut Wire, own: &str) -> String {
    let found = [own, "arguments", "args", "input", "parameters"].map(|key| take_text(call, key));
    let position = found.iter().position(|text| !super::fragments::is_empty(text)).unwrap_or(0);
    found.into_iter().nth(position).unwrap_or_default()
}

/// Undoes a route for a member that turned out to be no call's.
pub(in crate::llm) fn restore(wire: &mut Wire, key: &str) -> serde_json::Result<()> {
    if let Some(member) = wire.get_mut(key)
        && let Some(text) = member[0].as_str()
    {
        *member = serde_json::from_str(text)?;
    }
    Ok(())
}
