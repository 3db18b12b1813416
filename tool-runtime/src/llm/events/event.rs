//! The events of a run, and their JSON.

use serde::{Serialize, Serializer};
use serde_json::json;

use crate::call::{Attempt, Checkpoint, Image, Outcome, Status};
use crate::llm::{Attachment, Error, Message, StopReason, Usage};

/// Something that an [`Agent`](crate::llm::Agent) has done or seen, from [`Agent::events`](crate::llm::Agent::events).
///
/// It serializes as an object with these fields, and with the variant's name in snake case as its `type`. Later releases
/// may add types and fields.
///
/// A call has one `id` from its first fragment to its end, across pauses and processes. That of a call which the agent's
/// own model has made is its [idempotency key](crate::CallHandle::idempotency_key). A `time` is in milliseconds since
/// 1970, and is `null` where it is not known.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunEvent {
    /// A user's message has joined the conversation.
    #[non_exhaustive]
    Prompt {
        /// Its text.
        text: String,
        /// Each serializes with its `type` (`image` or `document`), `media_type` and `base64`.
        #[serde(serialize_with = "each_attachment")]
        attachments: Vec<Attachment>,
    },
    /// All so far is void, and the [history](crate::llm::Conversation::events) follows from its start.
    #[non_exhaustive]
    HistoryReplaced {
        /// How many events that takes, for a reader that cannot take back what it has shown.
        length: usize,
    },
    /// A run has begun. Each has one `RunEnded`.
    #[non_exhaustive]
    RunStarted {},
    /// The model is being asked for a message.
    #[non_exhaustive]
    MessageStarted {},
    /// More of its text.
    #[non_exhaustive]
    Text {
        /// What is new.
        text: String,
    },
    /// More of its reasoning.
    #[non_exhaustive]
    Reasoning {
        /// What is new.
        text: String,
    },
    /// More of the JSON of one of its calls. The fragments add up to it as the model wrote it, unless the server has
    /// rewritten it on the way.
    #[non_exhaustive]
    Arguments {
        /// The call.
        id: String,
        /// Its tool.
        name: String,
        /// What is new.
        text: String,
    },
    /// All since `MessageStarted` is void, its calls too, and no more is said of them. The message begins anew, unless
    /// the run ends.
    #[non_exhaustive]
    Restart {},
    /// The message is whole, and stands. Its calls may go on.
    #[non_exhaustive]
    MessageEnded {
        /// Why it ended.
        stop_reason: StopReason,
    },
    /// The message has been paid for.
    #[non_exhaustive]
    Usage {
        /// Its own tokens.
        step: Usage,
        /// [`Agent::usage`](crate::llm::Agent::usage) with them.
        total: Usage,
    },
    /// A call is whole, and waits for its turn. After a pause, this comes again for each call that goes on.
    #[non_exhaustive]
    CallQueued {
        /// The call.
        id: String,
        /// The call in whose sub-agent it runs.
        parent: Option<String>,
        /// Its tool.
        name: String,
        /// Its JSON as text, after any repairs or edits.
        arguments: String,
        /// Its claims in words, such as `write tickets/7`.
        claims: Vec<String>,
        /// The latest 32 unfinished calls that it must wait for. One that no event names is another user's of the session.
        behind: Vec<String>,
        /// When.
        time: Option<u64>,
    },
    /// It waits for a call of another session of its [domain](crate::Domain).
    #[non_exhaustive]
    CallContended {
        /// The call.
        id: String,
    },
    /// Its tool has begun to run.
    #[non_exhaustive]
    CallStarted {
        /// The call.
        id: String,
        /// The call whose end or narrowing let it start.
        after: Option<String>,
        /// When.
        time: Option<u64>,
    },
    /// Its tool has reported [progress](crate::CallHandle::progress).
    #[non_exhaustive]
    CallProgress {
        /// The call.
        id: String,
        /// How much is done.
        done: f64,
        /// Out of how much, if that is known.
        total: Option<f64>,
        /// What the tool is doing.
        message: String,
    },
    /// Its tool has [narrowed](crate::CallHandle::narrow) its claims.
    #[non_exhaustive]
    CallNarrowed {
        /// The call.
        id: String,
        /// Those that it has kept.
        claims: Vec<String>,
    },
    /// The run is about to pause, and the call can be [resolved](crate::llm::Agent::resolve) by this `id`.
    #[non_exhaustive]
    CallAwaiting {
        /// The call.
        id: String,
        /// Its tool.
        name: String,
        /// Its JSON as text, which is valid.
        arguments: String,
        /// It needs a [result](crate::Tool::external), and not an approval.
        external: bool,
    },
    /// It has its resolution, and goes on at the next step.
    #[non_exhaustive]
    CallResolved {
        /// The call.
        id: String,
        /// Whether that is a denial.
        denied: bool,
    },
    /// It has its outcome. This comes once for each call that is not void.
    #[non_exhaustive]
    CallEnded {
        /// The call.
        id: String,
        /// How it ended, which is never `pending`.
        status: Status,
        /// What the model is told.
        text: String,
        /// Each serializes as an attachment does.
        #[serde(serialize_with = "each_image")]
        images: Vec<Image>,
        /// When.
        time: Option<u64>,
    },
    /// The run is over.
    #[non_exhaustive]
    RunEnded {
        /// Why. Its fields serialize among these.
        #[serde(flatten)]
        end: RunEnd,
        /// The tokens of its steps.
        usage: Usage,
    },
    /// The reader fell too far behind, and gets no more events. The run goes on.
    #[non_exhaustive]
    Lagged {},
}

