//! The schema that a reply must fit, and the reading of such a reply.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::{Error, dialect};
use crate::arguments::{self, Declared, Rules, Schema, generator, tidy};
use crate::json::Json;

/// What [`Agent::ask_for`](super::Agent::ask_for) wants the reply to be, in [`Request::reply`](super::Request::reply).
pub struct ReplySchema {
    /// Of an object, since providers take no other at the root.
    pub(super) schema: Schema,
    /// The type is not that object, but its member `value`.
    is_wrapped: bool,
}

#[derive(Deserialize)]
struct Wrapped<T> {
    value: T,
}

impl ReplySchema {
    pub(super) fn of<T: JsonSchema>() -> Result<Self, Error> {
        let mut generator = generator();
        let mut root = generator.subschema_for::<T>().to_value();
        let is_wrapped =
            root["type"] != "object" || ["oneOf", "anyOf", "allOf"].iter().any(|union| root.get(union).is_some());
        if is_wrapped {
            let properties = json!({ "value": root });
            root = json!({ "type": "object", "properties": properties, "required": ["value"] });
        }
        // As among a tool's parameters, an unknown key is most likely a misspelling, whose value would be lost.
        if root.get("properties").is_some() && root.get("additionalProperties").is_none() {
            root["additionalProperties"] = false.into();
        }
        let definitions = generator.take_definitions(false);
        if !definitions.is_empty() {
            root["$defs"] = definitions.into();
        }
        tidy(&mut root);
        // A sorted map has kept the order of the required fields alone.
        let required = root["required"].as_array().filter(|_| !Json::maps_keep_order()).into_iter().flatten();
        let parameters = required.filter_map(Value::as_str).map(str::to_owned).collect();
        let schema = Schema::of_function(root, Declared { parameters, ..Declared::default() });
        schema.check().map_err(|why| Error::invalid_request(format!("the schema of the reply is unusable: {why}")))?;
        Ok(Self { schema, is_wrapped })
    }

    /// The JSON Schema, which is that of an object. A type that is none is its one member, `value`.
    pub fn schema(&self) -> &Value {
        self.schema.document()
    }

    /// For the system prompt. Unless the keys are named, a small model sends the schema back.
    pub(super) fn instruction(&self) -> String {
        let keys = self.schema()["properties"].as_object().into_iter().flat_map(|properties| properties.keys());
        let keys = keys.map(|key| json!(key).to_string()).reduce(|all, key| format!("{all}, {key}"));
        format!(
            "Your final reply must be a JSON object{}, and nothing else. Its values are your answer, and must fit this schema:\n{}",
            keys.map(|keys| format!(" with the keys {keys}")).unwrap_or_default(),
            dialect::openai(&self.schema, false).0.to_text(),
        )
    }

    /// Reads a reply as a call's arguments are read. The error is a list of problems, worded for the model.
    pub(super) fn read<T: DeserializeOwned>(&self, reply: &str, rules: Rules) -> Result<T, String> {
        let (text, mut repairs) = (if rules.repairs { unfenced(reply) } else { reply.trim() }, Vec::new());
        if text.is_empty() || !self.is_wrapped && !is_json_like(text) {
            return Err("- expected one JSON object, and nothing else".to_owned());
        }
        if !self.is_wrapped {
            return arguments::accept(&self.schema, &mut text.into(), rules, &mut repairs, &|text| {
                T::deserialize(text)
            });
        }
        let parse = |text: arguments::Source<'_, '_, '_>| Wrapped::deserialize(text).map(|wrapped| wrapped.value);
        arguments::accept(&self.schema, &mut wrapped(text), rules, &mut repairs, &parse)
    }
}

impl fmt::Debug for ReplySchema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ReplySchema").field(self.schema()).finish()
    }
}

fn is_json_like(text: &str) -> bool {
    text.starts_with(['{', '[', '"'])
}

/// The JSON in the one code block of a reply, where it is not JSON itself.
fn unfenced(reply: &str) -> &str {
    let reply = reply.trim_start_matches('\u{feff}').trim();
    let block = reply.split_once("```").and_then(|(_, rest)| rest.rsplit_once("```")).map(|(block, _)| block);
    let block = block.map(|block| block.trim_start_matches(|c: char| c.is_ascii_alphabetic()).trim());
    // Within a string of JSON, a fence cannot begin a line.
    let is_json = |block: &&str| !block.contains("\n```") && (is_json_like(block) || is_scalar(block));
    block.filter(|block| !is_json_like(reply) && is_json(block)).unwrap_or(reply)
}

fn is_scalar(text: &str) -> bool {
    !is_json_like(text) && serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// The object for a type that is none. A model that nothing holds to the schema often sends the bare value.
fn wrapped(text: &str) -> String {
    let is_bare = |object: String| {
        let members = serde_json::from_str::<BTreeMap<String, IgnoredAny>>(&object);
        members.is_ok_and(|members| !members.keys().eq(["value"]))
    };
    match text {
        _ if text.starts_with('{') && !arguments::object(text).is_some_and(is_bare) => text.to_owned(),
        _ if is_json_like(text) || is_scalar(text) => format!(r#"{{"value":{text}}}"#),
        // The words around a value are no part of it, so the model is asked again.
        _ if text.contains(r#""value""#) || text.contains("```") => text.to_owned(),
        _ => json!({ "value": text }).to_string(),
    }
}
