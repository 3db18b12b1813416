//! One message from a model.

use std::ops::AddAssign;

use serde::Serialize;
use serde_json::{Map, Value};

use super::Format;
use crate::call::{Call, Withheld};

/// A provider's own JSON for a part, less what the part holds itself. It goes back unchanged, and
/// to no other format.
pub(super) type Wire = Map<String, Value>;

/// One part of a message, in the place where it came.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Part {
    Text(String, Wire),
    /// Stands for the next of the message's calls.
    Call(Wire),
    /// Reasoning, a call that the provider ran itself, or something unknown.
    Opaque(Wire),
}

pub(super) fn text_of<'a>(parts: impl IntoIterator<Item = &'a Part>) -> String {
    parts
        .into_iter()
        .filter_map(|part| if let Part::Text(text, _) = part { Some(text.as_str()) } else { None })
        .collect()
}

/// The field with which Gemini goes on with a message.
pub(super) const CONTINUATION: &str = "continuationToken";

/// Where a model's message came from.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Origin {
    /// The format that the wire JSON of the message and its parts is in.
    pub(super) format: Option<Format>,
    /// The name that the user gave the server.
    pub(super) provider: Option<String>,
    /// Fields that the next request must have.
    pub(super) wire: Wire,
}

impl Origin {
    /// Whether the provider asks that a message which ended so is neither shown nor sent back.
    pub(super) fn voids(&self, reason: StopReason) -> bool {
        self.format == Some(Format::Anthropic) && reason == StopReason::Refusal
    }
}

/// One message from a model.
#[derive(Clone, Debug, PartialEq)]
pub struct Response {
    pub(super) origin: Origin,
    /// The provider's names for the response and for the model, which may be empty.
    pub(super) id: String,
    pub(super) model: String,
    pub(super) parts: Vec<Part>,
    pub(super) calls: Vec<Call>,
    pub(super) stop_reason: StopReason,
    pub(super) usage: Usage,
}

impl Response {
    /// A message that ended by itself, with `text` followed by `calls`.
    pub fn new(text: impl Into<String>, calls: impl IntoIterator<Item = Call>) -> Self {
        let calls = Vec::from_iter(calls);
        let text = Some(text.into()).filter(|text| !text.is_empty()).map(|text| Part::Text(text, Wire::new()));
        let parts = text.into_iter().chain(calls.iter().map(|_| Part::Call(Wire::new()))).collect();
        let (origin, id, model, usage) = Default::default();
        Self { origin, id, model, parts, calls, stop_reason: StopReason::End, usage }
    }

    /// Sets why the message ended. After [`StopReason::Length`] a session refuses the call that
    /// the message ends with, and after [`StopReason::Refusal`] all of its calls.
    #[must_use]
    pub fn with_stop_reason(mut self, reason: StopReason) -> Self {
        self.stop_reason = reason;
        match (reason, self.parts.last(), self.calls.last_mut()) {
            (StopReason::Length, Some(Part::Call(_)), Some(last)) => last.withheld = Some(Withheld::CutOff),
            (StopReason::Refusal, ..) => {
                self.calls.iter_mut().for_each(|call| call.withheld = Some(Withheld::Stopped));
            }
            _ => {}
        }
        self
    }

    /// Sets the tokens that the request took.
    #[must_use]
    pub fn with_usage(self, usage: Usage) -> Self {
        Self { usage, ..self }
    }

    /// The text, without reasoning, and with any commentary that came before the answer.
    pub fn text(&self) -> String {
        text_of(&self.parts)
    }

    /// The calls that await a result, without those that the provider ran itself.
    ///
    /// Submit them as they are: a call that was cut off is marked, and a session refuses it.
    pub fn calls(&self) -> &[Call] {
        &self.calls
    }

    /// Why the message ended. Whether there are calls to run is for [`Response::calls`] to say.
    pub fn stop_reason(&self) -> StopReason {
        self.stop_reason
    }

    /// The tokens that the request took.
    pub fn usage(&self) -> Usage {
        self.usage
    }
}

/// Why a message ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StopReason {
    /// The model ended it, with or without calls.
    End,
    /// It reached the token limit or the end of the context window.
    Length,
    /// The model refused, or the provider stopped it.
    Refusal,
    /// The provider paused its own work, and goes on when it gets the conversation back.
    Paused,
}

/// A count of tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Usage {
    /// Tokens read, cached or not.
    pub input_tokens: u64,
    /// Those of the tokens read that came from the provider's cache.
    pub cached_input_tokens: u64,
    /// Those of the tokens read that were written to the cache, which costs extra.
    pub cache_write_tokens: u64,
    /// Tokens written, reasoning included.
    pub output_tokens: u64,
    /// Those of the tokens written that were reasoning.
    pub reasoning_tokens: u64,
}

impl Usage {
    /// A count without cached tokens.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens, ..Self::default() }
    }

    pub(super) fn total(steps: &[Self]) -> Self {
        let mut total = Self::default();
        steps.iter().for_each(|&step| total += step);
        total
    }

    pub(super) fn record(self, span: &tracing::Span) {
        let counts = [
            ("gen_ai.usage.input_tokens", self.input_tokens),
            ("gen_ai.usage.cache_read.input_tokens", self.cached_input_tokens),
            ("gen_ai.usage.cache_creation.input_tokens", self.cache_write_tokens),
            ("gen_ai.usage.output_tokens", self.output_tokens),
            ("gen_ai.usage.reasoning.output_tokens", self.reasoning_tokens),
        ];
        // OpenTelemetry's integers are signed, and its bridge would make text of any other.
        counts.into_iter().for_each(|(field, count)| _ = span.record(field, i64::try_from(count).unwrap_or(i64::MAX)));
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.cached_input_tokens = self.cached_input_tokens.saturating_add(other.cached_input_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(other.cache_write_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.reasoning_tokens = self.reasoning_tokens.saturating_add(other.reasoning_tokens);
    }
}
