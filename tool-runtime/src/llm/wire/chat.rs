//! OpenAI Chat Completions, and the ways in which compatible servers stray from it.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{
    Codec, Reader, Replayed, append, count, data_url, items, merged, object, replay, string, take, take_string,
};
use crate::llm::draft::{Draft, Kind};
use crate::llm::response::Wire;
use crate::llm::{Error, Format, Message, Request, Role, StopReason, ToolChoice, Usage, strict};
use crate::registry::Registry;
use crate::tool::alias;

pub(crate) static CODEC: Codec = Codec {
    name: "openai-chat",
    path: |_, _| "/chat/completions".to_owned(),
    tools,
    body,
    reader: || Box::new(Chunks::default()),
    arguments: Some(&["*", "choices", "*", "delta|message", "tool_calls", "*", "function", "arguments"]),
    needs_last_event: false,
};

/// The fields of a message in which servers keep reasoning. Some refuse any other field that they
/// have sent themselves.
const ECHOED: [&str; 6] =
    ["extra_content", "reasoning", "reasoning_content", "reasoning_details", "reasoning_opaque", "thinking_blocks"];

fn tools(registry: &Registry, strict: bool) -> Value {
    let tools = registry.iter().map(|tool| {
        let (parameters, strict) = strict::openai(tool, strict);
        let function = json!({ "name": alias(tool.name()), "description": tool.description(), "parameters": parameters, "strict": strict });
        json!({ "type": "function", "function": function })
    });
    tools.collect()
}

fn body(model: &str, request: &Request<'_>) -> Value {
    let mut messages = Vec::from_iter(request.system.map(|system| json!({ "role": "system", "content": system })));
    for message in request.conversation.messages() {
        match message.role {
            Role::User => messages.push(json!({ "role": "user", "content": message.text() })),
            Role::Assistant => assistant(message, &mut messages),
        }
    }
    let mut body = json!({
        "model": model,
        "tool_choice": match &request.tool_choice {
            ToolChoice::Auto => Value::Null,
            ToolChoice::None => "none".into(),
            ToolChoice::Required => "required".into(),
            ToolChoice::Tool(name) => json!({ "type": "function", "function": { "name": name } }),
        },
        "parallel_tool_calls": request.parallel_tool_calls,
        "max_completion_tokens": request.max_tokens,
        "stream": request.stream,
        "stream_options": request.stream.then(|| json!({ "include_usage": true })),
    });
    body["messages"] = messages.into();
    body
}

fn assistant(message: &Message, messages: &mut Vec<Value>) {
    let (mut fields, mut text) = (Wire::new(), String::new());
    let (mut calls, mut results, mut images) = (Vec::new(), Vec::new(), Vec::new());
    for part in replay(message, Format::OpenAiChat) {
        match part {
            Replayed::Text(more, _) => text += more,
            Replayed::Opaque(wire) => fields.extend(wire),
            Replayed::Call(call, wire) => {
                let function = json!({ "name": call.name, "arguments": call.arguments });
                calls.push(merged(wire, json!({ "id": call.id, "type": "function", "function": function })));
                results.push(json!({ "role": "tool", "tool_call_id": call.id, "content": call.marked_result() }));
                for image in &call.images {
                    images.push(json!({ "type": "text", "text": format!("An image from the call {}:", call.id) }));
                    images.push(json!({ "type": "image_url", "image_url": { "url": data_url(image) } }));
                }
            }
        }
    }
    if text.is_empty() && calls.is_empty() {
        return;
    }
    let content = match fields.remove("content") {
        Some(Value::Array(chunks)) => {
            chunks.into_iter().chain((!text.is_empty()).then(|| json!({ "type": "text", "text": text }))).collect()
        }
        _ => Value::from((!text.is_empty()).then_some(text)),
    };
    fields.extend((!calls.is_empty()).then(|| ("tool_calls".to_owned(), calls.into())));
    messages.push(merged(fields, json!({ "role": "assistant", "content": content })));
    messages.extend(results);
    // A `tool` message holds text only.
    messages.extend((!images.is_empty()).then(|| json!({ "role": "user", "content": images })));
}

/// Each field is the index of a piece.
#[derive(Default)]
struct Chunks {
    /// The message's other fields, and its text. Both stand before its calls.
    head: Option<(usize, usize)>,
    by_index: HashMap<u64, usize>,
    by_id: HashMap<String, usize>,
    latest: Option<usize>,
    refused: bool,
}

