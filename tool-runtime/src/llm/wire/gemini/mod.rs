//! Gemini `generateContent`.

mod partial;
mod reader;

use serde_json::json;

use super::history::{Exchange, History, Past, Replayed};
use super::media::{Attached, Limits, Shown};
use super::{Codec, holding, merged, object};
use crate::alias::alias;
use crate::arguments::Schema;
use crate::call::Status;
use crate::json::Json;
use crate::llm::response::Wire;
use crate::llm::{Error, Quirk, Request, Role, ToolChoice, dialect};
use crate::wording::quote;

pub(in crate::llm) static CODEC: Codec = Codec {
    name: "gemini",
    path,
    tools,
    reply,
    body,
    media: &Limits { takes_gif: false, bytes_each: 16_000_000, bytes_in_all: 16_000_000, ..Limits::OPENAI },
    starts_with_user: true,
    can_replay: |_, _| true,
    reader: || Box::new(reader::Chunks::default()),
    route: reader::ROUTE,
    needs_last_event: false,
};

const MAX_TOOLS: usize = 512;

fn path(model: &str, request: &Request<'_>) -> String {
    let collection = if model.contains('/') { "" } else { "models/" };
    format!("/{collection}{model}:{}", if request.stream { "streamGenerateContent?alt=sse" } else { "generateContent" })
}

fn tools(Request { registry, .. }: &Request<'_>) -> Result<Json, Error> {
    if let Some(tool) = registry.iter().nth(MAX_TOOLS) {
        return Err(Error::invalid_request(format!(
            "Gemini takes {MAX_TOOLS} tools, and {} are on offer, so there is no room from {} on; offer fewer, with \
             `Agent::offer`, `Agent::tool_search` or `Registry::filter`",
            registry.iter().len(),
            quote(tool.name()),
        )));
    }
    let declarations = registry.iter().map(|tool| {
        Json::from(json!({ "name": alias(tool.name()) }))
            .with("description", json!(tool.description()))
            .with("parametersJsonSchema", dialect::gemini(&tool.schema))
    });
    let tool = holding("functionDeclarations", Json::from_iter(declarations));
    Ok(Json::from_iter((registry.iter().len() > 0).then_some(tool)))
}

fn is_before_3(model: &str) -> bool {
    model.contains("gemini-1") || model.contains("gemini-2")
}

fn reply(model: &str, request: &Request<'_>, schema: &Schema) -> Option<Json> {
    let config = Json::from(json!({ "responseMimeType": "application/json" }));
    let is_possible = request.registry.iter().len() == 0 || !is_before_3(model);
    is_possible.then(|| holding("generationConfig", config.with("responseJsonSchema", dialect::gemini(schema))))
}

fn body(model: &str, request: &Request<'_>, history: History<'_>, tools: Json) -> Json {
    let images_after = request.has(Quirk::ImagesAfterResults) || is_before_3(model);
    let mut contents = Vec::new();
    for message in history.messages {
        let role = if message.role == Role::User { "user" } else { "model" };
        let [parts, results, images] = parts(message, images_after);
        for (role, parts) in [(role, parts), ("user", results), ("user", images)] {
            if !parts.is_empty() {
                contents.push(Json::from(json!({ "role": role })).with("parts", parts));
            }
        }
    }
    let choice = match &request.tool_choice {
        ToolChoice::Auto => request.strict.then(|| json!({ "mode": "VALIDATED" })),
        ToolChoice::None => Some(json!({ "mode": "NONE" })),
        ToolChoice::Required => Some(json!({ "mode": "ANY" })),
        ToolChoice::Tool(name) => Some(json!({ "mode": "ANY", "allowedFunctionNames": [name] })),
    };
    let settings = json!({
        "systemInstruction": request.system.map(|system| json!({ "parts": [{ "text": system }] })),
        "toolConfig": choice.map(|choice| json!({ "functionCallingConfig": choice })),
        "generationConfig": request.max_tokens.map(|limit| json!({ "maxOutputTokens": limit })),
    });
    Json::from(settings).with("tools", tools).with("contents", contents)
}

/// The message's own parts, the results of its calls, and the images that must follow those.
fn parts(message: Past<'_>, images_after: bool) -> [Vec<Json>; 3] {
    let inline =
        |shown: &Shown<'_>| json!({ "inlineData": { "mimeType": shown.media_type, "data": shown.file.base64() } });
    let [mut parts, mut results, mut images] = [const { Vec::new() }; 3];
    for part in message.parts {
        parts.push(match part {
            Replayed::Text(text, part) => merged(part, json!({ "text": text })),
            // Vertex sends such parts, and refuses them.
            Replayed::Opaque(part) if part.keys().eq(["thoughtSignature"]) => continue,
            Replayed::Opaque(part) => part.into(),
            Replayed::Call(call, mut part) => {
                if !message.is_native && results.is_empty() {
                    part.insert("thoughtSignature".to_owned(), "skip_thought_signature_validator".into());
                }
                let (function, mut result) = exchange(&call, object(part.remove("functionCall").unwrap_or_default()));
                if images_after && !call.images.is_empty() {
                    images
                        .push(json!({ "text": format!("From call {}, to {}:", results.len() + 1, call.name) }).into());
                    images.extend(call.images.iter().map(inline).map(Json::from));
                } else if !call.images.is_empty() {
                    result.set("parts", Json::from_iter(call.images.iter().map(inline)));
                }
                results.push(holding("functionResponse", result));
                Json::from(part).with("functionCall", function)
            }
        });
    }
    parts.extend(message.attached.into_iter().map(|attached| match attached {
        Attached::Text(text) => Json::from(json!({ "text": text })),
        Attached::Image(file) | Attached::Pdf(file) => inline(&file).into(),
    }));
    [parts, results, images]
}

/// Calls and results pair up by position, so an id goes back only where one came.
fn exchange(call: &Exchange<'_>, sent: Wire) -> (Json, Json) {
    let has_id = sent.contains_key("id");
    let key = if call.status == Status::Ok { "output" } else { "error" };
    let function = merged(sent, json!({ "name": call.name })).with("args", call.raw_arguments());
    let result = Json::from(json!({ "name": call.name, "response": { key: call.result } }));
    if has_id { (function.with("id", json!(call.id)), result.with("id", json!(call.id))) } else { (function, result) }
}
