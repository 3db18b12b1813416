//! Reads the events of an Anthropic stream, or its whole message.

use std::collections::HashMap;

use serde_json::Value;

use crate::call::Withheld;
use crate::llm::reading::{Draft, Kind, Reader, Route, take_arguments, take_text};
use crate::llm::response::Wire;
use crate::llm::wire::{append, count, items, object, string, take};
use crate::llm::{Error, StopReason, Usage};

const BLOCK: Route = Route(&[("input", Route::END)]);
pub(super) const ROUTE: Route =
    Route(&[("content", BLOCK), ("content_block", BLOCK), ("message", Route(&[("content", BLOCK)]))]);

#[derive(Default)]
pub(super) struct Events {
    /// Pieces by the `index` of their blocks.
    pieces: HashMap<Option<u64>, usize>,
    started: bool,
    /// Each event brings some of the counts up to date.
    usage: Value,
    container: String,
}

impl Reader for Events {
    fn read(&mut self, mut event: Value, draft: &mut Draft) -> Result<(), Error> {
        let index = event["index"].as_u64();
        let known = self.pieces.get(&index).copied();
        match (string(&event["type"]).to_owned().as_str(), known) {
            ("message_start", _) => {
                let message = take(&mut event, "/message").unwrap_or_default();
                let is_repeated = !string(&message["id"]).is_empty() && !draft.is_other_response(&message["id"]);
                if !std::mem::replace(&mut self.started, true) {
                    self.message(message, draft)?;
                } else if !is_repeated {
                    return Err(Error::garbled("a second `message_start` came in an open message"));
                }
            }
            ("content_block_start", _) => {
                self.open(take(&mut event, "/content_block").unwrap_or_default(), index, false, draft)?;
            }
            ("content_block_delta", Some(piece)) => {
                delta(object(take(&mut event, "/delta").unwrap_or_default()), piece, draft)?;
            }
            ("content_block_delta", None) => {
                return Err(Error::garbled("a delta came for a block that had not started"));
            }
            ("content_block_stop", Some(piece)) => close(piece, draft),
            ("message_delta", _) => {
                self.count(take(&mut event, "/usage"), draft);
                self.fields(&event["delta"], draft)?;
            }
            ("message_stop", _) if draft.stop_reason().is_none() && !draft.calls().is_empty() => {
                return Err(Error::garbled("the message stopped without a `stop_reason`"));
            }
            ("message_stop", _) => draft.ended = true,
            ("message" | "", _) if event["content"].is_array() => {
                self.message(event, draft)?;
                draft.ended = true;
            }
            // An event that is unknown, and is about a call.
            (_, Some(piece)) if index.is_some() && draft.pieces[piece].kind == Kind::Call => {
                draft.pieces[piece].withhold(Withheld::Damaged);
            }
            _ => {}
        }
        Ok(())
    }

    fn finish(&mut self, draft: &mut Draft) {
        for piece in draft.pieces.iter_mut().filter(|piece| !piece.closed) {
            // The `{}` that a call starts with says nothing of its arguments.
            if piece.kind == Kind::Opaque || piece.kind == Kind::Call && piece.arguments.is_empty() {
                piece.withhold(Withheld::CutOff);
            }
        }
        // Code that awaits the results goes on only in its own container.
        if !self.container.is_empty() && (!draft.calls().is_empty() || draft.stop_reason() == Some(StopReason::Paused))
        {
            draft.origin.wire.insert("container".to_owned(), std::mem::take(&mut self.container).into());
        }
    }
}

impl Events {
    /// A whole message, or as much of one as its first event holds.
    fn message(&mut self, mut message: Value, draft: &mut Draft) -> Result<(), Error> {
        draft.name(&message["id"], &message["model"]);
        for (index, block) in (0..).zip(items(take(&mut message, "/content"))) {
            let piece = self.open(block, Some(index), true, draft)?;
            close(piece, draft);
        }
        self.count(take(&mut message, "/usage"), draft);
        self.fields(&message, draft)
    }

