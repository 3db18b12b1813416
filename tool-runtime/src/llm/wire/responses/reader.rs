//! Reads the events of a Responses stream, or its whole response.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use crate::call::Withheld;
use crate::llm::reading::{Draft, Kind, Reader, Route, restore, take_arguments, take_text};
use crate::llm::response::Wire;
use crate::llm::wire::{items, object, openai_usage, string, take};
use crate::llm::{Error, StopReason};

pub(super) const CUSTOM_CALL: &str = "custom_tool_call";

const ITEM: Route = Route(&[("arguments", Route::END)]);
pub(super) const ROUTE: Route =
    Route(&[("arguments", Route::END), ("item", ITEM), ("output", ITEM), ("response", Route(&[("output", ITEM)]))]);

/// Each `usize` is the position of a piece.
#[derive(Default)]
pub(super) struct Events {
    /// By `output_index`, and by item id for the servers that send no index.
    pieces: HashMap<String, usize>,
    /// Those whose item has come in its final form.
    done: HashSet<usize>,
    refused: bool,
    sequence: Option<u64>,
    /// An event was missing, repeated, out of place or unknown, so fragments alone prove nothing.
    is_suspect: bool,
    /// A second call has begun under the index of another.
    reuses_index: bool,
}

impl Reader for Events {
    fn read(&mut self, mut event: Value, draft: &mut Draft) -> Result<(), Error> {
        if let Some(number) = event["sequence_number"].as_u64() {
            // Some servers give every event the number 0.
            self.is_suspect |= self.sequence.replace(number).is_some_and(|last| last != number.saturating_sub(1));
        }
        let index = event["output_index"].as_u64();
        let keys = [&event["output_index"], &event["item_id"], &event["item"]["id"], &event["item"]["call_id"]];
        let keys: Vec<_> = keys.into_iter().filter(|key| !key.is_null() && **key != "").map(Value::to_string).collect();
        let known = keys.iter().take(if index.is_some() { 1 } else { keys.len() }).find_map(|key| self.pieces.get(key));
        let known = known.copied();
        let of_kind = |kind| known.filter(|&piece| draft.pieces[piece].kind == kind);
        let (text, call) = (of_kind(Kind::Text), of_kind(Kind::Call));
        let piece = match string(&event["type"]).to_owned().trim_start_matches("response.") {
            "created" if !draft.pieces.is_empty() && draft.is_other_response(&event["response"]["id"]) => {
                return Err(Error::garbled("a second `response.created` came in an open response"));
            }
            "created" => {
                draft.name(&event["response"]["id"], &event["response"]["model"]);
                return Ok(());
            }
            stage @ ("output_item.added" | "output_item.done") => {
                let (item, done) = (take(&mut event, "/item").unwrap_or_default(), stage.ends_with("done"));
                let known = self.known(&item, known, done, draft);
                self.item(item, known, index, done, draft)?
            }
            "output_text.delta" | "refusal.delta" => {
                let piece = text.unwrap_or_else(|| draft.open(Kind::Text, Wire::new()));
                draft.push_text(piece, string(&event["delta"]));
                piece
            }
            stage @ ("reasoning_summary_text.delta" | "reasoning_text.delta" | "reasoning_summary_part.added") => {
                let is_next_part = stage.ends_with("added") && event["summary_index"].as_u64() > Some(0);
                draft.push_reasoning(if is_next_part { "\n\n" } else { string(&event["delta"]) }, false);
                self.is_suspect |= call.is_some();
                return Ok(());
            }
            stage @ ("function_call_arguments.delta"
            | "function_call_arguments.done"
            | "custom_tool_call_input.delta"
            | "custom_tool_call_input.done") => {
                let latest = draft.calls().last().copied().filter(|_| keys.is_empty());
                let piece = call.or(latest).map_or_else(|| draft.open_call(index), Ok)?;
                let (call, mut event) = (&mut draft.pieces[piece], object(event));
                let [name, delta] = ["name", "delta"].map(|key| take_text(&mut event, key));
                match (stage.starts_with("custom"), stage.ends_with("done")) {
                    (false, false) => call.arguments.push(&delta),
                    (false, true) => call.state("", &name, &take_arguments(&mut event, "arguments")),
                    (true, false) => call.arguments.push_text(&delta),
                    (true, true) => call.state_text("", &name, &take_text(&mut event, "input")),
                }
                piece
            }
            status @ ("completed" | "incomplete" | "failed" | "cancelled") => {
                return self.end(status, take(&mut event, "/response").unwrap_or_default(), draft);
            }
            "" if event["output"].is_array() => return self.end("completed", event, draft),
            _ => {
                self.is_suspect |= call.is_some();
                return Ok(());
            }
        };
        self.pieces.extend(keys.into_iter().map(|key| (key, piece)));
        Ok(())
    }
}

fn kind(item: &Value) -> Kind {
    match string(&item["type"]) {
        "message" => Kind::Text,
        "function_call" | CUSTOM_CALL => Kind::Call,
        _ => Kind::Opaque,
    }
}

impl Events {
    /// The piece that an event's item is, given the one that its keys lead to.
    fn known(&mut self, item: &Value, found: Option<usize>, done: bool, draft: &Draft) -> Option<usize> {
        let found = found.filter(|&piece| draft.pieces[piece].kind == kind(item))?;
        let is_other = match kind(item) {
            Kind::Call => {
                let piece = &draft.pieces[found];
                !piece.name.is_empty() && piece.id != string(&item["call_id"]) && (!done || self.done.contains(&found))
            }
            _ => !done,
        };
        self.reuses_index |= is_other && kind(item) == Kind::Call;
        (!is_other).then_some(found)
    }

