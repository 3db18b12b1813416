//! What an agent says about its latest message.

use std::collections::HashMap;
use std::sync::Arc;

use super::watch::Watch;
use super::{Feed, RunEvent};
use crate::call::Checkpoint;
use crate::llm::{Conversation, Delta, Response, Role};
use crate::session::{Session, Turn};

/// Dropping it ends the subscriptions.
#[derive(Default)]
pub(in crate::llm) struct Reporter {
    pub(in crate::llm) feed: Arc<Feed>,
    /// Present from when a message is asked for, or its calls go on, until they [settle](Self::settle). Absent if
    /// nobody was listening then.
    watch: Option<Arc<Watch>>,
    /// Present while that message is not whole.
    arriving: Option<Arriving>,
}

#[derive(Default)]
struct Arriving {
    /// How many calls are whole.
    calls: usize,
    /// What has been shown of the later ones, by their positions.
    shown: HashMap<usize, String>,
}

impl Reporter {
    /// Opens the turn for a message that is being asked for. One that was arriving is void.
    pub(in crate::llm) fn open(&mut self, view: &Session) -> Turn {
        if !self.void() {
            self.feed.say(|| RunEvent::MessageStarted {});
        }
        let turn = self.watched(view.clone(), None).streaming_turn();
        self.watch.iter().for_each(|watch| _ = watch.key.set(turn.key()));
        self.arriving = Some(Arriving::default());
        turn
    }

    /// Tells a piece of the message. A call is submitted after this.
    pub(in crate::llm) fn piece(&mut self, delta: &Delta) {
        let (Some(watch), Some(Arriving { calls, shown })) = (&self.watch, &mut self.arriving) else { return };
        let arguments = |index, name: &str, text: &str| {
            self.feed.say(|| RunEvent::Arguments { id: watch.id(index), name: name.into(), text: text.into() });
        };
        match delta {
            Delta::Text(text) => self.feed.say(|| RunEvent::Text { text: text.clone() }),
            Delta::Reasoning(text) => self.feed.say(|| RunEvent::Reasoning { text: text.clone() }),
            Delta::Arguments { index, name, text } if index >= calls => {
                *shown.entry(*index).or_default() += text;
                arguments(*index, name, text);
            }
            Delta::Call(call) => {
                let shown = shown.remove(calls).unwrap_or_default();
                let rest = call.arguments().strip_prefix(&shown).filter(|rest| !rest.is_empty() || shown.is_empty());
                rest.into_iter().for_each(|rest| arguments(*calls, call.name(), rest));
                *calls += 1;
            }
            Delta::Arguments { .. } | Delta::Restart => {}
        }
    }

    /// The message is whole, and has joined the conversation.
    pub(in crate::llm) fn whole(&mut self, response: &Response) {
        self.arriving = None;
        self.feed.say(|| RunEvent::MessageEnded { stop_reason: response.stop_reason });
    }

    /// The view in which the calls of a new message are to run, or those of `checkpoint`.
    pub(in crate::llm) fn watched(&mut self, view: Session, checkpoint: Option<&Checkpoint>) -> Session {
        if !self.feed.is_heard() {
            return view;
        }
        let watch = Arc::new(Watch::new(self.feed.clone(), &view, checkpoint.map_or(&[], Checkpoint::outcomes)));
        checkpoint.into_iter().for_each(|checkpoint| _ = watch.key.set(checkpoint.key));
        view.heard_by(self.watch.insert(watch).clone())
    }

    /// Brings the readers up to `conversation`, now that nothing more happens to its calls.
    pub(in crate::llm) fn settle(&mut self, conversation: &Conversation) {
        self.void();
        let Some(watch) = self.watch.take() else { return };
        let latest = conversation.messages().iter().rfind(|message| message.role == Role::Assistant);
        let outcomes = conversation.checkpoint().map(Checkpoint::outcomes).or(latest.map(|latest| latest.outcomes()));
        watch.close(outcomes.unwrap_or_default());
    }

    /// Takes back the message that is arriving, and returns whether there was one.
    fn void(&mut self) -> bool {
        let was_arriving = self.arriving.take().is_some();
        if was_arriving {
            self.watch.take().inspect(|watch| watch.void());
            self.feed.say(|| RunEvent::Restart {});
        }
        was_arriving
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        self.feed.close();
    }
}
