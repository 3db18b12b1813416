//! A conversation as the events that would have drawn it.

use super::RunEvent;
use crate::call::{Checkpoint, Status};
use crate::llm::{Conversation, Message, Role};

impl Conversation {
    /// The messages as [events](crate::llm::Agent::events), so that an interface draws a history as it draws a run. They begin
    /// with [`RunEvent::HistoryReplaced`].
    ///
    /// A conversation keeps no times, claims, usage, reasoning or calls of sub-agents. The calls of a paused message
    /// have the ids that later events give them. The others have their ids and arguments as the conversation has them, and
    /// so as they were before any repair or edit.
    pub fn events(&self) -> impl Iterator<Item = RunEvent> {
        let awaiting = self.checkpoint().into_iter().flat_map(RunEvent::awaiting);
        let history = Vec::from_iter(self.messages().iter().flat_map(events).chain(awaiting));
        [RunEvent::HistoryReplaced { length: history.len() }].into_iter().chain(history)
    }
}

fn events(message: &Message) -> Vec<RunEvent> {
    if message.role == Role::User {
        return vec![RunEvent::prompt(message)];
    }
    let checkpoint = message.checkpoint.as_deref();
    let id =
        |index: usize| checkpoint.map_or_else(|| message.calls[index].id().to_owned(), |turn| turn.key.of_call(index));
    let mut events = vec![RunEvent::MessageStarted {}];
    events.extend(Some(message.text()).filter(|text| !text.is_empty()).map(|text| RunEvent::Text { text }));
    for (index, call) in message.calls.iter().enumerate() {
        let [name, text] = [call.name(), call.arguments()].map(str::to_owned);
        events.push(RunEvent::Arguments { id: id(index), name, text });
        let call = checkpoint.map_or(call, |turn| turn.call(index));
        let [name, arguments] = [call.name(), call.arguments()].map(str::to_owned);
        let (parent, claims, behind, time) = Default::default();
        events.push(RunEvent::CallQueued { id: id(index), parent, name, arguments, claims, behind, time });
    }
    events.push(RunEvent::MessageEnded { stop_reason: message.stop_reason });
    let outcomes = checkpoint.map_or(message.outcomes(), Checkpoint::outcomes).iter().enumerate();
    let ended = outcomes.filter(|(_, outcome)| outcome.status != Status::Pending);
    events.extend(ended.map(|(index, outcome)| RunEvent::ended(id(index), outcome, None)));
    events
}
