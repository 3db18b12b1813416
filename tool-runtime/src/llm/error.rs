//! Why a request to a model, or an agent's run, gave no reply.

use std::time::Duration;

use serde_json::Value;

use super::remedies::{self, Remedy};
use crate::call::ResolveError;
use crate::store;
use crate::terminal::plain;
use crate::wording::clip;

/// Why a request to a model, or an agent's run, gave no reply.
///
/// A server's words are displayed on one line, with control characters escaped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The provider reported an error, as an HTTP status or inside a response.
    ///
    /// Where a setting is known to cure it, that is displayed after the provider's words.
    #[error("the provider reported an error{}: {}{}", label(*status, code.as_deref()), plain(message, 2000), self.hint())]
    #[non_exhaustive]
    Provider {
        /// The HTTP status, if that was an error too.
        status: Option<u16>,
        /// The provider's name for the error, such as `overloaded_error`.
        code: Option<String>,
        /// The provider's own message.
        message: String,
        /// Whether the same request may succeed later.
        retryable: bool,
        /// How long the provider asked to wait.
        retry_after: Option<Duration>,
    },
    /// The server could not be reached, or the connection broke.
    #[error("the connection to the model failed")]
    Connection(#[source] Box<dyn std::error::Error + Send + Sync>),
    /// The server sent nothing for too long.
    #[error("the server sent nothing for {limit:?}")]
    #[non_exhaustive]
    Idle {
        /// The limit on silence.
        limit: Duration,
    },
    /// The response ended before its message did. None of its calls has changed anything.
    #[error("the stream ended early")]
    EndedEarly,
    /// The response is not in the expected format.
    #[error("the response cannot be read: {}", plain(reason, 500))]
    #[non_exhaustive]
    InvalidResponse {
        /// What is wrong, with an excerpt.
        reason: String,
    },
    /// The response is too long.
    #[error("the response is over the limit of {limit} bytes")]
    #[non_exhaustive]
    TooLarge {
        /// The limit, in bytes.
        limit: usize,
    },
    /// The request could not be made, so nothing was sent.
    #[error("the request cannot be made: {}", plain(reason, 1000))]
    #[non_exhaustive]
    InvalidRequest {
        /// What is wrong.
        reason: String,
    },
    /// The agent was cancelled. Its conversation has an outcome for each call.
    #[error("the agent was cancelled")]
    Cancelled,
    /// The model still wanted to go on at the limit on steps. [`Agent::resume`](super::Agent::resume) lets it.
    #[error("the model had no reply after {steps} steps")]
    #[non_exhaustive]
    StepLimit {
        /// How many steps it had.
        steps: usize,
    },
    /// The error of a [`Model`](super::Model) of your own, or of [`Agent::on_change`](super::Agent::on_change).
    #[error(transparent)]
    Other(Box<dyn std::error::Error + Send + Sync>),
    /// The request, with its retries, took too long.
    #[error("there was no whole response within {limit:?}")]
    #[non_exhaustive]
    TimedOut {
        /// The limit on time.
        limit: Duration,
    },
    /// The events of a stream do not add up to one message. None of its calls has changed anything.
    #[error("the stream is garbled: {reason}")]
    #[non_exhaustive]
    Garbled {
        /// What came that should not have.
        reason: &'static str,
    },
    /// A message has too many calls. None of them has changed anything.
    #[error("the message has over {limit} calls")]
    #[non_exhaustive]
    TooManyCalls {
        /// The limit, from [`Request::max_calls`](super::Request::max_calls).
        limit: usize,
    },
    /// The run has paused. [Resolve](super::Agent::resolve) the calls that are [awaiting](super::Agent::awaiting),
    /// now or in another process, and then [resume](super::Agent::resume).
    #[error("the run has paused, and {calls} of its calls await a resolution")]
    #[non_exhaustive]
    Awaiting {
        /// How many do.
        calls: usize,
    },
    /// A resolution was refused.
    #[error(transparent)]
    Resolve(#[from] ResolveError),
    /// The agent's journal cannot be read or written. [Resume](super::Agent::resume) once the store is back.
    #[error(transparent)]
    Store(#[from] store::Error),
    /// The reply is not of the type that was [asked for](super::Agent::ask_for). It stays in the conversation.
    #[error("the reply is not what was asked for: {}", plain(reason, 1000))]
    #[non_exhaustive]
    InvalidReply {
        /// What is wrong with it.
        reason: String,
    },
}

fn label(status: Option<u16>, code: Option<&str>) -> String {
    let words: Vec<_> =
        status.map(|status| format!("HTTP {status}")).into_iter().chain(code.map(|code| plain(code, 80))).collect();
    if words.is_empty() { String::new() } else { format!(" ({})", words.join(", ")) }
}

/// What providers call the errors that pass, where there is no HTTP status to tell.
const PASSING: [&str; 10] = [
    "api_error",
    "overloaded_error",
    "rate_limit_error",
    "rate_limit_exceeded",
    "server_error",
    "timeout_error",
    "INTERNAL",
    "MALFORMED_FUNCTION_CALL",
    "RESOURCE_EXHAUSTED",
    "UNAVAILABLE",
];

impl Error {
    /// Whether the same request may succeed later.
    pub fn is_retryable(&self) -> bool {
        matches!(
            self,
            Self::Provider { retryable: true, .. }
                | Self::Connection(_)
                | Self::Idle { .. }
                | Self::EndedEarly
                | Self::Garbled { .. }
        )
    }

    /// A provider's error with an HTTP status, for a [`Model`](super::Model) of your own or a script.
    pub fn provider(status: u16, message: impl Into<String>) -> Self {
        Self::reported(Some(status), &message.into().into())
    }

    pub(super) fn invalid_request(reason: impl Into<String>) -> Self {
        Self::InvalidRequest { reason: reason.into() }
    }

    pub(super) fn invalid_response(reason: impl Into<String>) -> Self {
        Self::InvalidResponse { reason: reason.into() }
    }

    pub(super) fn garbled(reason: &'static str) -> Self {
        Self::Garbled { reason }
    }

    /// For a message that ended with a `word` for a fault.
    pub(super) fn ended_badly(word: &str, details: Option<&str>, retryable: bool) -> Self {
        let code = word.rsplit([':', ' ']).next().map(str::to_owned);
        let message = details.map_or_else(|| format!("the message ended with {word:?}"), str::to_owned);
        Self::Provider { status: None, code, message, retryable, retry_after: None }
    }

    /// What would cure a refusal of the request itself.
    pub(super) fn remedy(&self) -> Option<&'static Remedy> {
        match self {
            Self::Provider { status: None | Some(400 | 404 | 413 | 422), retryable: false, message, .. } => {
                remedies::find(message)
            }
            _ => None,
        }
    }

    fn hint(&self) -> String {
        self.remedy().map(|remedy| format!(" (hint: {})", remedy.hint)).unwrap_or_default()
    }

    /// Reads the error object of any provider.
    pub(super) fn reported(status: Option<u16>, error: &Value) -> Self {
        let codes = [&error["details"]["error_code"], &error["code"], &error["status"], &error["type"]]
            .map(|code| code.as_str().filter(|code| !matches!(*code, "" | "error")));
        let codes = || codes.iter().flatten();
        let number =
            status.map(u64::from).or_else(|| ["code", "status_code"].iter().find_map(|&key| error[key].as_u64()));
        let passing = match number {
            Some(number) => matches!(number, 408 | 409 | 429 | 500..600),
            None => codes().any(|code| PASSING.contains(code)),
        };
        let words = [error, &error["message"], &error["detail"], &error["metadata"]["raw"]];
        let words: Vec<_> = words.into_iter().filter_map(Value::as_str).collect();
        let delay = |detail: &Value| {
            Duration::try_from_secs_f64(detail["retryDelay"].as_str()?.strip_suffix('s')?.parse().ok()?).ok()
        };
        Self::Provider {
            status,
            code: codes().next().map(|&code| code.to_owned()),
            message: if words.is_empty() { error.to_string() } else { words.join(": ") },
            retryable: passing && !codes().any(|&code| code == "insufficient_quota" || code.contains("spend_limit")),
            retry_after: error["details"].as_array().and_then(|details| details.iter().find_map(delay)),
        }
    }

    /// Marks `span` as failed, unless this is a pause.
    pub(super) fn record(&self, span: &tracing::Span) {
        let kind: &str = match self {
            Self::Provider { code: Some(code), .. } => &clip(code, 80),
            Self::Provider { status: Some(status), .. } => &status.to_string(),
            Self::Provider { .. } => "provider",
            Self::TimedOut { .. } => "timeout",
            Self::Garbled { .. } => "garbled",
            Self::TooManyCalls { .. } => "too_many_calls",
            Self::Connection(_) => "connection",
            Self::Idle { .. } => "idle",
            Self::EndedEarly => "ended_early",
            Self::InvalidResponse { .. } => "invalid_response",
            Self::TooLarge { .. } => "too_large",
            Self::InvalidRequest { .. } => "invalid_request",
            Self::Cancelled => "cancelled",
            Self::StepLimit { .. } => "step_limit",
            Self::Awaiting { .. } => return,
            Self::InvalidReply { .. } => "invalid_reply",
            Self::Store(_) => "store",
            Self::Resolve(_) | Self::Other(_) => "_OTHER",
        };
        span.record("otel.status_code", "ERROR").record("error.type", kind);
    }
}
