//! The providers' formats, as codecs.

use std::fmt;
use std::str::FromStr;

use serde_json::Value;

use super::wire::{self, Codec, History, Room};
use super::{Conversation, Decoder, Error, Quirk, Request, ToolChoice};
use crate::alias::alias;
use crate::json::Json;
use crate::registry::Registry;

/// A provider's wire format: it writes requests and reads responses, and does no I/O.
///
/// It displays and parses as `openai-chat`, `openai-responses`, `anthropic` or `gemini`.
///
/// ```standalone_crate
/// # use tool_runtime::{Registry, tool};
/// use tool_runtime::llm::{Conversation, Format, Request};
/// # /// Tell the time.
/// # #[tool] async fn now() {}
///
/// let (registry, mut conversation) = (Registry::collect()?, Conversation::new());
/// conversation.push_user("What time is it?");
/// let request = Request::new(&conversation, &registry);
///
/// let body = Format::OpenAiChat.body("some-model", &request)?;
/// assert_eq!(body["tools"][0]["function"]["name"], "now");
///
/// // POST it to the base URL and `Format::path`, then:
/// let mut decoder = Format::OpenAiChat.decoder(&request);
/// decoder.push(br#"{"choices":[{"message":{"content":"Noon."},"finish_reason":"stop"}]}"#, |_| {})?;
/// assert_eq!(decoder.finish(|_| {})?.text(), "Noon.");
/// # Ok::<_, Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// OpenAI Chat Completions, and the many servers that are compatible with it.
    OpenAiChat,
    /// OpenAI Responses.
    OpenAiResponses,
    /// Anthropic Messages, version `2023-06-01`.
    Anthropic,
    /// Gemini `generateContent`.
    Gemini,
}

impl Format {
    const ALL: [Self; 4] = [Self::OpenAiChat, Self::OpenAiResponses, Self::Anthropic, Self::Gemini];

