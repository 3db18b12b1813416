//! The loop: ask the model, run its calls, send back the results.

mod calls;
mod history;
mod run;

use std::fmt;
use std::sync::Arc;

use tokio::sync::Notify;
use tracing::Instrument;
use tracing::field::Empty;

use super::model::DynModel;
use super::search::Search;
use super::{Conversation, Delta, Error, Model, Request, StopReason, ToolChoice, Usage};
use crate::call::{Call, Resolution};
use crate::error::BuildError;
use crate::registry::Registry;
use crate::session::{Canceller, Keeper, Session, Turn};
use crate::store::Journal;
use crate::tool::Tool;
use history::History;

/// Holds a conversation with a [`Model`], and runs its calls in a [`Session`].
///
/// After an error, a cancel or a dropped future, each call in the conversation has one outcome,
/// finished results are kept, and [`Agent::ask`] or [`Agent::resume`] goes on without running
/// any call twice. The [module](super) has an example.
pub struct Agent {
    model: Box<dyn DynModel>,
    session: Session,
    /// The tools that may be offered. All are the session's.
    registry: Registry,
    search: Option<Search>,
    history: History,
    system: Option<String>,
    tool_choice: ToolChoice,
    parallel_tool_calls: Option<bool>,
    max_steps: usize,
    max_calls: usize,
    on_delta: Box<dyn FnMut(&Delta) + Send + Sync>,
    usage: Usage,
    cancel: Arc<Notify>,
    /// The turn of the latest response, until its final outcomes are in the conversation. Never with a journal.
    turn: Option<Turn>,
}

type Saved = Result<(), Box<dyn std::error::Error + Send + Sync>>;

/// The message with which a model ended its work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    text: String,
    stop_reason: StopReason,
    usage: Usage,
}

impl Agent {
    /// An agent with an empty conversation, which offers all the tools of `session`.
    pub fn new(model: impl Model, session: Session) -> Self {
        Self {
            model: Box::new(model),
            registry: session.registry().clone(),
            search: None,
            session,
            history: History::new(),
            system: None,
            tool_choice: ToolChoice::Auto,
            parallel_tool_calls: None,
            max_steps: 50,
            max_calls: Request::MAX_CALLS,
            on_delta: Box::new(|_| {}),
            usage: Usage::default(),
            cancel: Arc::default(),
            turn: None,
        }
    }

    /// Sets the system prompt. It is not part of the conversation.
    #[must_use]
    pub fn system(self, prompt: impl Into<String>) -> Self {
        Self { system: Some(prompt.into()), ..self }
    }

    /// Offers only those of the session's tools that `keep` accepts, in place of any earlier choice. A
    /// call to another is an unknown tool.
    ///
    /// The child sessions of its calls still have all the tools. To confine those too, give the agent a
    /// [view](Session::with_registry).
    ///
    /// # Errors
    ///
    /// If it accepts none.
    pub fn offer(self, keep: impl FnMut(&Tool) -> bool) -> Result<Self, BuildError> {
        Ok(Self { registry: self.session.registry().filter(keep)?, ..self })
    }

    /// Starts with the tools that `keep` accepts, and one named `search_tools` with which the model
    /// [finds](Registry::search) the others that the agent may offer.
    ///
    /// What it finds is offered from the next request on, for as long as the conversation shows it and it is among
    /// the 64 that were found or used last. Each change of the tools misses a provider's cache once.
    ///
    /// # Errors
    ///
    /// If a tool has that name already.
    pub fn tool_search(self, keep: impl FnMut(&Tool) -> bool) -> Result<Self, BuildError> {
        Ok(Self { search: Some(Search::new(&self.registry, keep)?), ..self })
    }

    /// Sets whether the model must call a tool. A forced call is asked for in the first request
    /// after each prompt, or else the model could never reply.
    #[must_use]
    pub fn tool_choice(self, tool_choice: ToolChoice) -> Self {
        Self { tool_choice, ..self }
    }

    /// Sets whether a message may hold several calls. By default that is left to the model.
    #[must_use]
    pub fn parallel_tool_calls(self, allow: bool) -> Self {
        Self { parallel_tool_calls: Some(allow), ..self }
    }

    /// Limits the requests that one `ask` or `resume` makes. The default is 50.
    #[must_use]
    pub fn max_steps(self, max_steps: usize) -> Self {
        Self { max_steps, ..self }
    }

    /// Limits the calls in one message. With more, the run ends with [`Error::TooManyCalls`], and none
    /// that is not read-only has started. The default is 1,024.
    #[must_use]
    pub fn max_calls(self, max_calls: usize) -> Self {
        Self { max_calls, ..self }
    }

    /// Shows `listener` the model's text and calls as they arrive.
    #[must_use]
    pub fn on_delta(self, listener: impl FnMut(&Delta) + Send + Sync + 'static) -> Self {
        Self { on_delta: Box::new(listener), ..self }
    }

