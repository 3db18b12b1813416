//! An agent's conversation, and those who are told of each change: a journal, and a listener.

use std::future::pending;

use crate::call::{Call, Checkpoint, Entry, Resolution, ResolveError};
use crate::llm::journal::{Change, replay};
use crate::llm::{Conversation, Error, Message, Response, Usage};
use crate::session::Keeper;
use crate::store::{self, Journal, Writer};

pub(super) type Listener =
    dyn FnMut(&Conversation) -> Result<(), Box<dyn std::error::Error + Send + Sync>> + Send + Sync;

pub(super) struct History {
    pub(super) conversation: Conversation,
    /// One for each response, also of those that have left the conversation. `usage` is their sum.
    pub(super) step_usage: Vec<Usage>,
    pub(super) usage: Usage,
    pub(super) listener: Box<Listener>,
    /// The listener has not seen the conversation as it is, or has failed on it.
    is_unseen: bool,
    /// It has been given each change of the conversation, though not all may be saved.
    journal: Option<Writer>,
    /// Why the journal's conversation cannot be read. Nothing is saved to it then.
    damage: Option<String>,
}

impl History {
    pub(super) fn new() -> Self {
        Self {
            conversation: Conversation::new(),
            step_usage: Vec::new(),
            usage: Usage::default(),
            listener: Box::new(|_| Ok(())),
            is_unseen: false,
            journal: None,
            damage: None,
        }
    }

    /// Goes on from the journal's conversation. If it has none, it gets this one.
    pub(super) fn attach(&mut self, Journal { contents, writer, .. }: Journal) {
        (self.journal, self.damage) = (Some(writer), None);
        match replay(&contents) {
            Ok(_) if contents.changes.is_empty() => {
                self.replace(self.conversation.clone());
                self.step_usage.clone().into_iter().for_each(|step| self.record(|| Change::Usage(step)));
            }
            Ok((conversation, step_usage)) => {
                self.usage = Usage::total(&step_usage);
                (self.conversation, self.step_usage) = (conversation, step_usage);
            }
            Err(store::Error::Damaged { reason }) => self.damage = Some(reason),
            Err(other) => self.damage = Some(other.to_string()),
        }
    }

    pub(super) fn has_journal(&self) -> bool {
        self.journal.is_some()
    }

    pub(super) fn replace(&mut self, conversation: Conversation) {
        if !(self.conversation.messages().is_empty() && conversation.messages().is_empty()) {
            self.record(|| Change::History(conversation.clone()));
        }
        self.conversation = conversation;
    }

    /// For a change that no journal is to hear of.
    pub(super) fn change(&mut self) -> &mut Conversation {
        self.is_unseen = true;
        &mut self.conversation
    }

    pub(super) fn push_user(&mut self, prompt: Message) {
        self.change().push(prompt);
        self.record_last();
    }

    /// With a journal, a response that has calls has a `checkpoint`.
    pub(super) fn push_response(&mut self, response: &Response, checkpoint: Option<Checkpoint>) {
        self.change().push_response(response);
        checkpoint.into_iter().for_each(|checkpoint| self.conversation.set_checkpoint(checkpoint));
        self.record_last();
        self.usage += response.usage;
        self.step_usage.push(response.usage);
        self.record(|| Change::Usage(response.usage));
    }

    /// Ends the calls that are pending.
    pub(super) fn cancel(&mut self) {
        if self.conversation.cancel() {
            self.is_unseen = true;
            self.record(|| Change::Cancel);
        }
    }

    pub(super) async fn resolve(&mut self, id: &str, resolution: Resolution) -> Result<(), Error> {
        self.writer()?;
        let position = |calls: &[Call]| calls.iter().position(|call| call.id() == id);
        let Some((checkpoint, index)) =
            self.conversation.checkpoint().and_then(|turn| Some((turn, position(turn.calls())?)))
        else {
            let has_ended = self.conversation.messages().iter().any(|message| position(message.calls()).is_some());
            return Err(if has_ended { ResolveError::AlreadyResolved } else { ResolveError::UnknownCall }.into());
        };
        let resolved = checkpoint.resolved(index, resolution)?;
        if let Some(writer) = &mut self.journal {
            let note = |entry: Entry| {
                move |writer: &mut Writer| writer.note(&Change::Call { index, entry: Box::new(entry.into()) })
            };
            writer.save_or_undo(note(resolved.clone()), note(checkpoint.entry(index))).await?;
        }
        self.change().set_entry(index, resolved);
        Ok(())
    }

    /// Makes sure that the journal is held, if there is one, and returns a future that ends when it may not be.
    pub(super) async fn hold(&mut self) -> Result<impl Future<Output = Error> + use<>, Error> {
        let lost = match self.writer()? {
            Some(writer) => Some(writer.hold().await?),
            None => None,
        };
        Ok(async {
            let Some(lost) = lost else { return pending().await };
            lost.await.into()
        })
    }

    /// Shows the listener the conversation, unless it has seen it as it is.
    pub(super) fn show(&mut self) -> Result<(), Error> {
        if self.is_unseen {
            (self.listener)(&self.conversation).map_err(Error::Other)?;
            self.is_unseen = false;
        }
        Ok(())
    }

    fn writer(&mut self) -> Result<Option<&mut Writer>, store::Error> {
        self.damage.as_ref().map_or(Ok(self.journal.as_mut()), |reason| Err(store::Error::damaged(reason)))
    }

    fn record_last(&mut self) {
        let last = self.conversation.messages().last().filter(|_| self.has_journal()).cloned();
        self.record(|| Change::Messages(last.into_iter().collect()));
    }

    fn record(&mut self, change: impl FnOnce() -> Change) {
        if let Some(writer) = &mut self.journal {
            writer.note(&change());
        }
    }
}

impl Keeper for History {
    type Error = Error;

    fn note(&mut self, index: usize, entry: Entry) {
        if let Some(entry) = self.conversation.set_entry(index, entry) {
            self.is_unseen = true;
            self.record(|| Change::Call { index, entry: Box::new(entry.into()) });
        }
    }

    async fn save(&mut self) -> Result<(), Error> {
        if let Some(writer) = self.writer()? {
            writer.save().await?;
        }
        self.show()
    }
}
