//! Anthropic Messages.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{Codec, Exchange, Reader, Replayed, append, items, merged, object, replay, string, take, take_string};
use crate::call::Status;
use crate::llm::draft::{Draft, Kind, Piece};
use crate::llm::response::Wire;
use crate::llm::{Error, Format, Request, Role, StopReason, ToolChoice, Usage, strict};
use crate::registry::Registry;
use crate::tool::alias;

pub(crate) static CODEC: Codec = Codec {
    name: "anthropic",
    path: |_, _| "/messages".to_owned(),
    tools,
    body,
    reader: || Box::new(Events::default()),
    arguments: Some(&["*", "content|content_block", "*", "input"]),
    needs_last_event: true,
};

fn tools(registry: &Registry, strict: bool) -> Value {
    let mut budget = strict::AnthropicBudget::new(strict);
    let tools = registry.iter().map(|tool| {
        let (schema, strict) = budget.schema(tool);
        json!({ "name": alias(tool.name()), "description": tool.description(), "input_schema": schema, "strict": strict })
    });
    tools.collect()
}

fn body(model: &str, request: &Request<'_>) -> Value {
    let mut messages: Vec<(&str, Vec<Value>)> = Vec::new();
    let mut push = |role, blocks: Vec<Value>| match messages.last_mut() {
        _ if blocks.is_empty() => {}
        Some((last, content)) if *last == role => content.extend(blocks),
        _ => messages.push((role, blocks)),
    };
    for message in request.conversation.messages() {
        let (mut blocks, mut results) = (Vec::new(), Vec::new());
        for part in replay(message, Format::Anthropic) {
            blocks.push(match part {
                Replayed::Text(text, _) if text.trim().is_empty() => continue,
                Replayed::Text(text, block) => merged(block, json!({ "type": "text", "text": text })),
                Replayed::Opaque(block) => block.into(),
                Replayed::Call(call, block) => {
                    results.push(result(&call));
                    merged(block, json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments_object() }))
                }
            });
        }
        // A message may not end with thinking, as one that the token limit cut off does.
        while blocks.pop_if(|block| string(&block["type"]).ends_with("thinking")).is_some() {}
        push(if message.role == Role::User { "user" } else { "assistant" }, blocks);
        push("user", results);
    }

    let mut choice = match &request.tool_choice {
        ToolChoice::Auto => request.parallel_tool_calls.map(|_| json!({ "type": "auto" })),
        ToolChoice::None => Some(json!({ "type": "none" })),
        ToolChoice::Required => Some(json!({ "type": "any" })),
        ToolChoice::Tool(name) => Some(json!({ "type": "tool", "name": name })),
    };
    if let Some((choice, parallel)) =
        choice.as_mut().filter(|choice| choice["type"] != "none").zip(request.parallel_tool_calls)
    {
        choice["disable_parallel_tool_use"] = (!parallel).into();
    }
    let mut body = json!({
        "model": model,
        "max_tokens": request.max_tokens.unwrap_or(8192),
        "system": request.system,
        "tool_choice": choice,
        "stream": request.stream,
    });
    body["messages"] = messages
        .into_iter()
        .map(|(role, content)| Value::from_iter([("role", Value::from(role)), ("content", content.into())]))
        .collect();
    body
}

fn result(call: &Exchange<'_>) -> Value {
    let is_error = call.status != Status::Ok;
    let images = call.images.iter().map(|image| {
        json!({ "type": "image", "source": { "type": "base64", "media_type": image.media_type(), "data": image.base64() } })
    });
    // A blank text block is refused, and so is an error without content.
    let text =
        Some(call.result.as_str()).filter(|text| !text.trim().is_empty()).or(is_error.then_some("The call failed."));
    let content = match call.images.is_empty() {
        true => Value::from(text.unwrap_or(&call.result)),
        false => text.map(|text| json!({ "type": "text", "text": text })).into_iter().chain(images).collect(),
    };
    json!({ "type": "tool_result", "tool_use_id": call.id, "content": content, "is_error": is_error })
}

#[derive(Default)]
struct Events {
    /// Pieces by the `index` of their blocks.
    pieces: HashMap<Option<u64>, usize>,
    /// Each event brings some of the counts up to date.
    usage: Wire,
}

