//! One message from a model.

use std::ops::AddAssign;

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

pub(super) fn text_of(parts: &[Part]) -> String {
    parts.iter().filter_map(|part| if let Part::Text(text, _) = part { Some(text.as_str()) } else { None }).collect()
}

/// One message from a model.
#[derive(Clone, Debug, PartialEq)]
pub struct Response {
    pub(super) format: Option<Format>,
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
        Self { format: None, parts, calls, stop_reason: StopReason::End, usage: Usage::default() }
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

    /// The text, without reasoning.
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Tokens read, cached or not.
    pub input_tokens: u64,
    /// Those of the tokens read that came from the provider's cache.
    pub cached_input_tokens: u64,
    /// Tokens written, reasoning included.
    pub output_tokens: u64,
}

impl Usage {
    /// A count without cached tokens.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, cached_input_tokens: 0, output_tokens }
    }

    pub(super) fn record(self, span: &tracing::Span) {
        span.record("gen_ai.usage.input_tokens", self.input_tokens)
            .record("gen_ai.usage.output_tokens", self.output_tokens);
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.cached_input_tokens = self.cached_input_tokens.saturating_add(other.cached_input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
    }
}
