//! The loop: ask the model, run its calls, send back the results.

use std::fmt;
use std::future::pending;
use std::pin::{Pin, pin};
use std::sync::Arc;

use tokio::sync::Notify;
use tracing::field::Empty;
use tracing::{Instrument, Span};

use super::model::DynModel;
use super::outlet::Outlet;
use super::search::Search;
use super::{Conversation, Delta, Error, Message, Model, Request, Response, StopReason, ToolChoice, Usage};
use crate::call::Withheld;
use crate::error::BuildError;
use crate::registry::Registry;
use crate::session::{Canceller, Session, Turn};
use crate::tool::Tool;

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
    conversation: Conversation,
    system: Option<String>,
    tool_choice: ToolChoice,
    parallel_tool_calls: Option<bool>,
    max_steps: usize,
    max_calls: usize,
    on_delta: Box<dyn FnMut(&Delta) + Send + Sync>,
    on_change: Box<dyn FnMut(&Conversation) -> Saved + Send + Sync>,
    usage: Usage,
    cancel: Arc<Notify>,
    /// The turn of the latest response, until its final outcomes are in the conversation.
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
            conversation: Conversation::new(),
            system: None,
            tool_choice: ToolChoice::Auto,
            parallel_tool_calls: None,
            max_steps: 50,
            max_calls: Request::MAX_CALLS,
            on_delta: Box::new(|_| {}),
            on_change: Box::new(|_| Ok(())),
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
    #[must_use]
    pub fn on_change(self, listener: impl FnMut(&Conversation) -> Saved + Send + Sync + 'static) -> Self {
        Self { on_change: Box::new(listener), ..self }
    }

    /// Goes on from `conversation`, in place of the agent's own.
    #[must_use]
    pub fn with_conversation(self, conversation: Conversation) -> Self {
        Self { conversation, turn: None, ..self }
    }

    /// The messages so far.
    pub fn conversation(&self) -> &Conversation {
        &self.conversation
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

    /// Adds a user's message, and works until the model sends a message without calls.
    ///
    /// # Errors
    ///
    /// If the model fails, the agent is cancelled or it runs out of steps. The prompt stays in
    /// the conversation, so try again with [`Agent::resume`]. A blank prompt is refused.
    pub async fn ask(&mut self, prompt: impl Into<String>) -> Result<Reply, Error> {
        let prompt = prompt.into();
        if prompt.trim().is_empty() {
            return Err(Error::invalid_request("the prompt is blank"));
        }
        self.conversation.push_user(prompt);
        self.changed()?;
        self.resume().await
    }

    /// Like [`Agent::ask`], without a new message: after an error, a cancel or a restart.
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

    async fn run(&mut self, span: &Span) -> Result<Reply, Error> {
        let (cancel, parent) = (self.cancel.clone(), self.session.parent());
        let notified = cancel.notified();
        let mut cancelled = pin!(async {
            let orphaned = async {
                let Some(parent) = parent else { return pending().await };
                parent.cancelled().await;
            };
            tokio::select! { () = notified => {}, () = orphaned => {} }
        });
        self.settle(cancelled.as_mut()).await?;

        let mut usage = Usage::default();
        for _ in 0..self.max_steps {
            if let Some(reply) = self.reply(usage) {
                return Ok(reply);
            }
            let (response, turn) = tokio::select! {
                biased;
                () = &mut cancelled => return Err(Error::Cancelled),
                responded = self.respond(span) => responded?,
            };
            usage += response.usage;
            self.usage += response.usage;
            self.conversation.push_response(&response);
            let saved = self.changed();
            if saved.is_err() {
                turn.canceller().cancel();
            }
            self.turn = (!response.calls.is_empty()).then_some(turn);
            saved.and(self.settle(cancelled.as_mut()).await)?;
        }
        self.reply(usage).ok_or(Error::StepLimit { steps: self.max_steps })
    }

    /// The reply that the conversation ends with, if any, with the text of the pauses before it.
    fn reply(&self, usage: Usage) -> Option<Reply> {
        let (last, earlier) = self.conversation.messages().split_last().filter(|(last, _)| last.is_reply())?;
        let paused = earlier.rsplit(|message| message.stop_reason != StopReason::Paused).next().unwrap_or_default();
        if paused.iter().rev().take_while(|start| start.is_continued()).any(|start| !start.calls.is_empty()) {
            // The model has yet to see the results of the calls that its message began with.
            return None;
        }
        let text = paused.iter().chain([last]).map(Message::answer).collect();
        Some(Reply { text, stop_reason: last.stop_reason, usage })
    }

    fn changed(&mut self) -> Result<(), Error> {
        (self.on_change)(&self.conversation).map_err(Error::Other)
    }

    /// Gets the next message, with all its calls in a streaming turn.
    async fn respond(&mut self, span: &Span) -> Result<(Response, Turn), Error> {
        let offered = match &self.search {
            Some(search) => search.offer(&self.registry, &self.conversation, &self.tool_choice),
            None => Ok(self.registry.clone()),
        };
        let view = self.session.offering(offered.map_err(|error| Error::invalid_request(error.to_string()))?);
        let mut request = Request::new(&self.conversation, view.registry());
        request.system = self.system.as_deref();
        request.parallel_tool_calls = self.parallel_tool_calls;
        request.max_calls = self.max_calls;
        let last = self.conversation.messages().iter().rfind(|message| !message.is_continued());
        let prompted = last.is_none_or(|last| last.role == super::Role::User);
        if prompted || self.tool_choice == ToolChoice::None {
            request.tool_choice = self.tool_choice.clone();
        }

        let open = || view.streaming_turn().under(span);
        let (mut turn, mut outlet) = (open(), Outlet::new(&request));
        let mut take = |mut delta| {
            if let Delta::Call(call) = &mut delta {
                call.withheld = call.withheld.or((self.tool_choice == ToolChoice::None).then_some(Withheld::Unwanted));
            }
            (self.on_delta)(&delta);
            match delta {
                Delta::Text(_) => {}
                Delta::Call(call) => turn.submit(call),
                Delta::Restart => turn = open(),
            }
        };
        let mut on_delta = |delta| match delta {
            Delta::Call(_) if outlet.is_full() => {}
            delta => take(outlet.pass(delta)),
        };
        let mut response = self.model.respond(request, &mut on_delta).await?;
        outlet.admit(response.calls.len())?;
        outlet.finish(&mut response).into_iter().for_each(take);
        Ok((response, turn))
    }

    /// Waits for the turn that is open, if any, and records its outcomes.
    async fn settle(&mut self, cancelled: Pin<&mut impl Future<Output = ()>>) -> Result<(), Error> {
        let settling = Settling(self);
        let Some(turn) = &mut settling.0.turn else { return Ok(()) };
        let (outcomes, result) = tokio::select! {
            biased;
            () = cancelled => {
                turn.canceller().cancel();
                (turn.outcomes().await, Err(Error::Cancelled))
            }
            outcomes = turn.outcomes() => (outcomes, Ok(())),
        };
        settling.0.turn = None;
        settling.0.conversation.set_outcomes(outcomes);
        result.and(settling.0.changed())
    }
}

/// If the agent's future is dropped, cancels the turn and records how its calls stand. The turn is
/// kept, so that the next run can record a call that still finished within its grace period.
struct Settling<'a>(&'a mut Agent);

impl Drop for Settling<'_> {
    fn drop(&mut self) {
        let Agent { turn: Some(turn), conversation, on_change, .. } = &mut self.0 else { return };
        conversation.set_outcomes(turn.abandon());
        if !std::thread::panicking()
            && let Err(error) = on_change(conversation)
        {
            tracing::error!(target: "tool_runtime", error, "the conversation of a dropped run was not saved");
        }
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let messages = self.conversation.messages().len();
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
