//! The providers' formats, as codecs.

use std::fmt;
use std::str::FromStr;

use serde_json::Value;

use super::wire::{self, Codec};
use super::{Decoder, Error, Request, ToolChoice};
use crate::registry::Registry;
use crate::tool::alias;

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
    /// still enforced. A name that providers forbid becomes an alias, which sessions accept.
    ///
    /// # Errors
    ///
    /// If the format cannot offer a tool at all. These four can offer any.
    pub fn tools(self, registry: &Registry) -> Result<Value, Error> {
        Ok((self.codec().tools)(registry, false))
    }

    /// Like [`Format::tools`], but asks the provider to hold the model to each schema.
    ///
    /// A tool that cannot be strict, such as one that takes a map, goes out without it, and Gemini
    /// has no such switch. OpenAI's models then send `null` for what they leave out, which takes
    /// the session's [repairs](crate::SessionBuilder::repairs).
    ///
    /// # Errors
    ///
    /// As for [`Format::tools`].
    pub fn strict_tools(self, registry: &Registry) -> Result<Value, Error> {
        Ok((self.codec().tools)(registry, true))
    }

    /// What follows the base URL, such as `/chat/completions`.
    pub fn path(self, model: &str, request: &Request<'_>) -> String {
        (self.codec().path)(model, request.stream)
    }

    /// The JSON to send.
    ///
    /// # Errors
    ///
    /// If the conversation is empty, or the request forces a tool that it does not offer.
    pub fn body(self, model: &str, request: &Request<'_>) -> Result<Value, Error> {
        if request.conversation.messages().is_empty() {
            return Err(Error::invalid_request("the conversation has no messages"));
        }
        let mut request = request.clone();
        if let ToolChoice::Tool(name) = &mut request.tool_choice {
            let unknown =
                || Error::invalid_request(format!("the forced tool `{}` is not on offer", name.escape_debug()));
            *name = alias(request.registry.get(&name).ok_or_else(unknown)?.name()).into_owned();
        }
        let mut body = (self.codec().body)(model, &request);
        body["tools"] = (self.codec().tools)(request.registry, request.strict);
        if let Value::Object(fields) = &mut body {
            fields.retain(|_, value| !value.is_null());
        }
        Ok(body)
    }

    /// A reader of the response to `request`, streamed or not.
    pub fn decoder(self, request: &Request<'_>) -> Decoder {
        Decoder::new(self, request)
    }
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
