//! A history that a provider accepts, whatever happened on the way.

use std::collections::HashSet;

use smol_str::{SmolStr, format_smolstr};

use super::response::{Part, Wire, text_of};
use super::{Format, Response, StopReason};
use crate::arguments;
use crate::call::{Call, Outcome, Status, Withheld};
use crate::session::LOST;

/// The messages between a user and a model.
///
/// It is valid at every moment: each call has a distinct id, an object as its arguments, and one
/// outcome. It can be sent in any [`Format`], whichever it began in.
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
    /// The format that the wire JSON of the parts is in.
    pub(super) format: Option<Format>,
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
            format: None,
            parts,
            calls: Vec::new(),
            outcomes: Vec::new(),
            stop_reason: StopReason::End,
        });
    }

    /// Adds a model's message. Until [`Conversation::set_outcomes`], its calls count as
    /// [interrupted](Status::Interrupted), which is the truth if the program stops in between.
    pub fn push_response(&mut self, response: &Response) {
        let Response { format, parts, calls, stop_reason, .. } = response.clone();
        let outcomes = calls.iter().map(lost).collect();
        self.push(Message {
            role: Role::Assistant,
            format,
            parts,
            calls: calls.into_iter().map(replayable).collect(),
            outcomes,
            stop_reason,
        });
    }

    /// Records the outcomes of the calls in the model's latest message, by position.
    ///
    /// # Panics
    ///
    /// Unless there is exactly one outcome for each of those calls.
    pub fn set_outcomes(&mut self, outcomes: impl IntoIterator<Item = Outcome>) {
        let latest = self.messages.iter_mut().rfind(|message| message.role == Role::Assistant);
        let slots = latest.map_or(&mut [][..], |message| &mut message.outcomes);
        let outcomes = Vec::from_iter(outcomes);
        assert_eq!(outcomes.len(), slots.len(), "each call of the latest response needs one outcome");
        for (slot, outcome) in slots.iter_mut().zip(outcomes) {
            // Repairs are not saved, and a conversation is the same before and after saving.
            *slot = Outcome { id: std::mem::take(&mut slot.id), repairs: Vec::new(), ..outcome };
        }
    }

    fn push(&mut self, mut message: Message) {
        for (call, outcome) in message.calls.iter_mut().zip(&mut message.outcomes) {
            call.id = self.ids.take(&call.id);
            outcome.id.clone_from(&call.id);
        }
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

    /// One outcome for each call.
    pub fn outcomes(&self) -> &[Outcome] {
        &self.outcomes
    }
}

/// The outcome of a call whose end nobody saw.
pub(super) fn lost(call: &Call) -> Outcome {
    Outcome::new(call, Status::Interrupted, LOST)
}

/// A provider that is sent broken arguments refuses this request and all that follow.
pub(super) fn replayable(call: Call) -> Call {
    let arguments = match arguments::object(&call.arguments) {
        Some((_, false)) => call.arguments,
        Some((repaired, true)) => repaired.to_string(),
        None => "{}".to_owned(),
    };
    Call { arguments, withheld: Some(Withheld::Recorded), ..call }
}

/// The call ids that are taken.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Ids(HashSet<SmolStr>);

impl Ids {
    /// Takes `wanted`, or a new id if that is empty or taken.
    pub(super) fn take(&mut self, wanted: &str) -> SmolStr {
        let (mut id, mut number) = (SmolStr::new(wanted), self.0.len());
        while id.is_empty() || !self.0.insert(id.clone()) {
            number += 1;
            // Mistral accepts exactly nine letters and digits.
            id = format_smolstr!("call{number:05}");
        }
        id
    }
}
