//! OpenAI Responses.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{Codec, Reader, Replayed, count, data_url, items, merged, object, replay, string, take, take_string};
use crate::llm::draft::{Draft, Kind};
use crate::llm::response::Wire;
use crate::llm::{Error, Format, Message, Request, Role, StopReason, ToolChoice, Usage, strict};
use crate::registry::Registry;
use crate::tool::alias;

pub(crate) static CODEC: Codec = Codec {
    name: "openai-responses",
    path: |_, _| "/responses".to_owned(),
    tools,
    body,
    reader: || Box::new(Events::default()),
    arguments: None,
    needs_last_event: true,
};

fn tools(registry: &Registry, strict: bool) -> Value {
    let tools = registry.iter().map(|tool| {
        // Here, leaving `strict` out would turn it on.
        let (parameters, strict) = strict::openai(tool, strict);
        json!({ "type": "function", "name": alias(tool.name()), "description": tool.description(), "parameters": parameters, "strict": strict })
    });
    tools.collect()
}

fn body(model: &str, request: &Request<'_>) -> Value {
    let mut input = Vec::new();
    for message in request.conversation.messages() {
        match message.role {
            Role::User => input.push(json!({ "role": "user", "content": message.text() })),
            Role::Assistant => assistant(message, &mut input),
        }
    }
    let mut body = json!({
        "model": model,
        "instructions": request.system,
        "tool_choice": match &request.tool_choice {
            ToolChoice::Auto => Value::Null,
            ToolChoice::None => "none".into(),
            ToolChoice::Required => "required".into(),
            ToolChoice::Tool(name) => json!({ "type": "function", "name": name }),
        },
        "parallel_tool_calls": request.parallel_tool_calls,
        "max_output_tokens": request.max_tokens,
        "stream": request.stream,
    });
    body["input"] = input.into();
    body
}

