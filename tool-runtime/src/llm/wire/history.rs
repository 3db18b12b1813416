//! A conversation as one provider is to see it, in terms that all formats share.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::media::{Attached, Room, Shown};
use crate::alias::{alias, is_portable};
use crate::call::{Call, INPUT, Outcome, Status};
use crate::json::Json;
use crate::llm::response::{Part, Wire};
use crate::llm::{Format, Message, Quirk, Request, Role, StopReason, ids};

pub(in crate::llm) struct History<'a> {
    pub(super) messages: Vec<Past<'a>>,
    /// Fields of the request that its provider asked for with its latest message.
    pub(in crate::llm) fields: Wire,
}

/// A past message.
pub(super) struct Past<'a> {
    pub(super) role: Role,
    /// It comes from this provider, so its parts have their wire JSON.
    pub(super) is_native: bool,
    pub(super) parts: Vec<Replayed<'a>>,
    /// These follow the parts of a user's message.
    pub(super) attached: Vec<Attached<'a>>,
}

pub(super) enum Replayed<'a> {
    Text(&'a str, Wire),
    Call(Exchange<'a>, Wire),
    Opaque(Wire),
}

/// A past call with its result.
pub(super) struct Exchange<'a> {
    pub(super) id: String,
    pub(super) name: Cow<'a, str>,
    /// An object.
    pub(super) arguments: &'a str,
    pub(super) status: Status,
    pub(super) result: String,
    pub(super) images: Vec<Shown<'a>>,
}

impl Exchange<'_> {
    pub(super) fn raw_arguments(&self) -> Json {
        RawValue::from_string(self.arguments.to_owned()).map_or_else(|_| json!({}).into(), Json::Raw)
    }

    /// The text of a freeform call. Arguments that are not just that stand as they are.
    pub(super) fn text(&self) -> String {
        let members = serde_json::from_str::<BTreeMap<String, String>>(self.arguments).ok();
        members
            .filter(|all| all.len() == 1)
            .and_then(|mut all| all.remove(INPUT))
            .unwrap_or_else(|| self.arguments.into())
    }

    /// The result, for a format that has no flag for errors. Other statuses explain themselves.
    pub(super) fn marked_result(&self) -> String {
        format!("{}{}", if self.status == Status::Failed { "Error: " } else { "" }, self.result)
    }
}

impl<'a> Past<'a> {
    /// The `content` of a user's message in OpenAI's formats: its text alone, or else a `part` for that and for each file.
    pub(super) fn content(self, part: impl Fn(Attached<'a>) -> Value) -> Value {
        match self.text() {
            text if self.attached.is_empty() => text.into(),
            text => {
                (!text.is_empty()).then_some(Attached::Text(text)).into_iter().chain(self.attached).map(part).collect()
            }
        }
    }

    fn of_user(text: &'a str) -> Self {
        Self {
            role: Role::User,
            is_native: false,
            parts: vec![Replayed::Text(text, Wire::new())],
            attached: Vec::new(),
        }
    }

    pub(super) fn text(&self) -> String {
        self.parts
            .iter()
            .filter_map(|part| if let Replayed::Text(text, _) = part { Some(*text) } else { None })
            .collect()
    }
}

struct Replay<'r, 'a> {
    format: Format,
    request: &'r Request<'a>,
    room: Room,
}

impl<'a> History<'a> {
    pub(in crate::llm) fn new(format: Format, request: &Request<'a>) -> Self {
        let mut replay = Replay { format, request, room: Room::new(format, request.quirks, request.max_images) };
        let mut kept = Vec::from_iter(request.conversation.messages().iter().filter(|message| !message.is_void()));
        let latest = kept.iter().rfind(|message| message.role == Role::Assistant).filter(|last| replay.is_native(last));
        let awaits_more = |last: &&&Message| match last.is_continued() {
            true => kept.last().is_some_and(|end| end.role == Role::Assistant),
            false => last.stop_reason == StopReason::Paused || !last.calls.is_empty(),
        };
        let fields = latest.filter(awaits_more).map(|last| last.origin.wire.clone()).unwrap_or_default();
        // A message that is to be continued is asked for by the same request again.
        while kept.pop_if(|last| !fields.is_empty() && last.is_continued()).is_some() {}

        let mut messages = Vec::<Past<'a>>::new();
        for message in kept.into_iter().rev() {
            let mut past = replay.message(message);
            if let Some(rest) = messages.pop_if(|next| message.is_continued() && next.is_native && past.is_native) {
                past.parts.extend(rest.parts);
            }
            messages.push(past);
        }
        if format.codec().starts_with_user && messages.last().is_none_or(|first| first.role != Role::User) {
            messages.push(Past::of_user("[earlier messages were left out]"));
        }
        messages.reverse();
        Self { messages, fields }
    }
}

impl<'a> Replay<'_, 'a> {
    fn is_native(&self, message: &Message) -> bool {
        message.origin.format == Some(self.format)
            && message.origin.provider.as_deref().is_none_or(|own| Some(own) == self.request.provider)
            && !self.request.has(Quirk::NoReasoning)
            && (self.format.codec().can_replay)(message, self.request)
    }

    /// Goes from the last part to the first, for the sake of the images.
    fn message(&mut self, message: &'a Message) -> Past<'a> {
        if message.is_blank() {
            return Past::of_user("[an empty message]");
        }
        let is_native = self.is_native(message);
        let own = |wire: &Wire| if is_native { wire.clone() } else { Wire::new() };
        let mut calls = message.calls.iter().zip(&message.outcomes);
        let mut parts = Vec::from_iter(message.parts.iter().rev().filter_map(|part| match part {
            Part::Text(text, wire) => (is_native || !text.is_empty()).then(|| Replayed::Text(text, own(wire))),
            Part::Opaque(wire) => is_native.then(|| Replayed::Opaque(wire.clone())),
            Part::Call(wire) => {
                let (call, outcome) = calls.next_back()?;
                let id = message.model_ids.get(&call.id).filter(|_| is_native).unwrap_or(&call.id);
                Some(Replayed::Call(self.exchange(id, call, outcome, is_native), own(wire)))
            }
        }));
        parts.reverse();
        let mut attached = Vec::from_iter(message.attachments.iter().rev().map(|file| {
            let left_out = |reason| Attached::Text(format!("[an attached {} was left out: {reason}]", file.kind()));
            self.room.attach(file).unwrap_or_else(left_out)
        }));
        attached.reverse();
        Past { role: message.role, is_native, parts, attached }
    }

    fn exchange(&mut self, id: &str, call: &'a Call, outcome: &'a Outcome, is_native: bool) -> Exchange<'a> {
        let (mut result, mut images) = (outcome.text().to_owned(), Vec::new());
        let admitted = Vec::from_iter(outcome.images().iter().rev().map(|image| self.room.admit(image)));
        for image in admitted.into_iter().rev() {
            match image {
                Ok(shown) => images.push(shown),
                Err(reason) => result += &format!("\n[an image was left out: {reason}]"),
            }
        }
        let id = match id {
            id if self.request.has(Quirk::ShortIds) => ids::short(id),
            id if is_native => id.to_owned(),
            id => ids::portable(id),
        };
        let name = if is_portable(&call.name) { Cow::from(call.name()) } else { alias(outcome.name()) };
        Exchange { id, name, arguments: &call.arguments, status: outcome.status, result, images }
    }
}