    fn fields(&mut self, message: &Value, draft: &mut Draft) -> Result<(), Error> {
        if let Some(id) = message["container"]["id"].as_str() {
            id.clone_into(&mut self.container);
        }
        match string(&message["stop_reason"]) {
            "" => Ok(()),
            word => draft.end_with(word, None),
        }
    }

    fn count(&mut self, usage: Option<Value>, draft: &mut Draft) {
        for (key, value) in object(usage.unwrap_or_default()).into_iter().filter(|(_, value)| !value.is_null()) {
            self.usage[key] = value;
        }
        let [fresh, cache_write_tokens, cached_input_tokens, output_tokens] =
            ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens"]
                .map(|key| count(&self.usage[key]));
        draft.usage = Usage {
            input_tokens: fresh.saturating_add(cache_write_tokens).saturating_add(cached_input_tokens),
            cached_input_tokens,
            cache_write_tokens,
            output_tokens,
            reasoning_tokens: count(&self.usage["output_tokens_details"]["thinking_tokens"]),
        };
    }

    fn open(&mut self, block: Value, index: Option<u64>, whole: bool, draft: &mut Draft) -> Result<usize, Error> {
        let mut block = object(block);
        let position = match block.get("type").map_or("", string) {
            "tool_use" => {
                let [_, id, name] = ["type", "id", "name"].map(|key| take_text(&mut block, key));
                let earlier = self.pieces.get(&index).copied().filter(|&piece| draft.pieces[piece].kind == Kind::Call);
                let position = match earlier {
                    Some(piece) if !id.is_empty() && draft.pieces[piece].id == id => piece,
                    Some(_) if index.is_some() => return Err(Error::garbled("two calls came under one index")),
                    _ => draft.open_call(index)?,
                };
                let (call, arguments) = (&mut draft.pieces[position], take_arguments(&mut block, "input"));
                call.state(&id, &name, if whole { &arguments } else { "" });
                if !whole && call.arguments.text().is_empty() {
                    call.arguments.push(&arguments);
                }
                call.closed = false;
                position
            }
            "text" => {
                let position = draft.open(Kind::Text, Wire::new());
                let [_, text] = ["type", "text"].map(|key| take_text(&mut block, key));
                draft.push_text(position, &text);
                position
            }
            _ => {
                draft.push_reasoning(block.get("thinking").map_or("", string), false);
                let position = draft.open(Kind::Opaque, Wire::new());
                draft.pieces[position].arguments.push(&take_text(&mut block, "input"));
                position
            }
        };
        draft.pieces[position].wire = block;
        self.pieces.insert(index, position);
        Ok(position)
    }
}

fn delta(mut delta: Wire, position: usize, draft: &mut Draft) -> Result<(), Error> {
    draft.push_reasoning(delta.get("thinking").map_or("", string), false);
    let piece = &mut draft.pieces[position];
    match (take_text(&mut delta, "type").as_str(), piece.kind) {
        ("input_json_delta", Kind::Call) if piece.closed => {
            return Err(Error::garbled("arguments came for a call that had stopped"));
        }
        ("input_json_delta", Kind::Text) => return Err(Error::garbled("arguments came for a block of text")),
        ("input_json_delta", _) if delta.contains_key("partial_json") => {
            piece.arguments.push(&take_text(&mut delta, "partial_json"));
        }
        (_, Kind::Call) => piece.withhold(Withheld::Damaged),
        ("text_delta", Kind::Text) => draft.push_text(position, &take_text(&mut delta, "text")),
        ("citations_delta", _) => append(&mut piece.wire, "citations", delta.remove("citation").into_iter().collect()),
        _ => delta.into_iter().for_each(|(key, fragment)| append(&mut piece.wire, &key, fragment)),
    }
    Ok(())
}

fn close(position: usize, draft: &mut Draft) {
    let piece = &mut draft.pieces[position];
    if !std::mem::replace(&mut piece.closed, true) && piece.kind == Kind::Opaque && !piece.arguments.text().is_empty() {
        match serde_json::from_str(piece.arguments.text()) {
            Ok(input) => drop(piece.wire.insert("input".to_owned(), input)),
            Err(_) => piece.withhold(Withheld::CutOff),
        }
    }
}