fn assistant(message: &Message, input: &mut Vec<Value>) {
    let mut parts = replay(message, Format::OpenAiResponses);
    // Reasoning is refused without the item that followed it.
    while parts
        .pop_if(
            |part| matches!(part, Replayed::Opaque(item) if item.get("type").is_some_and(|kind| kind == "reasoning")),
        )
        .is_some()
    {}
    let mut results = Vec::new();
    for part in parts {
        input.push(match part {
            Replayed::Text(text, item) if !item.contains_key("content") => json!({ "type": "message", "role": "assistant", "content": text }),
            Replayed::Text(_, item) | Replayed::Opaque(item) => item.into(),
            Replayed::Call(call, item) => {
                let text = call.marked_result();
                let images = call.images.iter().map(|image| json!({ "type": "input_image", "image_url": data_url(image) }));
                let output = match call.images.is_empty() {
                    true => Value::from(text),
                    false => std::iter::once(json!({ "type": "input_text", "text": text })).chain(images).collect(),
                };
                results.push(json!({ "type": "function_call_output", "call_id": call.id, "output": output }));
                merged(item, json!({ "type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments }))
            }
        });
    }
    input.extend(results);
}

#[derive(Default)]
struct Events {
    /// Pieces by `output_index`, and by item id for the servers that send no index.
    pieces: HashMap<String, usize>,
    refused: bool,
}

impl Reader for Events {
    fn read(&mut self, mut event: Value, draft: &mut Draft) -> Result<(), Error> {
        let keys = [&event["output_index"], &event["item_id"], &event["item"]["id"], &event["item"]["call_id"]];
        let keys: Vec<_> = keys.into_iter().filter(|key| !key.is_null() && **key != "").map(Value::to_string).collect();
        let deciding = if event["output_index"].is_u64() { 1 } else { keys.len() };
        let known = keys.iter().take(deciding).find_map(|key| self.pieces.get(key)).copied();
        let kind = string(&event["type"]).to_owned();
        let piece = match kind.trim_start_matches("response.") {
            "output_item.added" => self.item(take(&mut event, "/item").unwrap_or_default(), None, false, draft),
            "output_item.done" => self.item(take(&mut event, "/item").unwrap_or_default(), known, true, draft),
            "output_text.delta" | "refusal.delta" => {
                let piece = known.filter(|&piece| draft.pieces[piece].kind == Kind::Text);
                let piece = piece.unwrap_or_else(|| draft.open(Kind::Text, Wire::new()));
                draft.push_text(piece, string(&event["delta"]));
                piece
            }
            "function_call_arguments.delta" => {
                let Some(piece) = known.filter(|&piece| draft.pieces[piece].kind == Kind::Call) else { return Ok(()) };
                draft.pieces[piece].push_arguments(string(&event["delta"]));
                piece
            }
            status @ ("completed" | "incomplete" | "failed") => {
                return self.end(status, take(&mut event, "/response").unwrap_or_default(), draft);
            }
            "" if event["output"].is_array() => return self.end("completed", event, draft),
            _ => return Ok(()),
        };
        self.pieces.extend(keys.into_iter().map(|key| (key, piece)));
        Ok(())
    }
}

impl Events {
    fn item(&mut self, item: Value, known: Option<usize>, done: bool, draft: &mut Draft) -> usize {
        let kind = match string(&item["type"]) {
            "message" => Kind::Text,
            "function_call" => Kind::Call,
            _ => Kind::Opaque,
        };
        let index =
            known.filter(|&piece| draft.pieces[piece].kind == kind).unwrap_or_else(|| draft.open(kind, Wire::new()));
        let content = item["content"].as_array().filter(|_| kind == Kind::Text).into_iter().flatten();
        self.refused |= content.clone().any(|part| part["type"] == "refusal");
        let text: String = content.flat_map(|part| [string(&part["text"]), string(&part["refusal"])]).collect();
        let incomplete = item["status"] == "incomplete";
        let mut item = object(item);
        let piece = &mut draft.pieces[index];
        // The `done` events come for a call that was cut off, too.
        (piece.closed, piece.cut) = (done && !incomplete, incomplete || kind == Kind::Opaque && !done);
        match kind {
            Kind::Call => {
                let [id, name, arguments] = ["call_id", "name", "arguments"].map(|key| take_string(&mut item, key));
                if piece.id.is_empty() {
                    piece.id = id;
                }
                if !name.is_empty() {
                    piece.name = name;
                }
                if !arguments.is_empty() {
                    piece.set_arguments(&arguments);
                }
                item.retain(|key, value| key != "status" || value == "completed");
                piece.wire = item;
            }
            Kind::Text if !done => {}
            Kind::Text => {
                piece.wire = item;
                let unstreamed = text.strip_prefix(&piece.text).unwrap_or_default();
                draft.push_text(index, unstreamed);
            }
            Kind::Opaque => piece.wire = item,
        }
        index
    }

    fn end(&mut self, status: &str, mut response: Value, draft: &mut Draft) -> Result<(), Error> {
        let status = response["status"].as_str().filter(|_| status == "completed").unwrap_or(status).to_owned();
        if !matches!(status.as_str(), "" | "completed" | "incomplete") {
            let unexplained = json!({ "message": format!("the response has the status {status:?}") });
            return Err(Error::reported(
                None,
                response.get("error").filter(|error| !error.is_null()).unwrap_or(&unexplained),
            ));
        }
        // What a stream has closed stands. The rest is taken from here.
        for (position, item) in items(take(&mut response, "/output")).into_iter().enumerate() {
            let keys = [&item["id"], &item["call_id"], &position.into()].map(Value::to_string);
            let known = keys.iter().find_map(|key| self.pieces.get(key)).copied();
            if known.is_none_or(|piece| !draft.pieces[piece].closed) {
                self.item(item, known, true, draft);
            }
        }
        let usage = &response["usage"];
        draft.usage = Usage {
            input_tokens: count(&usage["input_tokens"]),
            cached_input_tokens: count(&usage["input_tokens_details"]["cached_tokens"]),
            output_tokens: count(&usage["output_tokens"]),
        };
        draft.stop_reason = Some(match status.as_str() {
            _ if self.refused || response["incomplete_details"]["reason"] == "content_filter" => StopReason::Refusal,
            "incomplete" => StopReason::Length,
            _ => StopReason::End,
        });
        draft.ended = true;
        Ok(())
    }
}
