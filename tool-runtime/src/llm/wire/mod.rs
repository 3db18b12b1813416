//! One module for each format, and what they share.

pub(super) mod anthropic;
pub(super) mod chat;
pub(super) mod gemini;
pub(super) mod responses;

use std::borrow::Cow;

use serde_json::Value;

use super::draft::Draft;
use super::response::{Part, Wire};
use super::{Error, Format, Message, Request};
use crate::call::{Image, Status};
use crate::registry::Registry;
use crate::tool::{alias, is_portable};

/// All that differs between formats.
pub(super) struct Codec {
    pub(super) name: &'static str,
    /// Takes the model, and whether to stream.
    pub(super) path: fn(&str, bool) -> String,
    /// Takes whether to be strict.
    pub(super) tools: fn(&Registry, bool) -> Value,
    /// Takes the model. It leaves out `tools`, and its `null` fields are dropped.
    pub(super) body: fn(&str, &Request<'_>) -> Value,
    pub(super) reader: fn() -> Box<dyn Reader>,
    /// Where an event may have arguments that are not in a string. `*` enters an array if there is
    /// one, and `|` separates alternative keys.
    pub(super) arguments: Option<&'static [&'static str]>,
    /// A stop reason alone does not make a stream complete.
    pub(super) needs_last_event: bool,
}

/// Follows the events of one response. A body that is not streamed is one event.
pub(super) trait Reader: Send + Sync {
    /// `event` is an object, and no error.
    fn read(&mut self, event: Value, draft: &mut Draft) -> Result<(), Error>;

    /// Whether a `[DONE]` at this point ends the message.
    fn done(&self) -> bool {
        false
    }
}

/// A part of a past message, as one format is to see it.
enum Replayed<'a> {
    Text(&'a str, Wire),
    Call(Exchange<'a>, Wire),
    Opaque(Wire),
}

/// A past call with its result.
struct Exchange<'a> {
    id: String,
    name: Cow<'a, str>,
    arguments: &'a str,
    status: Status,
    result: String,
    images: Vec<&'a Image>,
}

impl Exchange<'_> {
    fn arguments_object(&self) -> Value {
        serde_json::from_str::<Wire>(self.arguments).unwrap_or_default().into()
    }

    /// The result, for a format that has no flag for errors. Other statuses explain themselves.
    fn marked_result(&self) -> String {
        format!("{}{}", if self.status == Status::Failed { "Error: " } else { "" }, self.result)
    }
}

/// The parts of `message` that `format` can take.
fn replay(message: &Message, format: Format) -> Vec<Replayed<'_>> {
    let native = message.format == Some(format);
    let own = |wire: &Wire| if native { wire.clone() } else { Wire::new() };
    let mut calls = message.calls.iter().zip(&message.outcomes);
    let parts = message.parts.iter().filter_map(|part| match part {
        Part::Text(text, wire) => (native || !text.is_empty()).then(|| Replayed::Text(text, own(wire))),
        Part::Opaque(wire) => native.then(|| Replayed::Opaque(wire.clone())),
        Part::Call(wire) => {
            let (call, outcome) = calls.next()?;
            let (images, others): (Vec<_>, _) = outcome.images().iter().partition(|image| can_show(format, image));
            let mut result = outcome.text().to_owned();
            result.extend(
                others
                    .iter()
                    .map(|image| format!("\n[an image was left out: the model cannot take {}]", image.media_type())),
            );
            let id = if native { call.id().to_owned() } else { portable_id(&call.id) };
            let name = if is_portable(&call.name) { Cow::from(call.name()) } else { alias(outcome.name()) };
            Some(Replayed::Call(
                Exchange { id, name, arguments: &call.arguments, status: outcome.status, result, images },
                own(wire),
            ))
        }
    });
    parts.collect()
}

/// An image of another type would make the provider refuse this request and all that follow.
fn can_show(format: Format, image: &Image) -> bool {
    let known = ["image/png", "image/jpeg", "image/webp", "image/gif"].contains(&image.media_type());
    known && !image.data().is_empty() && (format, image.media_type()) != (Format::Gemini, "image/gif")
}

/// Anthropic limits the characters of an id, and OpenAI its length.
fn portable_id(id: &str) -> String {
    if id.len() <= 40 && is_portable(&format!("_{id}")) {
        return id.to_owned();
    }
    let alias = alias(&format!(".{id}")).into_owned();
    format!("call{}", &alias[alias.len().saturating_sub(36)..])
}

fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.media_type(), image.base64())
}

/// `wire` with the members of `fields`, which is an object.
fn merged(mut wire: Wire, fields: Value) -> Value {
    wire.extend(object(fields));
    wire.into()
}

fn object(value: Value) -> Wire {
    if let Value::Object(members) = value { members } else { Wire::new() }
}

/// The items of an array, and nothing for anything else.
fn items(value: Option<Value>) -> Vec<Value> {
    if let Some(Value::Array(items)) = value { items } else { Vec::new() }
}

fn take(value: &mut Value, pointer: &str) -> Option<Value> {
    value.pointer_mut(pointer).map(Value::take)
}

/// Takes a string out of `wire`. What is absent or `null` is empty.
fn take_string(wire: &mut Wire, key: &str) -> String {
    match wire.remove(key) {
        Some(Value::String(text)) => text,
        None | Some(Value::Null) => String::new(),
        Some(other) => other.to_string(),
    }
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
