//! Gemini `generateContent`.

use serde_json::{Value, json};

use super::{
    Codec, Exchange, Reader, Replayed, append, count, items, merged, object, replay, string, take, take_string,
};
use crate::call::{Image, Status};
use crate::llm::draft::{Draft, Kind};
use crate::llm::response::Wire;
use crate::llm::{Error, Format, Message, Request, Role, StopReason, ToolChoice, Usage, dialect};
use crate::registry::Registry;
use crate::tool::alias;

pub(crate) static CODEC: Codec = Codec {
    name: "gemini",
    path,
    tools,
    body,
    reader: || Box::new(Chunks),
    arguments: Some(&["*", "candidates", "*", "content", "parts", "*", "functionCall", "args"]),
    needs_last_event: false,
};

fn path(model: &str, stream: bool) -> String {
    let collection = if model.contains('/') { "" } else { "models/" };
    format!("/{collection}{model}:{}", if stream { "streamGenerateContent?alt=sse" } else { "generateContent" })
}

fn tools(registry: &Registry, _: bool) -> Value {
    let declarations = registry.iter().map(|tool| {
        json!({ "name": alias(tool.name()), "description": tool.description(), "parametersJsonSchema": dialect::gemini(tool) })
    });
    json!([{ "functionDeclarations": declarations.collect::<Value>() }])
}

fn body(model: &str, request: &Request<'_>) -> Value {
    let mut contents = Vec::new();
    for message in request.conversation.messages() {
        let images_inside = !model.contains("gemini-1") && !model.contains("gemini-2");
        let [parts, results, images] = parts(message, images_inside);
        let role = if message.role == Role::User { "user" } else { "model" };
        for (role, parts) in [(role, parts), ("user", results), ("user", images)] {
            if !parts.is_empty() {
                contents.push(Value::from_iter([("role", Value::from(role)), ("parts", parts.into())]));
            }
        }
    }
    let choice = match &request.tool_choice {
        ToolChoice::Auto => None,
        ToolChoice::None => Some(json!({ "mode": "NONE" })),
        ToolChoice::Required => Some(json!({ "mode": "ANY" })),
        ToolChoice::Tool(name) => Some(json!({ "mode": "ANY", "allowedFunctionNames": [name] })),
    };
    let mut body = json!({
        "systemInstruction": request.system.map(|system| json!({ "parts": [{ "text": system }] })),
        "toolConfig": choice.map(|choice| json!({ "functionCallingConfig": choice })),
        "generationConfig": request.max_tokens.map(|limit| json!({ "maxOutputTokens": limit })),
    });
    body["contents"] = contents.into();
    body
}

/// The message's own parts, the results of its calls, and the images that must follow those.
fn parts(message: &Message, images_inside: bool) -> [Vec<Value>; 3] {
    let inline = |image: &&Image| json!({ "inlineData": { "mimeType": image.media_type(), "data": image.base64() } });
    let [mut parts, mut results, mut images] = [const { Vec::new() }; 3];
    for part in replay(message, Format::Gemini) {
        parts.push(match part {
            Replayed::Text(text, part) => merged(part, json!({ "text": text })),
            Replayed::Opaque(part) => part.into(),
            Replayed::Call(call, mut part) => {
                if message.format != Some(Format::Gemini) && results.is_empty() {
                    part.insert("thoughtSignature".to_owned(), "skip_thought_signature_validator".into());
                }
                let sent = object(part.remove("functionCall").unwrap_or_default());
                let (function, mut result) = exchange(&call, sent);
                if images_inside && !call.images.is_empty() {
                    result["parts"] = call.images.iter().map(inline).collect();
                } else if !call.images.is_empty() {
                    images.push(json!({ "text": format!("From call {}, to {}:", results.len() + 1, call.name) }));
                    images.extend(call.images.iter().map(inline));
                }
                results.push(json!({ "functionResponse": result }));
                merged(part, json!({ "functionCall": function }))
            }
        });
    }
    [parts, results, images]
}