    fn item(
        &mut self,
        item: Value,
        known: Option<usize>,
        index: Option<u64>,
        done: bool,
        draft: &mut Draft,
    ) -> Result<usize, Error> {
        let position = match (known, kind(&item)) {
            (Some(piece), _) if !done && self.done.contains(&piece) => return Ok(piece),
            (Some(piece), _) => piece,
            (None, Kind::Call) => draft.open_call(index)?,
            (None, kind) => draft.open(kind, Wire::new()),
        };
        self.done.extend(done.then_some(position));
        let content = item["content"].as_array().filter(|_| kind(&item) == Kind::Text).into_iter().flatten();
        self.refused |= content.clone().any(|part| part["type"] == "refusal");
        let text: String = content.flat_map(|part| [string(&part["text"]), string(&part["refusal"])]).collect();
        if done && item["type"] == "reasoning" {
            let parts = ["summary", "content"].into_iter().filter_map(|key| item[key].as_array()).flatten();
            draft.push_reasoning(&Vec::from_iter(parts.map(|part| string(&part["text"]))).join("\n\n"), true);
        }
        // The `done` events come for a call that was cut off, too.
        let status = string(&item["status"]);
        let is_cut =
            status == "incomplete" || kind(&item) == Kind::Call && !["", "completed", "in_progress"].contains(&status);
        let (mut item, piece) = (object(item), &mut draft.pieces[position]);
        match piece.kind {
            Kind::Call => {
                let [id, name] = ["call_id", "name"].map(|key| take_text(&mut item, key));
                if item["type"] == CUSTOM_CALL {
                    let text = take_text(&mut item, "input");
                    piece.state_text(&id, &name, if done { &text } else { "" });
                    if !done && piece.arguments.is_empty() {
                        piece.arguments.push_text(&text);
                    }
                } else {
                    let arguments = take_arguments(&mut item, "arguments");
                    piece.state(&id, &name, if done { &arguments } else { "" });
                    if !done && piece.arguments.text().is_empty() {
                        piece.arguments.push(&arguments);
                    }
                }
                // Without arguments it stays open, since they may yet come with the end of the response.
                piece.closed = done && !piece.arguments.is_empty();
                piece.withheld = piece.withheld.or(is_cut.then_some(Withheld::CutOff));
                item.retain(|key, value| key != "status" || value == "completed");
                piece.wire = item;
            }
            Kind::Text if !done => {}
            Kind::Text => {
                piece.wire = item;
                draft.complete_text(position, &text);
            }
            Kind::Opaque => {
                piece.withheld =
                    (restore(&mut item, "arguments").is_err() || is_cut || !done).then_some(Withheld::CutOff);
                piece.wire = item;
            }
        }
        Ok(position)
    }

    fn end(&mut self, status: &str, mut response: Value, draft: &mut Draft) -> Result<(), Error> {
        let status = response["status"].as_str().filter(|_| status == "completed").unwrap_or(status).to_owned();
        if !matches!(status.as_str(), "" | "completed" | "incomplete") {
            let unexplained = json!({ "message": format!("the response has the status {status:?}") });
            let error = response.get("error").filter(|error| !error.is_null());
            return Err(Error::reported(None, error.unwrap_or(&unexplained)));
        }
        let output = items(take(&mut response, "/output"));
        let ids =
            Vec::from_iter(output.iter().filter(|item| kind(item) == Kind::Call).map(|call| string(&call["call_id"])));
        // Some servers change the id of the response from event to event, but none those of its calls too.
        let streamed = draft.calls().iter().map(|&call| draft.pieces[call].id.as_str());
        let lists_others = !output.is_empty() && !streamed.eq(ids.iter().copied());
        if self.reuses_index && self.is_suspect || lists_others && draft.is_other_response(&response["id"]) {
            return Err(Error::garbled("the events are those of two responses"));
        }
        draft.name(&response["id"], &response["model"]);
        let mut calls = draft.pair(&ids)?.into_iter();
        for (position, item) in output.into_iter().enumerate() {
            let keys = [&item["id"], &position.into()].map(Value::to_string);
            let mut found = keys.iter().filter_map(|key| self.pieces.get(key).copied());
            let known = match kind(&item) {
                Kind::Call => calls.next().flatten(),
                kind => found.find(|&piece| draft.pieces[piece].kind == kind),
            };
            // Reasoning goes back as its own `done` event had it.
            if kind(&item) == Kind::Call || known.is_none_or(|piece| !self.done.contains(&piece)) {
                self.item(item, known, None, true, draft)?;
            }
        }
        for (position, call) in draft.pieces.iter_mut().enumerate().filter(|(_, piece)| piece.kind == Kind::Call) {
            call.closed = self.done.contains(&position);
            let shows_no_end = call.arguments.is_empty() || call.arguments.is_open_text();
            if !call.arguments.is_copy() && self.is_suspect || !call.closed && shows_no_end {
                call.withhold(Withheld::Damaged);
            }
        }
        draft.usage = openai_usage(&response["usage"], "input", "output");
        draft.stop(self.refused.then_some(StopReason::Refusal));
        draft.ended = true;
        match string(&response["incomplete_details"]["reason"]) {
            "" => {}
            word => draft.end_with(word, None)?,
        }
        draft.stop(Some(if status == "incomplete" { StopReason::Length } else { StopReason::End }));
        Ok(())
    }
}