/// Why a run has ended. The variant's name serializes in snake case, as the `reason`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "reason", rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunEnd {
    /// The model has replied.
    Replied,
    /// Some calls await a resolution.
    Paused,
    /// It was cancelled, or its step was dropped.
    Cancelled,
    /// The program has left it between two steps.
    Stopped,
    /// It has met an error.
    #[non_exhaustive]
    Failed {
        /// The error, as it displays.
        message: String,
        /// Whether it [is retryable](Error::is_retryable).
        retryable: bool,
    },
}

impl RunEnd {
    pub(in crate::llm) fn of(error: &Error) -> Self {
        match error {
            Error::Awaiting { .. } => Self::Paused,
            Error::Cancelled => Self::Cancelled,
            error => Self::Failed { message: error.to_string(), retryable: error.is_retryable() },
        }
    }
}

impl RunEvent {
    pub(in crate::llm) fn prompt(message: &Message) -> Self {
        Self::Prompt { text: message.text(), attachments: message.attachments.clone() }
    }

    pub(super) fn ended(id: String, outcome: &Outcome, time: Option<u64>) -> Self {
        let (status, text, images) = (outcome.status(), outcome.text().to_owned(), outcome.images().to_vec());
        Self::CallEnded { id, status, text, images, time }
    }

    /// One for each call of `checkpoint` that awaits a resolution.
    pub(in crate::llm) fn awaiting(checkpoint: &Checkpoint) -> impl Iterator<Item = Self> {
        checkpoint.awaiting().map(|(index, call)| {
            let [id, name, arguments] = [call.id(), call.name(), call.arguments()].map(str::to_owned);
            let external = checkpoint.standings()[index].attempt == Some(Attempt::HandedOut);
            Self::CallAwaiting { id, name, arguments, external }
        })
    }
}

fn file(kind: &str, file: &Image) -> impl Serialize + use<> {
    json!({ "type": kind, "media_type": file.media_type(), "base64": file.base64() })
}

fn each_attachment<S: Serializer>(all: &[Attachment], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(all.iter().map(|attachment| file(attachment.kind(), &attachment.file)))
}

fn each_image<S: Serializer>(all: &[Image], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(all.iter().map(|image| file("image", image)))
}
