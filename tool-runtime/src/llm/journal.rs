//! The changes of a conversation, as a journal stores them.
//!
//! Every later release must read what these types write, and any change to them is a new version of journals.

use serde::{Deserialize, Serialize};

use super::{Conversation, Usage};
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
    /// The tokens of one more response. They outlast any change of the messages.
    Usage(#[serde(with = "SavedUsage")] Usage),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Usage", deny_unknown_fields)]
struct SavedUsage {
    input_tokens: u64,
    cached_input_tokens: u64,
    cache_write_tokens: u64,
    output_tokens: u64,
    reasoning_tokens: u64,
}

impl Contents {
    /// The conversation of an [agent](super::Agent::with_journal), as it stands. It is empty if the journal has none.
    ///
    /// A call that has started and not ended shows as interrupted, whether its holder has died or is still at work.
    ///
    /// # Errors
    ///
    /// If it is damaged.
    pub fn conversation(&self) -> Result<Conversation, Error> {
        replay(self).map(|(conversation, _)| conversation)
    }

    /// The [tokens](super::Agent::usage) of all the responses that any agent has had on the journal.
    ///
    /// # Errors
    ///
    /// If its conversation is damaged.
    pub fn usage(&self) -> Result<Usage, Error> {
        replay(self).map(|(_, steps)| Usage::total(&steps))
    }
}

/// The conversation in a journal, and the tokens of each response that it has ever had.
pub(super) fn replay(contents: &Contents) -> Result<(Conversation, Vec<Usage>), Error> {
    let (mut conversation, mut usage) = Default::default();
    for (number, change) in contents.changes.iter().enumerate() {
        let damaged = |error| Error::damaged(format!("change {number} of its conversation: {error}"));
        apply(&mut conversation, &mut usage, change.get()).map_err(damaged)?;
    }
    Ok((conversation, usage))
}

fn apply(
    conversation: &mut Conversation,
    usage: &mut Vec<Usage>,
    change: &str,
) -> Result<(), Box<dyn std::error::Error>> {
    match serde_json::from_str(change)? {
        Change::Messages(more) => conversation.extend(more.messages().iter().cloned()),
        Change::History(history) => *conversation = history,
        Change::Call { index, entry } => {
            conversation.checkpoint().filter(|turn| index < turn.calls().len()).ok_or("it names no pending call")?;
            conversation.set_entry(index, entry.load()?);
        }
        Change::Cancel => _ = conversation.cancel(),
        Change::Usage(step) => usage.push(step),
    }
    Ok(())
}
