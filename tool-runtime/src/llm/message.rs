//! One message of a conversation, with what has come of its calls.

use std::collections::BTreeMap;

use smol_str::SmolStr;

use super::response::{CONTINUATION, Origin, Part, Wire, text_of};
use super::{Attachment, Prompt, StopReason};
use crate::arguments;
use crate::call::{Attempt, Call, Checkpoint, Outcome, Stage, Status, Withheld, interrupted};

/// Who wrote a [`Message`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// The user.
    User,
    /// The model.
    Assistant,
}

/// One message of a [`Conversation`](super::Conversation), with the outcomes of its calls.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub(super) role: Role,
    pub(super) origin: Origin,
    pub(super) parts: Vec<Part>,
    /// Empty unless it is a user's.
    pub(super) attachments: Vec<Attachment>,
    pub(super) calls: Vec<Call>,
    pub(super) outcomes: Vec<Outcome>,
    pub(super) stop_reason: StopReason,
    /// Present only while some call has not ended. It has the same ids, and the outcomes [follow](Self::show) from it.
    pub(super) checkpoint: Option<Box<Checkpoint>>,
    /// For each call that has got a new id by awaiting, the one that it came with. Its own provider is sent that, since
    /// some refuse a message that was changed.
    pub(super) model_ids: BTreeMap<SmolStr, SmolStr>,
}

impl Message {
    /// A message without calls.
    pub(super) fn new(role: Role, origin: Origin, parts: Vec<Part>, stop_reason: StopReason) -> Self {
        let (attachments, calls, outcomes, checkpoint, model_ids) = Default::default();
        Self { role, origin, parts, attachments, calls, outcomes, stop_reason, checkpoint, model_ids }
    }

    pub(super) fn of_user(Prompt { text, attachments }: Prompt) -> Self {
        let parts = vec![Part::Text(text, Wire::new())];
        Self { attachments, ..Self::new(Role::User, Origin::default(), parts, StopReason::End) }
    }

    /// Who wrote it.
    pub fn role(&self) -> Role {
        self.role
    }

    /// The text, without reasoning.
    pub fn text(&self) -> String {
        text_of(&self.parts)
    }

    /// The images and documents of a user's message, in order.
    pub fn attachments(&self) -> &[Attachment] {
        &self.attachments
    }

    /// Whether a user has sent nothing.
    pub(super) fn is_blank(&self) -> bool {
        self.role == Role::User && self.attachments.is_empty() && self.text().trim().is_empty()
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

    pub(super) fn set_id(&mut self, index: usize, id: SmolStr) {
        (self.calls[index].id, self.outcomes[index].id) = (id.clone(), id.clone());
        self.checkpoint.iter_mut().for_each(|checkpoint| checkpoint.set_id(index, id.clone()));
    }

    /// Gives the call at `index` the outcome that the checkpoint has. One that was started counts as interrupted, which
    /// is the truth if the program stops now.
    pub(super) fn show(&mut self, index: usize) {
        let Some(checkpoint) = &self.checkpoint else { return };
        let (standing, mut outcome) = (&checkpoint.standings()[index], checkpoint.outcomes()[index].clone());
        let is_started = matches!(standing.attempt, Some(Attempt::Repeatable | Attempt::Final));
        if is_started && standing.stage != Stage::Awaiting {
            (outcome.status, outcome.output) = interrupted();
        }
        self.outcomes[index] = Outcome { repairs: Box::default(), ..outcome };
    }

    /// Ends the calls that are pending, as their resolutions say or else as cancelled. Returns whether there were any.
    pub(super) fn cancel(&mut self) -> bool {
        let checkpoint = self.checkpoint.take();
        let was_paused = checkpoint.is_some() || self.outcomes.iter().any(|outcome| outcome.status == Status::Pending);
        for (index, outcome) in self.outcomes.iter_mut().enumerate() {
            match checkpoint.as_ref().and_then(|checkpoint| checkpoint.standings()[index].answer()) {
                Some((status, output)) => (outcome.status, outcome.output) = (status, output.into_stored()),
                None => outcome.cancel(),
            }
        }
        was_paused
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
