//! A history that a provider accepts, whatever happened on the way.

use std::collections::HashSet;
use std::ops::Range;

use super::ids::Ids;
use super::message::{Message, Role, lost, replayable};
use super::{Prompt, Response};
use crate::call::{Call, Checkpoint, Entry, Outcome, Stage};

/// The messages between a user and a model.
///
/// It is valid at every moment: each call has a distinct id, an object as its arguments, and one
/// outcome. It can be sent in any [`Format`](super::Format), whichever it began in.
///
/// The calls of its last message may be [pending](crate::Status::Pending), and an [`Agent`](super::Agent) goes on with them.
/// Any new message cancels them.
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
    /// None but the last has a call that is pending.
    messages: Vec<Message>,
    pub(super) ids: Ids,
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
    pub fn push_user(&mut self, prompt: impl Into<Prompt>) {
        self.push(Message::of_user(prompt.into()));
    }

    /// Adds a model's message. Until [`Conversation::set_outcomes`], its calls count as
    /// [interrupted](crate::Status::Interrupted), which is the truth if the program stops in between.
    pub fn push_response(&mut self, response: &Response) {
        let Response { origin, parts, calls, stop_reason, .. } = response.clone();
        let outcomes = calls.iter().map(lost).collect();
        let calls = calls.into_iter().map(replayable).collect();
        self.push(Message { calls, outcomes, ..Message::new(Role::Assistant, origin, parts, stop_reason) });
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
        let is_last = self.messages.last().is_some_and(|last| last.role == Role::Assistant);
        let mut latest = self.messages.iter_mut().rfind(|message| message.role == Role::Assistant);
        let slots = latest.as_mut().map_or(&mut [][..], |message| &mut message.outcomes);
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
            *slot = Outcome { id, output, repairs: Box::default(), ..outcome };
            if !is_last {
                slot.cancel();
            }
        }
        latest.into_iter().for_each(|message| message.checkpoint = None);
    }

    /// The calls that await a [resolution](super::Agent::resolve).
    ///
    /// Each has its [idempotency key](crate::CallHandle::idempotency_key) as its id from now on, since a model may use
    /// one id again and again. So a resolution that comes late can never reach another call.
    pub fn awaiting(&self) -> impl Iterator<Item = &Call> {
        self.checkpoint().into_iter().flat_map(Checkpoint::awaiting).map(|(_, call)| call)
    }

    pub(super) fn checkpoint(&self) -> Option<&Checkpoint> {
        self.messages.last()?.checkpoint.as_deref()
    }

    /// Records how the calls of the last message stand. They are those of `checkpoint`.
    pub(super) fn set_checkpoint(&mut self, checkpoint: Checkpoint) {
        let last = self.messages.last_mut().expect("a turn has its message");
        last.checkpoint = Some(Box::new(checkpoint));
        let calls = 0..last.calls.len();
        calls.clone().for_each(|index| last.set_id(index, last.calls[index].id.clone()));
        self.follow(calls);
    }

    /// Changes the checkpoint, and returns the entry as it is there. Returns `None` if that is nothing new.
    pub(super) fn set_entry(&mut self, index: usize, entry: Entry) -> Option<Entry> {
        let checkpoint = self.messages.last_mut()?.checkpoint.as_mut()?;
        let entry = checkpoint.set(index, entry).then(|| checkpoint.entry(index))?;
        self.follow(index..index + 1);
        Some(entry)
    }

    /// Ends the calls that are pending, and returns whether there were any.
    pub(super) fn cancel(&mut self) -> bool {
        self.messages.last_mut().is_some_and(Message::cancel)
    }

    /// Has these calls of the last message agree with its checkpoint.
    fn follow(&mut self, calls: Range<usize>) {
        let Some(last) = self.messages.last_mut() else { return };
        for index in calls {
            let awaits = |checkpoint: &&Checkpoint| checkpoint.standings()[index].stage == Stage::Awaiting;
            let key = last.checkpoint.as_deref().filter(awaits).map(|checkpoint| checkpoint.key.of_call(index));
            if let Some(key) = key.filter(|key| *key != last.calls[index].id) {
                let id = self.ids.take(&key);
                match last.origin.format {
                    Some(_) => _ = last.model_ids.insert(id.clone(), last.calls[index].id.clone()),
                    None => self.ids.free(&last.calls[index].id),
                }
                last.set_id(index, id);
            }
            last.show(index);
        }
        self.ids.commit();
        last.checkpoint.take_if(|checkpoint| checkpoint.is_done());
    }

    pub(super) fn push(&mut self, mut message: Message) {
        self.cancel();
        let mut model_ids = std::mem::take(&mut message.model_ids);
        for index in 0..message.calls.len() {
            let (own, id) = (model_ids.remove(&message.calls[index].id), self.ids.take(&message.calls[index].id));
            message.model_ids.extend(own.map(|own| (id.clone(), self.ids.take(&own))));
            message.set_id(index, id);
        }
        let calls = 0..message.calls.len();
        self.messages.push(message);
        self.follow(calls);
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