/// Calls and results pair up by position, so an id goes back only where one came.
fn exchange(call: &Exchange<'_>, sent: Wire) -> (Value, Value) {
    let has_id = sent.contains_key("id");
    let mut function = merged(sent, json!({ "name": call.name, "args": call.arguments_object() }));
    let key = if call.status == Status::Ok { "output" } else { "error" };
    let mut result = json!({ "name": call.name, "response": { key: call.result } });
    if has_id {
        (function["id"], result["id"]) = (call.id.as_str().into(), call.id.as_str().into());
    }
    (function, result)
}

struct Chunks;

impl Reader for Chunks {
    fn read(&mut self, mut event: Value, draft: &mut Draft) -> Result<(), Error> {
        if let Some(usage) = event.get("usageMetadata").filter(|usage| usage["promptTokenCount"].is_u64()) {
            draft.usage = Usage {
                input_tokens: count(&usage["promptTokenCount"])
                    .saturating_add(count(&usage["toolUsePromptTokenCount"])),
                cached_input_tokens: count(&usage["cachedContentTokenCount"]),
                output_tokens: count(&usage["candidatesTokenCount"])
                    .saturating_add(count(&usage["thoughtsTokenCount"])),
            };
        }
        if event["promptFeedback"]["blockReason"].is_string() {
            draft.stop_reason = Some(StopReason::Refusal);
        }
        let mut candidates = items(take(&mut event, "/candidates")).into_iter();
        let Some(mut candidate) = candidates.find(|candidate| count(&candidate["index"]) == 0) else { return Ok(()) };
        let parts = items(take(&mut candidate, "/content/parts"));
        draft.stop_reason = match string(&candidate["finishReason"]) {
            _ if draft.is_stopped_short() => draft.stop_reason,
            // `STOP` can come in the middle of a stream, and is void if more follows.
            "" | "FINISH_REASON_UNSPECIFIED" => draft.stop_reason.filter(|_| parts.is_empty()),
            "STOP" => Some(StopReason::End),
            "MAX_TOKENS" => Some(StopReason::Length),
            code if code.starts_with("MALFORMED") || code.contains("TOOL_CALL") || code.contains("SIGNATURE") => {
                let message = candidate["finishMessage"].as_str().unwrap_or("the model's message was unusable");
                return Err(Error::reported(None, &json!({ "code": code, "message": message })));
            }
            _ => Some(StopReason::Refusal),
        };
        parts.into_iter().for_each(|part| read_part(object(part), draft));
        Ok(())
    }
}

fn read_part(mut part: Wire, draft: &mut Draft) {
    if let Some(Value::Object(function)) = part.get_mut("functionCall") {
        let [id, name, arguments] = ["id", "name", "args"].map(|key| take_string(function, key));
        function.extend((!id.is_empty()).then(|| ("id".to_owned(), id.as_str().into())));
        let index = draft.open(Kind::Call, part);
        let call = &mut draft.pieces[index];
        (call.id, call.name, call.closed) = (id, name, true);
        return call.push_arguments(&arguments);
    }
    if !part.get("text").is_some_and(Value::is_string) {
        draft.open(Kind::Opaque, part);
        return;
    }
    // Fragments of text join, but a signature stays on the very part that carried it.
    let thought = part.get("thought").is_some_and(|thought| thought == true);
    let kind = if thought { Kind::Opaque } else { Kind::Text };
    let is_plain = |part: &Wire| part.keys().all(|key| key == "text" || key == "thought");
    let text = take_string(&mut part, "text");
    let last = draft
        .pieces
        .len()
        .checked_sub(1)
        .filter(|&last| draft.pieces[last].kind == kind && is_plain(&draft.pieces[last].wire));
    let index = match last {
        Some(last) if is_plain(&part) => last,
        _ if is_plain(&part) && text.is_empty() => return,
        _ => draft.open(kind, part),
    };
    if thought { append(&mut draft.pieces[index].wire, "text", text.into()) } else { draft.push_text(index, &text) }
}
