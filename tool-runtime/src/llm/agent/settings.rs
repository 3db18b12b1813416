//! What an agent is set up with, and what of that can change between two steps.

use super::Agent;
use crate::error::BuildError;
use crate::llm::search::Search;
use crate::llm::{Conversation, Delta, Model, ToolChoice};
use crate::registry::Registry;
use crate::session::Session;
use crate::store::Journal;
use crate::tool::Tool;

type Saved = Result<(), Box<dyn std::error::Error + Send + Sync>>;

impl Agent {
    /// Sets the system prompt. It is not part of the conversation.
    #[must_use]
    pub fn system(mut self, prompt: impl Into<String>) -> Self {
        self.set_system(prompt);
        self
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
        let registry = self.session.registry().filter(keep)?;
        Ok(Self { accepted: Some(registry.clone()), registry, ..self })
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

    /// Limits the requests that one `ask` or `resume` makes. The default is 50. A loop of your own over
    /// [`Agent::step`] has no limit but yours.
    #[must_use]
    pub fn max_steps(self, max_steps: usize) -> Self {
        Self { max_steps, ..self }
    }

    /// Limits the calls in one message. With more, the run ends with [`Error::TooManyCalls`](crate::llm::Error::TooManyCalls), and none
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
    /// An error ends the run as [`Error::Other`](crate::llm::Error::Other), and those calls do not start.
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
}

/// Changes between two [steps](Agent::step).
impl Agent {
    /// Sends the next requests to `model`, which may have another format.
    pub fn set_model(&mut self, model: impl Model) {
        self.model = Box::new(model);
    }

    /// Offers the tools of `session` from the next request on, and runs calls there. Give it a
    /// [view](Session::with_registry), so that the order and the state stay as they are.
    ///
    /// After [`Agent::offer`], just those are offered whose names it has accepted.
    pub fn set_session(&mut self, session: Session) {
        self.registry = match &self.accepted {
            Some(accepted) => {
                let kept = session.registry().filter(|tool| accepted.get(tool.name()).is_some());
                kept.unwrap_or_else(|_| Registry::empty())
            }
            None => session.registry().clone(),
        };
        self.session = session;
    }

    /// Replaces the system prompt. An empty one is not sent.
    pub fn set_system(&mut self, prompt: impl Into<String>) {
        self.system = Some(prompt.into()).filter(|prompt| !prompt.is_empty());
    }

    /// Replaces the history, as with a shorter one. A journal gets it as one more record, at the next step or
    /// [save](Self::save). Readers of events are told it from its start.
    pub fn set_conversation(&mut self, conversation: Conversation) {
        self.history.replace(conversation);
        self.history.change();
        self.turn = None;
        if self.reporter.feed.is_heard() {
            self.conversation().events().for_each(|event| self.reporter.feed.say(|| event));
        }
    }
}
