//! One module for each format, and what they share.

pub(super) mod anthropic;
pub(super) mod chat;
pub(super) mod gemini;
mod history;
mod media;
pub(super) mod responses;

use serde_json::{Value, json};

pub(super) use history::History;
pub(super) use media::Room;

use super::reading::{Reader, Route};
use super::response::Wire;
use super::{Error, Message, Quirk, Request, Usage, dialect};
use crate::alias::alias;
use crate::arguments::Schema;
use crate::call::INPUT;
use crate::json::Json;
use crate::tool::Tool;

/// All that differs between formats.
pub(super) struct Codec {
    pub(super) name: &'static str,
    /// Takes the model.
    pub(super) path: fn(&str, &Request<'_>) -> String,
    pub(super) tools: fn(&Request<'_>) -> Result<Json, Error>,
    /// The fields that hold a reply to its schema, if the format has such for this model and request.
    pub(super) reply: fn(&str, &Request<'_>, &Schema) -> Option<Json>,
    /// Takes the model and the `tools`. Its `null` fields are dropped.
    pub(super) body: fn(&str, &Request<'_>, History<'_>, Json) -> Json,
    pub(super) media: &'static media::Limits,
    /// The history must begin with a user's message.
    pub(super) starts_with_user: bool,
    /// Whether the provider could still make sense of its own parts in a message.
    pub(super) can_replay: fn(&Message, &Request<'_>) -> bool,
    pub(super) reader: fn() -> Box<dyn Reader>,
    /// Where an event may have arguments.
    pub(super) route: Route,
    /// A stop reason alone does not make a stream complete.
    pub(super) needs_last_event: bool,
}

/// Whether the tool of this name is a custom tool in either of OpenAI's formats.
fn is_custom(request: &Request<'_>, name: &str) -> bool {
    !request.has(Quirk::NoCustomTools) && request.registry.get(name).is_some_and(Tool::is_freeform)
}

/// The fields of a custom tool. It has no parameters, so what is said about its text joins its description.
fn custom(tool: &Tool) -> Value {
    let about_text = tool.schema()["properties"][INPUT]["description"].as_str();
    let description = Vec::from_iter([tool.description()].into_iter().chain(about_text)).join("\n\n");
    json!({ "name": alias(tool.name()), "description": description, "format": { "type": "text" } })
}

/// The name, the schema and the strictness of a reply, in either of OpenAI's formats.
fn openai_reply(schema: &Schema) -> Json {
    let (schema, strict) = dialect::openai(schema, true);
    Json::from(json!({ "name": "reply", "strict": strict })).with("schema", schema)
}

/// An object with one member.
fn holding(key: &'static str, value: Json) -> Json {
    Json::from(Wire::new()).with(key, value)
}

/// `wire` with the members of `fields`, which is an object.
fn merged(mut wire: Wire, fields: Value) -> Json {
    wire.extend(object(fields));
    wire.into()
}

fn object(value: Value) -> Wire {
    if let Value::Object(members) = value { members } else { Wire::new() }
}

/// The items of an array. An object stands for an array of itself.
fn items(value: Option<Value>) -> Vec<Value> {
    match value {
        Some(Value::Array(items)) => items,
        Some(object @ Value::Object(_)) => vec![object],
        _ => Vec::new(),
    }
}

fn take(value: &mut Value, pointer: &str) -> Option<Value> {
    value.pointer_mut(pointer).map(Value::take)
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

/// Adds a streamed fragment to the member `key`: strings and arrays grow, and all else is replaced.
fn append(wire: &mut Wire, key: &str, fragment: Value) {
    match (wire.get_mut(key), fragment) {
        (_, Value::Null) => {}
        (Some(Value::String(text)), Value::String(more)) => *text += &more,
        (Some(Value::Array(items)), Value::Array(more)) => items.extend(more),
        (_, fragment) => drop(wire.insert(key.to_owned(), fragment)),
    }
}

/// The usage in either of OpenAI's formats, whose counts start with the words `input` and `output`.
fn openai_usage(usage: &Value, input: &str, output: &str) -> Usage {
    let [read, written] = [input, output].map(|word| &usage[format!("{word}_tokens_details")]);
    let [input_tokens, output_tokens] = [input, output].map(|word| count(&usage[format!("{word}_tokens")]));
    let cached = [&read["cached_tokens"], &usage["num_cached_tokens"], &usage["prompt_cache_hit_tokens"]];
    // Some servers leave reasoning out of the output, and only the total shows it.
    let apart = match usage[format!("{input}_tokens")].is_u64() {
        true => count(&usage["total_tokens"]).saturating_sub(input_tokens.saturating_add(output_tokens)),
        false => 0,
    };
    let reasoning = [&written["reasoning_tokens"], &usage["reasoning_tokens"]].into_iter().find_map(Value::as_u64);
    let reasoning_tokens = reasoning.unwrap_or(apart);
    Usage {
        input_tokens,
        cached_input_tokens: cached.into_iter().map(count).max().unwrap_or_default(),
        cache_write_tokens: count(&read["cache_write_tokens"]),
        output_tokens: output_tokens + apart.min(reasoning_tokens),
        reasoning_tokens,
    }
}
