//! A history that a provider accepts, whatever happened on the way.

use std::collections::HashSet;

use super::ids::Ids;
use super::response::{CONTINUATION, Origin, Part, Wire, text_of};
use super::{Response, StopReason};
use crate::arguments;
use crate::call::{Call, Outcome, Withheld, interrupted};

/// The messages between a user and a model.
///
/// It is valid at every moment: each call has a distinct id, an object as its arguments, and one
/// outcome. It can be sent in any [`Format`](super::Format), whichever it began in.
///
/// It serializes with a format version, and every later release reads what an earlier one wrote.
///
/// ```
/// use tool_runtime::llm::{Conversation, Response};
/// use tool_runtime::serde_json;
///
/// let mut conversation = Conversation::new();
/// conversation.push_user("Hello.");
/// conversation.push_response(&Response::new("Hi.", []));
///
/// let saved = serde_json::to_string(&conversation)?;
/// assert_eq!(serde_json::from_str::<Conversation>(&saved)?, conversation);
///
/// // A message holds its own outcomes, so old ones can be left out.
/// let recent: Conversation = conversation.messages().iter().skip(1).cloned().collect();
/// # Ok::<_, serde_json::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Conversation {
    messages: Vec<Message>,
    pub(super) ids: Ids,
}

/// Who wrote a [`Message`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// The user.
    User,
    /// The model.
    Assistant,
}

/// One message of a [`Conversation`], with the outcomes of its calls.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub(super) role: Role,
    pub(super) origin: Origin,
    pub(super) parts: Vec<Part>,
    pub(super) calls: Vec<Call>,
    pub(super) outcomes: Vec<Outcome>,
    pub(super) stop_reason: StopReason,
}

impl Conversation {
    /// A conversation without messages.
    pub fn new() -> Self {
        Self::default()
    }

    /// The messages, oldest first.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// Adds a user's message.
    pub fn push_user(&mut self, text: impl Into<String>) {
        let parts = vec![Part::Text(text.into(), Wire::new())];
        self.push(Message {
            role: Role::User,
            origin: Origin::default(),
            parts,
            calls: Vec::new(),
            outcomes: Vec::new(),
            stop_reason: StopReason::End,
        });
    }

    /// Adds a model's message. Until [`Conversation::set_outcomes`], its calls count as
    /// [interrupted](crate::Status::Interrupted), which is the truth if the program stops in between.
    pub fn push_response(&mut self, response: &Response) {
        let Response { origin, parts, calls, stop_reason, .. } = response.clone();
        let outcomes = calls.iter().map(lost).collect();
        self.push(Message {
            role: Role::Assistant,
            origin,
            parts,
            calls: calls.into_iter().map(replayable).collect(),
            outcomes,
            stop_reason,
        });
    }

    /// Records the outcomes of the calls in the model's latest message, by position.
    ///
    /// Ids are not compared, since they may have been replaced. Outcomes in another order would give one
    /// call another's result, so a warning is logged for one that has the id of another of the calls.
    ///
    /// # Panics
    ///
    /// Unless there is exactly one outcome for each of those calls.
    pub fn set_outcomes(&mut self, outcomes: impl IntoIterator<Item = Outcome>) {
        let latest = self.messages.iter_mut().rfind(|message| message.role == Role::Assistant);
        let slots = latest.map_or(&mut [][..], |message| &mut message.outcomes);
        let outcomes = Vec::from_iter(outcomes);
        assert_eq!(outcomes.len(), slots.len(), "each call of the latest response needs one outcome");
        let ids = HashSet::<&str>::from_iter(slots.iter().map(Outcome::id));
        let given = HashSet::<&str>::from_iter(outcomes.iter().map(Outcome::id));
        let is_misplaced = |(slot, outcome): (&Outcome, &Outcome)| slot.id != outcome.id && ids.contains(outcome.id());
        if given.len() == outcomes.len() && slots.iter().zip(&outcomes).any(is_misplaced) {
            tracing::warn!(target: "tool_runtime", "the outcomes are not in the order of their calls, and are recorded by position");
        }
        for (slot, outcome) in slots.iter_mut().zip(outcomes) {
            // Repairs are not saved, and a conversation is the same before and after saving.
            let (id, output) = (std::mem::take(&mut slot.id), outcome.output.into_stored());
            *slot = Outcome { id, output, repairs: Vec::new(), ..outcome };
        }
    }

    fn push(&mut self, mut message: Message) {
        for (call, outcome) in message.calls.iter_mut().zip(&mut message.outcomes) {
            call.id = self.ids.take(&call.id);
            outcome.id.clone_from(&call.id);
        }
        self.ids.commit();
        self.messages.push(message);
    }
}

impl FromIterator<Message> for Conversation {
    fn from_iter<I: IntoIterator<Item = Message>>(messages: I) -> Self {
        let mut conversation = Self::new();
        conversation.extend(messages);
        conversation
    }
}

impl Extend<Message> for Conversation {
    fn extend<I: IntoIterator<Item = Message>>(&mut self, messages: I) {
        messages.into_iter().for_each(|message| self.push(message));
    }
}

impl Message {
    /// Who wrote it.
    pub fn role(&self) -> Role {
        self.role
    }

    /// The text, without reasoning.
    pub fn text(&self) -> String {
        text_of(&self.parts)
    }

    /// The calls. Arguments that were no JSON object are `{}` here. They are a record, and a session
    /// refuses to run them.
    pub fn calls(&self) -> &[Call] {
        &self.calls
    }

    /// Whether the model has said all that it has to say, until the user goes on.
    pub(super) fn is_reply(&self) -> bool {
        self.role == Role::Assistant
            && match self.stop_reason {
                StopReason::Paused => false,
                StopReason::Refusal => true,
                StopReason::End | StopReason::Length => self.calls.is_empty(),
            }
    }

    /// Whether its provider has asked that it is neither shown nor sent back.
    pub(super) fn is_void(&self) -> bool {
        self.origin.voids(self.stop_reason)
    }

    /// Whether it is the start of a message, whose rest the same request brings with a token.
    pub(super) fn is_continued(&self) -> bool {
        self.origin.wire.contains_key(CONTINUATION)
    }

    /// The text for a reply: without the commentary on the way, if there is more than that.
    pub(super) fn answer(&self) -> String {
        let is_commentary = |part: &&Part| matches!(part, Part::Text(_, wire) if wire.get("phase").is_some_and(|phase| phase == "commentary"));
        match text_of(self.parts.iter().filter(|part| !is_commentary(part))) {
            _ if self.is_void() => String::new(),
            answer if answer.is_empty() => self.text(),
            answer => answer,
        }
    }

    /// One outcome for each call.
    pub fn outcomes(&self) -> &[Outcome] {
        &self.outcomes
    }
}

/// The outcome of a call whose end nobody saw.
pub(super) fn lost(call: &Call) -> Outcome {
    let (status, output) = interrupted();
    Outcome::new(call, status, output)
}

/// A provider that is sent broken arguments refuses this request and all that follow.
pub(super) fn replayable(call: Call) -> Call {
    let arguments = arguments::object(&call.arguments).unwrap_or_else(|| "{}".to_owned());
    Call { arguments, withheld: Some(Withheld::Recorded), ..call }
}
