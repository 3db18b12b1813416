//! What a run ends with.

use crate::llm::{Conversation, Message, StopReason, Usage};

/// The message with which a model ended its work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    text: String,
    stop_reason: StopReason,
    usage: Usage,
}

impl Reply {
    /// The reply that `conversation` ends with, if any, with the text of the pauses before it.
    pub(super) fn of(conversation: &Conversation, usage: Usage) -> Option<Self> {
        let (last, earlier) = conversation.messages().split_last().filter(|(last, _)| last.is_reply())?;
        let paused = earlier.rsplit(|message| message.stop_reason != StopReason::Paused).next().unwrap_or_default();
        if paused.iter().rev().take_while(|start| start.is_continued()).any(|start| !start.calls.is_empty()) {
            // The model has yet to see the results of the calls that its message began with.
            return None;
        }
        let text = paused.iter().chain([last]).map(Message::answer).collect();
        Some(Self { text, stop_reason: last.stop_reason, usage })
    }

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
