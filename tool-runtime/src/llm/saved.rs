//! The stored form of a conversation.
//!
//! Every later release must read what these types write. So they are apart from the types in
//! memory, and any change to them is a new version with a migration from this one.

use std::collections::BTreeMap;

use data_encoding::BASE64;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::message::{lost, replayable};
use super::response::{Origin, Part, Wire};
use super::{Attachment, Conversation, Format, Message, Role, StopReason};
use crate::arguments::is_deeper;
use crate::call::{Call, Checkpoint, Image, SavedOutcome, Status};
use crate::terminal::plain;

/// Version 2 adds a message's `provider`, `wire`, `attachments`, `model_ids` and `checkpoint`, an outcome's `mark`, and the
/// statuses `pending` and `stale`. A conversation with none of those is written as version 1.
const VERSION: u64 = 2;

/// How deep a part's wire JSON may nest. A provider's is parsed in pieces, so it can pass serde_json's 128.
const DEEPEST_WIRE: usize = 140;

#[derive(Serialize, Deserialize)]
#[serde(expecting = "a saved conversation")]
struct Saved<M> {
    version: u64,
    #[serde(default)]
    messages: M,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SavedMessage {
    #[serde(with = "SavedRole")]
    role: Role,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    format: Option<Named>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    provider: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    wire: Option<String>,
    #[serde(with = "SavedStopReason", default = "ended", skip_serializing_if = "has_ended")]
    stop_reason: StopReason,
    parts: Vec<SavedPart>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    attachments: Vec<SavedAttachment>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    model_ids: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    checkpoint: Option<Checkpoint>,
}

/// `wire` and `arguments` are JSON in a string, so that no depth or number can trouble a reader.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
enum SavedPart {
    Text {
        text: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        wire: Option<String>,
    },
    Call {
        id: String,
        name: String,
        arguments: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        wire: Option<String>,
        outcome: Option<SavedOutcome>,
    },
    Opaque {
        wire: Option<String>,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
enum SavedAttachment {
    Image { media_type: String, base64: String },
    Document { media_type: String, base64: String },
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Role", rename_all = "snake_case")]
enum SavedRole {
    User,
    Assistant,
}

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Named(#[serde(with = "SavedFormat")] Format);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Format", rename_all = "kebab-case")]
enum SavedFormat {
    #[serde(rename = "openai-chat")]
    OpenAiChat,
    #[serde(rename = "openai-responses")]
    OpenAiResponses,
    Anthropic,
    Gemini,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "StopReason", rename_all = "snake_case")]
enum SavedStopReason {
    End,
    Length,
    Refusal,
    Paused,
}

fn ended() -> StopReason {
    StopReason::End
}

fn has_ended(reason: &StopReason) -> bool {
    *reason == StopReason::End
}

impl Serialize for Conversation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let messages = Vec::from_iter(self.messages().iter().map(save));
        Saved { version: if self.messages().iter().any(needs_2) { 2 } else { 1 }, messages }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Conversation {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let damaged =
            |reason: String| D::Error::custom(format!("the saved conversation is damaged: {}", plain(&reason, 500)));
        let saved = Saved::<Value>::deserialize(deserializer).map_err(|error| damaged(error.to_string()))?;
        match (saved.version, saved.messages) {
            (newer, _) if newer > VERSION => Err(D::Error::custom(format!(
                "the conversation was saved in format version {newer}, and this release of tool-runtime reads up to \
                 version {VERSION}; upgrade it"
            ))),
            (1..=VERSION, Value::Array(messages)) => (1..)
                .zip(messages)
                .map(|(number, message)| load(message).map_err(|error| damaged(format!("message {number}: {error}"))))
                .collect(),
            (1..=VERSION, _) => Err(damaged("it has no list of `messages`".to_owned())),
            (other, _) => Err(damaged(format!("there is no version {other}"))),
        }
    }
}

fn needs_2(Message { origin, attachments, outcomes, checkpoint, model_ids, .. }: &Message) -> bool {
    outcomes.iter().any(|outcome| outcome.mark.is_some() || matches!(outcome.status, Status::Pending | Status::Stale))
        || checkpoint.is_some()
        || origin.provider.is_some()
        || !origin.wire.is_empty()
        || !model_ids.is_empty()
        || !attachments.is_empty()
}

fn save(message: &Message) -> SavedMessage {
    let text = |wire: &Wire| (!wire.is_empty()).then(|| Value::from(wire.clone()).to_string());
    let mut calls = message.calls.iter().zip(&message.outcomes);
    let part = |part: &Part| match part {
        Part::Text(content, wire) => SavedPart::Text { text: content.clone(), wire: text(wire) },
        Part::Opaque(wire) => SavedPart::Opaque { wire: text(wire) },
        Part::Call(wire) => {
            let (call, outcome) = calls.next().expect("each such part has its call");
            let [id, name, arguments] = [call.id(), call.name(), call.arguments()].map(str::to_owned);
            SavedPart::Call { id, name, arguments, wire: text(wire), outcome: Some(outcome.into()) }
        }
    };
    let attachment = |Attachment { file, is_image }: &Attachment| {
        let (media_type, base64) = (file.media_type().to_owned(), file.base64());
        if *is_image {
            SavedAttachment::Image { media_type, base64 }
        } else {
            SavedAttachment::Document { media_type, base64 }
        }
    };
    SavedMessage {
        role: message.role,
        stop_reason: message.stop_reason,
        format: message.origin.format.map(Named),
        provider: message.origin.provider.clone(),
        wire: text(&message.origin.wire),
        parts: message.parts.iter().map(part).collect(),
        attachments: message.attachments.iter().map(attachment).collect(),
        model_ids: message.model_ids.iter().map(|(id, own)| (id.to_string(), own.to_string())).collect(),
        checkpoint: message.checkpoint.as_deref().cloned(),
    }
}

fn load(message: Value) -> Result<Message, Box<dyn std::error::Error>> {
    let SavedMessage { role, format, provider, wire, stop_reason, parts, attachments, model_ids, checkpoint } =
        serde_json::from_value(message)?;
    let origin = Origin { format: format.map(|named| named.0), provider, wire: parse(wire)? };
    let mut message = Message::new(role, origin, Vec::new(), stop_reason);
    for part in parts {
        message.parts.push(match part {
            SavedPart::Text { text, wire } => Part::Text(text, parse(wire)?),
            _ if role == Role::User => return Err("a user's message holds something other than text".into()),
            SavedPart::Opaque { wire } => Part::Opaque(parse(wire)?),
            SavedPart::Call { id, name, arguments, wire, outcome } => {
                let call = replayable(Call::new(id, name, arguments));
                message.outcomes.push(outcome.map_or_else(|| Ok(lost(&call)), SavedOutcome::load)?);
                message.calls.push(call);
                Part::Call(parse(wire)?)
            }
        });
    }
    for attachment in attachments {
        let (is_image, media_type, base64) = match attachment {
            _ if role != Role::User => return Err("a model's message has an attachment".into()),
            SavedAttachment::Image { media_type, base64 } => (true, media_type, base64),
            SavedAttachment::Document { media_type, base64 } => (false, media_type, base64),
        };
        let file = Image::new(media_type, BASE64.decode(base64.as_bytes())?);
        message.attachments.push(Attachment { file, is_image });
    }
    if checkpoint.as_ref().is_some_and(|checkpoint| checkpoint.calls().len() != message.calls.len()) {
        return Err("its checkpoint has other calls".into());
    }
    let model_ids = model_ids.into_iter().map(|(id, own)| (id.into(), own.into())).collect();
    Ok(Message { checkpoint: checkpoint.map(Box::new), model_ids, ..message })
}

fn parse(wire: Option<String>) -> Result<Wire, Box<dyn std::error::Error>> {
    let Some(wire) = wire else { return Ok(Wire::new()) };
    if is_deeper(&wire, DEEPEST_WIRE) {
        return Err(format!("a part is nested over {DEEPEST_WIRE} levels deep").into());
    }
    let mut text = serde_json::Deserializer::from_str(&wire);
    text.disable_recursion_limit();
    let members = Wire::deserialize(&mut text)?;
    Ok(text.end().map(|()| members)?)
}
