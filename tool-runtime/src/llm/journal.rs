//! The changes of a conversation, as a journal stores them.
//!
//! Every later release must read what these types write, and any change to them is a new version of journals.

use serde::{Deserialize, Serialize};

use super::Conversation;
use crate::call::SavedEntry;
use crate::store::{Contents, Error};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Change {
    /// Adds these messages.
    Messages(Conversation),
    /// Takes the place of all the messages so far.
    History(Conversation),
    /// Replaces an entry in the checkpoint of the last message.
    Call { index: usize, entry: Box<SavedEntry> },
    /// Ends the calls that are pending.
    Cancel,
}

/// The conversation of an [agent's journal](super::Agent::with_journal), as it stands.
impl TryFrom<&Contents> for Conversation {
    type Error = Error;

    fn try_from(contents: &Contents) -> Result<Self, Error> {
        let mut conversation = Self::new();
        for (number, change) in contents.conversation.iter().enumerate() {
            let damaged = |error| Error::damaged(format!("change {number} of its conversation: {error}"));
            apply(&mut conversation, change.get()).map_err(damaged)?;
        }
        Ok(conversation)
    }
}

fn apply(conversation: &mut Conversation, change: &str) -> Result<(), Box<dyn std::error::Error>> {
    match serde_json::from_str(change)? {
        Change::Messages(more) => conversation.extend(more.messages().iter().cloned()),
        Change::History(history) => *conversation = history,
        Change::Call { index, entry } => {
            conversation.checkpoint().filter(|turn| index < turn.calls().len()).ok_or("it names no pending call")?;
            conversation.set_entry(index, entry.load()?);
        }
        Change::Cancel => _ = conversation.cancel(),
    }
    Ok(())
}