impl Reader for Chunks {
    fn read(&mut self, mut event: Value, draft: &mut Draft) -> Result<(), Error> {
        if let Some(usage) = [&event["usage"], &event["x_groq"]["usage"]].into_iter().find(|usage| usage.is_object()) {
            draft.usage = Usage {
                input_tokens: count(&usage["prompt_tokens"]),
                cached_input_tokens: count(&usage["prompt_tokens_details"]["cached_tokens"]),
                output_tokens: count(&usage["completion_tokens"]),
            };
        }
        let mut choices = items(take(&mut event, "/choices")).into_iter();
        let Some(mut choice) = choices.find(|choice| count(&choice["index"]) == 0) else { return Ok(()) };
        if !choice["error"].is_null() {
            return Err(Error::reported(None, &choice["error"]));
        }
        let whole = !choice["delta"].is_object() && choice["message"].is_object();
        let fields = object(take(&mut choice, if whole { "/message" } else { "/delta" }).unwrap_or_default());
        // Some servers end a stream with the whole message once more.
        if !whole || self.latest.is_none() && self.head.is_none_or(|(_, text)| draft.pieces[text].text.is_empty()) {
            self.fields(fields, whole, draft);
        }
        draft.stop_reason = match string(&choice["finish_reason"]) {
            "" if !whole => draft.stop_reason,
            _ if draft.is_stopped_short() => draft.stop_reason,
            "length" | "model_length" => Some(StopReason::Length),
            _ if choice["native_finish_reason"] == "max_output_tokens" => Some(StopReason::Length),
            "content_filter" => Some(StopReason::Refusal),
            reason @ ("error" | "insufficient_system_resource") => {
                return Err(Error::reported(
                    None,
                    &json!({ "type": "server_error", "message": format!("the message ended with {reason:?}") }),
                ));
            }
            _ if self.refused => Some(StopReason::Refusal),
            _ => Some(StopReason::End),
        };
        Ok(())
    }

    fn done(&self) -> bool {
        self.head.is_some()
    }
}

impl Chunks {
    fn fields(&mut self, mut fields: Wire, whole: bool, draft: &mut Draft) {
        let (others, text) = *self
            .head
            .get_or_insert_with(|| (draft.open(Kind::Opaque, Wire::new()), draft.open(Kind::Text, Wire::new())));
        match fields.remove("content") {
            Some(Value::Array(chunks)) => {
                for chunk in chunks {
                    match chunk["text"].as_str() {
                        Some(more) if chunk["type"] == "text" => draft.push_text(text, more),
                        _ => append(&mut draft.pieces[others].wire, "content", json!([chunk])),
                    }
                }
            }
            content => draft.push_text(text, string(&content.unwrap_or_default())),
        }
        let refusal = take_string(&mut fields, "refusal");
        self.refused |= !refusal.is_empty();
        draft.push_text(text, &refusal);
        items(fields.remove("tool_calls")).into_iter().for_each(|call| self.call(object(call), whole, draft));
        let wire = &mut draft.pieces[others].wire;
        for (key, value) in fields.into_iter().filter(|(key, _)| ECHOED.contains(&key.as_str())) {
            match value {
                Value::Array(details) if !whole => {
                    details.into_iter().for_each(|detail| append_detail(wire, &key, detail))
                }
                value => append(wire, &key, value),
            }
        }
    }

    fn call(&mut self, mut fragment: Wire, whole: bool, draft: &mut Draft) {
        let index = fragment.remove("index").and_then(|index| index.as_u64());
        let id = take_string(&mut fragment, "id");
        let mut function = object(fragment.remove("function").unwrap_or_default());
        let (name, arguments) = (take_string(&mut function, "name"), take_string(&mut function, "arguments"));
        let named = self.by_id.get(&id).copied();
        let candidate = match index {
            Some(index) => self.by_index.get(&index).copied(),
            None => named.or(self.latest),
        };
        let repeats = |piece: usize| {
            let call = &draft.pieces[piece];
            call.is_balanced() && call.name == name && call.text == arguments
        };
        if !whole && named == candidate && named.is_some_and(repeats) {
            return;
        }
        let continued = candidate.filter(|&candidate| {
            let call = &draft.pieces[candidate];
            let other_id = !id.is_empty() && named != Some(candidate) && !call.id.is_empty();
            let starts_over = call.is_balanced()
                && (call.text != "{}" || call.name != name)
                && arguments.trim_start().starts_with('{');
            !whole && (name.is_empty() || !other_id && !starts_over)
        });
        let piece = continued.unwrap_or_else(|| draft.open(Kind::Call, Wire::new()));
        self.by_index.extend(index.map(|index| (index, piece)));
        self.latest = Some(piece);
        let call = &mut draft.pieces[piece];
        if call.id.is_empty() && !id.is_empty() {
            self.by_id.insert(id.clone(), piece);
            call.id = id;
        }
        if call.name != name {
            call.name += &name;
        }
        call.push_arguments(&arguments);
        call.wire.extend(fragment.into_iter().filter(|(key, value)| key != "type" && !value.is_null()));
    }
}

/// A block of reasoning streams in fragments, and its signature holds only for the whole.
fn append_detail(wire: &mut Wire, key: &str, detail: Value) {
    let last = wire.get_mut(key).and_then(Value::as_array_mut).and_then(|details| details.last_mut());
    let continues = |last: &&mut Value| {
        last["type"] == detail["type"]
            && last["index"] == detail["index"]
            && last["data"].is_null()
            && string(&last["signature"]).is_empty()
    };
    let Some(Value::Object(last)) = last.filter(continues) else { return append(wire, key, json!([detail])) };
    for (key, value) in object(detail) {
        if ["text", "summary", "thinking"].contains(&key.as_str()) {
            append(last, &key, value);
        } else if !value.is_null() {
            last.insert(key, value);
        }
    }
}
