//! The loop: ask the model, run its calls, send back the results.

mod calls;
mod history;
mod reply;
mod run;
mod settings;
mod step;
mod typed;

use std::fmt;
use std::sync::Arc;

use tokio::sync::Notify;

use super::events::Reporter;
use super::model::DynModel;
use super::search::Search;
use super::{Conversation, Delta, Error, Message, Model, Prompt, Request, RunEvent, RunEvents, ToolChoice, Usage};
use crate::call::{Call, Resolution};
use crate::registry::Registry;
use crate::session::{Canceller, Keeper, Session, Turn};
use history::History;
pub use reply::Reply;
use run::Run;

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
    /// The tools that `offer` has accepted. `registry` has no other names.
    accepted: Option<Registry>,
    search: Option<Search>,
    history: History,
    system: Option<String>,
    tool_choice: ToolChoice,
    parallel_tool_calls: Option<bool>,
    max_steps: usize,
    max_calls: usize,
    on_delta: Box<dyn FnMut(&Delta) + Send + Sync>,
    cancel: Arc<Notify>,
    /// The turn of the latest response, until its final outcomes are in the conversation. Never with a journal.
    turn: Option<Turn>,
    /// Present between two steps of a run. A step that is under way holds it itself.
    run: Option<Run>,
    /// Why a prompt was not added, until that has been told.
    refusal: Option<Error>,
    /// Dropped after `run`, whose end it has yet to tell.
    reporter: Reporter,
}

impl Agent {
    /// An agent with an empty conversation, which offers all the tools of `session`.
    pub fn new(model: impl Model, session: Session) -> Self {
        Self {
            model: Box::new(model),
            registry: session.registry().clone(),
            accepted: None,
            search: None,
            session,
            history: History::new(),
            system: None,
            tool_choice: ToolChoice::Auto,
            parallel_tool_calls: None,
            max_steps: 50,
            max_calls: Request::MAX_CALLS,
            on_delta: Box::new(|_| {}),
            cancel: Arc::default(),
            turn: None,
            run: None,
            refusal: None,
            reporter: Reporter::default(),
        }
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
        let (id, denied) = (id.as_ref().to_owned(), resolution.is_denial());
        self.history.resolve(&id, resolution).await?;
        self.reporter.feed.say(|| RunEvent::CallResolved { id, denied });
        self.history.show()
    }

    /// The tokens of all the responses that this agent has had, or on a journal, that any agent has had there.
    pub fn usage(&self) -> Usage {
        self.history.usage
    }

    /// The parts of [`Agent::usage`]: one for each response, oldest first. The input of the latest is about the size of
    /// the conversation.
    pub fn step_usage(&self) -> &[Usage] {
        &self.history.step_usage
    }

    /// Subscribes to all that the agent does from now on: prompts, the model's messages as they arrive, the life of each
    /// call and of its children, pauses and usage. The stream ends when the agent is dropped.
    ///
    /// ```
    /// use tool_runtime::llm::{Agent, ScriptedModel};
    /// use tool_runtime::{Registry, Session, serde_json};
    ///
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let mut agent = Agent::new(ScriptedModel::new().text("Hi."), Session::builder(&Registry::empty()).build()?);
    /// let mut events = agent.events();
    /// tokio::spawn(async move { agent.ask("Hello.").await });
    /// while let Some(event) = events.recv().await {
    ///     println!("{}", serde_json::to_string(&event)?); // {"type":"text","text":"Hi."} is one
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub fn events(&self) -> RunEvents {
        self.reporter.feed.subscribe()
    }

    /// A way to end the [run](Self::step) in progress with [`Error::Cancelled`], also between two of its steps.
    /// Between two runs, it does nothing.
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
    /// The prompt stays in the conversation, so try again with [`Agent::resume`]. One that is [refused](Self::push)
    /// does not.
    pub async fn ask(&mut self, prompt: impl Into<Prompt>) -> Result<Reply, Error> {
        self.begin(prompt.into())?;
        self.resume().await
    }

    /// An earlier prompt's refusal comes before this one is added, so that it is never added and refused.
    fn begin(&mut self, prompt: Prompt) -> Result<(), Error> {
        self.end_run();
        self.refusal.take().map_or(Ok(()), Err)?;
        self.push(prompt);
        Ok(())
    }

    /// Like [`Agent::ask`], without a new message: after an error, a pause, a cancel or a restart.
    ///
    /// If the conversation ends with a reply, that is returned, and the model is not asked.
    ///
    /// # Errors
    ///
    /// As for [`Agent::ask`].
    pub async fn resume(&mut self) -> Result<Reply, Error> {
        for _ in 0..self.step_limit() {
            if let Some(reply) = self.step().await? {
                return Ok(reply);
            }
        }
        Err(self.give_up().await)
    }

    /// Adds a user's message, for the next step. Calls that were pending are cancelled.
    ///
    /// A prompt is refused if it is blank, or has a file that the model cannot take. Nothing changes then, and the next
    /// step returns the error.
    pub fn push(&mut self, prompt: impl Into<Prompt>) {
        let prompt = Message::of_user(prompt.into());
        let blank = prompt.is_blank().then(|| Error::invalid_request("the prompt is blank"));
        match blank.or_else(|| self.model.check(&prompt).err()) {
            Some(refusal) => _ = self.refusal.get_or_insert(refusal),
            None => {
                if let Some(paused) = self.history.conversation.checkpoint() {
                    self.reporter.watched(self.session.clone(), Some(paused));
                }
                self.history.push_user(prompt);
                self.reporter.settle(&self.history.conversation);
                let pushed = self.conversation().messages().last();
                pushed.into_iter().for_each(|prompt| self.reporter.feed.say(|| RunEvent::prompt(prompt)));
            }
        }
    }

    /// Makes one request, and runs its calls. Returns the reply, once the conversation ends with one.
    ///
    /// If calls were left pending by a pause or a crash, it finishes those instead, so your code sees each outcome
    /// before the model does.
    ///
    /// A *run* is the steps up to a reply, an error, a dropped step or [`Agent::end_run`]. It has one span and one
    /// [count of tokens](Reply::usage), and a cancel between two of its steps ends the second.
    ///
    /// ```
    /// use tool_runtime::llm::{Agent, Error, Reply};
    ///
    /// async fn ask(agent: &mut Agent, prompt: &str) -> Result<Reply, Error> {
    ///     agent.push(prompt);
    ///     loop {
    ///         if let Some(reply) = agent.step().await? {
    ///             return Ok(reply);
    ///         }
    ///         // Push a message here, or set the model, the session, the system prompt or the history.
    ///     }
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`Agent::ask`]. The next step then begins another run.
    pub async fn step(&mut self) -> Result<Option<Reply>, Error> {
        let mut run = self.take_run();
        let stepped = self.advance(&mut run, None).await;
        self.put_run(run, stepped)
    }

    /// Ends a run that you leave before its reply, so that a later cancel does not reach the next.
    pub fn end_run(&mut self) {
        self.run = None;
    }

    /// Gives the journal and [`Agent::on_change`] what was pushed or set since the last step. Each step begins with
    /// this, so you need it just where none follows.
    ///
    /// # Errors
    ///
    /// If either fails, or a prompt was [refused](Self::push).
    pub async fn save(&mut self) -> Result<(), Error> {
        self.refusal.take().map_or(Ok(()), Err)?;
        drop(self.history.hold().await?);
        self.history.save().await
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let messages = self.conversation().messages().len();
        f.debug_struct("Agent").field("tools", &self.registry).field("messages", &messages).finish_non_exhaustive()
    }
}