impl Reader for Events {
    fn read(&mut self, mut event: Value, draft: &mut Draft) -> Result<(), Error> {
        let index = event["index"].as_u64();
        let known = self.pieces.get(&index).copied();
        match (string(&event["type"]).to_owned().as_str(), known) {
            ("message_start", _) => self.count(take(&mut event, "/message/usage"), draft),
            ("content_block_start", _) => {
                self.pieces.insert(index, open(take(&mut event, "/content_block").unwrap_or_default(), draft));
            }
            ("content_block_delta", Some(piece)) => {
                delta(object(take(&mut event, "/delta").unwrap_or_default()), piece, draft)
            }
            ("content_block_delta", None) => {
                return Err(Error::invalid_response("a delta came for a block that had not started"));
            }
            ("content_block_stop", Some(piece)) => close(&mut draft.pieces[piece]),
            ("message_delta", _) => {
                draft.stop_reason = event["delta"]["stop_reason"].as_str().map(stop_reason).or(draft.stop_reason);
                self.count(take(&mut event, "/usage"), draft);
            }
            ("message_stop", _) => draft.ended = true,
            ("message" | "", _) if event["content"].is_array() => {
                for block in items(take(&mut event, "/content")) {
                    let piece = open(block, draft);
                    close(&mut draft.pieces[piece]);
                }
                (draft.stop_reason, draft.ended) = (event["stop_reason"].as_str().map(stop_reason), true);
                self.count(take(&mut event, "/usage"), draft);
            }
            _ => {}
        }
        Ok(())
    }
}

impl Events {
    fn count(&mut self, usage: Option<Value>, draft: &mut Draft) {
        self.usage.extend(object(usage.unwrap_or_default()).into_iter().filter(|(_, count)| count.is_u64()));
        let [fresh, written, read, output] =
            ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens"]
                .map(|key| self.usage.get(key).map_or(0, super::count));
        draft.usage = Usage {
            input_tokens: fresh.saturating_add(written).saturating_add(read),
            cached_input_tokens: read,
            output_tokens: output,
        };
    }
}

fn stop_reason(reason: &str) -> StopReason {
    match reason {
        "max_tokens" | "model_context_window_exceeded" => StopReason::Length,
        "refusal" | "schema_enforcement_failed" => StopReason::Refusal,
        "pause_turn" => StopReason::Paused,
        _ => StopReason::End,
    }
}

fn open(block: Value, draft: &mut Draft) -> usize {
    let kind = match string(&block["type"]) {
        "text" => Kind::Text,
        "tool_use" => Kind::Call,
        _ => Kind::Opaque,
    };
    let mut block = object(block);
    let index = draft.open(kind, Wire::new());
    if kind == Kind::Text {
        draft.push_text(index, &take_string(&mut block, "text"));
    }
    let piece = &mut draft.pieces[index];
    if kind == Kind::Call {
        (piece.id, piece.name) = (take_string(&mut block, "id"), take_string(&mut block, "name"));
    }
    piece.push_arguments(&take_string(&mut block, "input"));
    block.retain(|key, _| kind == Kind::Opaque || key != "type");
    (piece.wire, piece.cut) = (block, kind == Kind::Opaque);
    index
}

fn delta(mut delta: Wire, index: usize, draft: &mut Draft) {
    let piece = &mut draft.pieces[index];
    match (take_string(&mut delta, "type").as_str(), piece.kind) {
        ("text_delta", Kind::Text) => draft.push_text(index, &take_string(&mut delta, "text")),
        ("input_json_delta", Kind::Call | Kind::Opaque) => {
            piece.push_arguments(&take_string(&mut delta, "partial_json"))
        }
        ("citations_delta", _) => append(&mut piece.wire, "citations", delta.remove("citation").into_iter().collect()),
        _ => delta.into_iter().for_each(|(key, fragment)| append(&mut piece.wire, &key, fragment)),
    }
}

fn close(piece: &mut Piece) {
    (piece.closed, piece.cut) = (true, false);
    if piece.kind == Kind::Opaque && !piece.text.is_empty() {
        match serde_json::from_str(&piece.text) {
            Ok(input) => drop(piece.wire.insert("input".to_owned(), input)),
            Err(_) => piece.cut = true,
        }
    }
}
