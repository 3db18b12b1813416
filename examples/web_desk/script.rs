//! A stand-in for a model. It decides from the conversation alone, so it goes on after a restart as a real one would.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;
use tool_runtime::llm::{Delta, Error, Message, Model, Request, Response, Role};
use tool_runtime::{Call, Status};

pub struct Script {
    /// The time between two fragments.
    pub pace: Duration,
}

impl Model for Script {
    async fn respond(&self, request: Request<'_>, on_delta: &mut (dyn FnMut(Delta) + Send)) -> Result<Response, Error> {
        let messages = request.conversation.messages();
        let since = messages.iter().rposition(|message| message.role() == Role::User).unwrap_or_default();
        let (text, calls) = next(&messages[since], &messages[since + 1..]);
        for word in text.split_inclusive(' ') {
            sleep(self.pace).await;
            on_delta(Delta::Text(word.to_owned()));
        }
        for (index, call) in calls.iter().enumerate() {
            for text in call.arguments().split_inclusive(':') {
                on_delta(Delta::Arguments { index, name: call.name().to_owned(), text: text.to_owned() });
                sleep(self.pace).await;
            }
            on_delta(Delta::Call(call.clone()));
        }
        Ok(Response::new(text, calls))
    }
}

/// The message that follows `prompt` and those `since`.
fn next(prompt: &Message, since: &[Message]) -> (String, Vec<Call>) {
    let call = |name, arguments: Value| Call::new("", name, arguments.to_string());
    let words = prompt.text().to_lowercase();
    let numbers = words.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse::<u32>().ok());
    let ids = Vec::from_iter(numbers.filter(|_| words.contains("ticket") || words.contains("refund")).take(4));
    let Some((last, earlier)) = since.split_last() else {
        let seen =
            prompt.attachments().first().map(|file| format!("I have your picture, of {} bytes. ", file.data().len()));
        let text = match ids.is_empty() {
            true => format!("I am a script, and “{}” is beyond me. Try “Refund tickets 1 and 2”.", prompt.text()),
            false => "Let me look that up.".to_owned(),
        };
        return (seen.unwrap_or_default() + &text, ids.iter().map(|id| call("ticket", json!({ "id": id }))).collect());
    };
    let mut calls = [Vec::new(), Vec::new(), Vec::new()];
    let found =
        ids.iter().zip(last.outcomes()).filter(|(_, ticket)| earlier.is_empty() && ticket.status() == Status::Ok);
    for (id, ticket) in found {
        let field = |name| ticket.text().split("; ").find_map(|field| field.strip_prefix(name)).unwrap_or_default();
        calls[0].push(call("track", json!({ "parcel": field("parcel ") })));
        if words.contains("refund") {
            calls[1].push(call("refund", json!({ "id": id, "cents": field("paid ").parse::<u32>().ok() })));
            calls[2].push(call("ticket", json!({ "id": id })));
        }
    }
    if !calls[0].is_empty() {
        let refunds = if calls[1].is_empty() { "" } else { ", pay the money back, and check that it is booked" };
        return (format!("I will ask the carrier{refunds}."), calls.concat());
    }
    let shown = last.outcomes().iter().filter(|outcome| outcome.name() != "track" || !words.contains("refund"));
    let lines = shown.map(|outcome| format!("\n• {}", outcome.text()));
    (lines.fold("Here is how things stand:".to_owned(), |all, line| all + &line), Vec::new())
}