    pub(super) fn codec(self) -> &'static Codec {
        match self {
            Self::OpenAiChat => &wire::chat::CODEC,
            Self::OpenAiResponses => &wire::responses::CODEC,
            Self::Anthropic => &wire::anthropic::CODEC,
            Self::Gemini => &wire::gemini::CODEC,
        }
    }

    /// The `tools` of a request.
    ///
    /// What the provider's dialect of JSON Schema cannot say moves into a description, and is
    /// still enforced. A name that providers forbid, of a tool or of a parameter, becomes an alias,
    /// which sessions accept. A [freeform](crate::Tool::is_freeform) tool is a custom tool in OpenAI's formats,
    /// and a function of one string in the others.
    ///
    /// A `Value` has an order of its own, so the parameters are sorted unless serde_json has
    /// `preserve_order`. [`Format::body_bytes`] keeps theirs.
    ///
    /// # Errors
    ///
    /// If the format cannot offer the tools at all. These four can offer any tool, but Gemini at most 512.
    pub fn tools(self, registry: &Registry) -> Result<Value, Error> {
        value(&(self.codec().tools)(&Request::new(&Conversation::new(), registry))?)
    }

    /// Like [`Format::tools`], but asks the provider to hold the model to each schema.
    ///
    /// A tool that cannot be strict, such as one that takes a map, goes out without it. Gemini's switch
    /// is not in its tools, but in the body of a [strict](Request::strict) request. OpenAI's models then
    /// send `null` for what they leave out, which takes the session's [repairs](crate::SessionBuilder::repairs).
    ///
    /// # Errors
    ///
    /// As for [`Format::tools`].
    pub fn strict_tools(self, registry: &Registry) -> Result<Value, Error> {
        value(&(self.codec().tools)(&Request { strict: true, ..Request::new(&Conversation::new(), registry) })?)
    }

    /// What follows the base URL, such as `/chat/completions`.
    pub fn path(self, model: &str, request: &Request<'_>) -> String {
        (self.codec().path)(model, request)
    }

    /// The JSON to send, in the order of a `Value`. See [`Format::body_bytes`].
    ///
    /// # Errors
    ///
    /// If the conversation is empty, the request forces a call that it does not offer, or as for
    /// [`Format::tools`]. Also if the conversation ends with a prompt whose files the format cannot take. In an earlier
    /// one they are replaced by words, so any new message lets the conversation go on.
    pub fn body(self, model: &str, request: &Request<'_>) -> Result<Value, Error> {
        value(&self.ordered_body(model, request)?)
    }

    /// The JSON to send, with a declared tool's parameters in their order, and the arguments of past calls
    /// as the model wrote them. A model fills parameters in the order that it is shown, and a local
    /// server's cache needs its own words back.
    ///
    /// # Errors
    ///
    /// As for [`Format::body`].
    pub fn body_bytes(self, model: &str, request: &Request<'_>) -> Result<Vec<u8>, Error> {
        Ok(self.ordered_body(model, request)?.to_text().into_bytes())
    }

    pub(super) fn ordered_body(self, model: &str, request: &Request<'_>) -> Result<Json, Error> {
        let last = request.conversation.messages().last();
        let last = last.ok_or_else(|| Error::invalid_request("the conversation has no messages"))?;
        Room::new(self, request.quirks, request.max_images).check(last)?;
        let mut request = request.clone();
        if let ToolChoice::Tool(name) = &mut request.tool_choice {
            let unknown =
                || Error::invalid_request(format!("the forced tool `{}` is not on offer", name.escape_debug()));
            *name = alias(request.registry.get(&name).ok_or_else(unknown)?.name()).into_owned();
        }
        let mut tools = (self.codec().tools)(&request)?;
        if request.registry.iter().len() == 0 {
            if request.tool_choice == ToolChoice::Required {
                return Err(Error::invalid_request("a call is required, but no tools are on offer"));
            }
            // Providers refuse an empty list, and any setting about tools without one.
            (request.tool_choice, request.parallel_tool_calls, request.strict) = (ToolChoice::Auto, None, false);
            tools = Value::Null.into();
        }
        let native = request.reply.filter(|_| !request.has(Quirk::ReplySchemaInPrompt));
        let mut native = native.and_then(|reply| (self.codec().reply)(model, &request, &reply.schema));
        let system = request.reply.filter(|_| native.is_none()).map(|reply| {
            let own = request.system.map(|own| format!("{own}\n\n")).unwrap_or_default();
            own + &reply.instruction()
        });
        let request = Request { system: system.as_deref().or(request.system), ..request };
        let mut history = History::new(self, &request);
        let fields = std::mem::take(&mut history.fields);
        let mut body = (self.codec().body)(model, &request, history, tools);
        fields.into_iter().for_each(|(name, value)| body.set(name, value));
        body.members().into_iter().for_each(|fields| fields.retain(|(_, value)| !value.is_null()));
        let native = native.as_mut().and_then(Json::members).map(std::mem::take);
        native.into_iter().flatten().for_each(|(name, value)| body.patch(name, value));
        Ok(body)
    }

    /// A reader of the response to `request`, streamed or not.
    pub fn decoder(self, request: &Request<'_>) -> Decoder {
        Decoder::new(self, request)
    }
}

fn value(json: &Json) -> Result<Value, Error> {
    serde_json::to_value(json).map_err(|error| Error::invalid_request(error.to_string()))
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.codec().name)
    }
}

impl FromStr for Format {
    type Err = ParseFormatError;

    fn from_str(name: &str) -> Result<Self, ParseFormatError> {
        let found = Self::ALL.into_iter().find(|format| format.codec().name.eq_ignore_ascii_case(name.trim()));
        found.ok_or_else(|| ParseFormatError(name.to_owned()))
    }
}

/// A name that no [`Format`] has.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no format {:?}; the formats are {}", .0, Format::ALL.map(|format| format.codec().name).join(", "))]
pub struct ParseFormatError(String);