    /// Shows `listener` the conversation so that it can be saved: after a prompt, after a
    /// response, and once all the calls of that response have their outcomes.
    ///
    /// It sees a response before any call of it that is not read-only starts. So a program that
    /// saves here and then dies tells the model, once resumed, that those calls may have run.
    /// An error ends the run as [`Error::Other`], and those calls do not start.
    ///
    /// It also sees a pause and each resolution. From then on, and always with a journal, it sees each outcome, and
    /// each call that is not read-only as interrupted just before that starts.
    #[must_use]
    pub fn on_change(mut self, listener: impl FnMut(&Conversation) -> Saved + Send + Sync + 'static) -> Self {
        self.history.listener = Box::new(listener);
        self
    }

    /// Goes on from `conversation`, in place of the agent's own.
    #[must_use]
    pub fn with_conversation(mut self, conversation: Conversation) -> Self {
        self.history.replace(conversation);
        Self { turn: None, ..self }
    }

    /// Goes on from the conversation in `journal`, or gives it the agent's own if it has none. Each step is appended
    /// to it, and calls run as in [`Journal::advance`]. After a crash, [resume](Self::resume).
    ///
    /// The journal is given up when the agent is dropped. If its conversation cannot be read, each run fails.
    #[must_use]
    pub fn with_journal(mut self, journal: Journal) -> Self {
        self.history.attach(journal);
        Self { turn: None, ..self }
    }

    /// The messages so far.
    pub fn conversation(&self) -> &Conversation {
        &self.history.conversation
    }

    /// The calls for which a run has ended with [`Error::Awaiting`], as [`Conversation::awaiting`] gives them.
    pub fn awaiting(&self) -> impl Iterator<Item = &Call> {
        self.conversation().awaiting()
    }

    /// Says what is to become of the [awaiting](Self::awaiting) call with this `id`, at the next [resume](Self::resume).
    ///
    /// # Errors
    ///
    /// If the resolution is [refused](crate::Checkpoint::resolve) or the journal fails, and the call then still
    /// awaits one. An error of [`Agent::on_change`] leaves it resolved.
    pub async fn resolve(&mut self, id: impl AsRef<str>, resolution: Resolution) -> Result<(), Error> {
        let id = id.as_ref().to_owned();
        self.history.resolve(&id, resolution).await
    }

    /// The tokens of all the responses that this agent has had.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// A way to end the `ask` or `resume` in progress with [`Error::Cancelled`]. Between two of
    /// them, it does nothing.
    ///
    /// An agent in a [child session](crate::CallHandle::session) is also cancelled with its parent.
    pub fn canceller(&self) -> Canceller {
        Canceller::notifying(self.cancel.clone())
    }

    /// Adds a user's message, and works until the model sends a message without calls. Calls that were pending are
    /// cancelled.
    ///
    /// # Errors
    ///
    /// If the model or the journal fails, or the agent [pauses](Error::Awaiting), is cancelled or runs out of steps.
    /// The prompt stays in
    /// the conversation, so try again with [`Agent::resume`]. A blank prompt is refused.
    pub async fn ask(&mut self, prompt: impl Into<String>) -> Result<Reply, Error> {
        let prompt = prompt.into();
        if prompt.trim().is_empty() {
            return Err(Error::invalid_request("the prompt is blank"));
        }
        self.history.push_user(prompt);
        self.history.save().await?;
        self.resume().await
    }

    /// Like [`Agent::ask`], without a new message: after an error, a pause, a cancel or a restart.
    ///
    /// If the conversation ends with a reply, that is returned, and the model is not asked.
    ///
    /// # Errors
    ///
    /// As for [`Agent::ask`].
    pub async fn resume(&mut self) -> Result<Reply, Error> {
        let span = tracing::info_span!(
            target: "tool_runtime",
            "invoke_agent",
            otel.status_code = Empty,
            gen_ai.operation.name = "invoke_agent",
            gen_ai.provider.name = self.model.provider().unwrap_or("unknown"),
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.cache_read.input_tokens = Empty,
            gen_ai.usage.cache_creation.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            gen_ai.usage.reasoning.output_tokens = Empty,
            "error.type" = Empty,
        );
        let reply = self.run(&span).instrument(span.clone()).await;
        reply.inspect(|reply| reply.usage.record(&span)).inspect_err(|error| error.record(&span))
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let messages = self.conversation().messages().len();
        f.debug_struct("Agent").field("tools", &self.registry).field("messages", &messages).finish_non_exhaustive()
    }
}

impl Reply {
    /// The text, without reasoning, and without commentary that the model made before its answer.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Why the message ended. After [`StopReason::Length`], the text is cut off.
    pub fn stop_reason(&self) -> StopReason {
        self.stop_reason
    }

    /// The tokens of all the steps that led to this reply.
    pub fn usage(&self) -> Usage {
        self.usage
    }
}
