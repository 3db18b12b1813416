//! OpenAI Chat Completions, and the ways in which compatible servers stray from it.

mod reader;

use serde_json::{Value, json};

use super::history::{History, Past, Replayed};
use super::media::{Attached, Limits, PDF_NAME};
use super::{Codec, custom, holding, is_custom, merged, openai_reply};
use crate::alias::alias;
use crate::json::Json;
use crate::llm::response::Wire;
use crate::llm::{Error, Quirk, Request, Role, ToolChoice, dialect};

pub(in crate::llm) static CODEC: Codec = Codec {
    name: "openai-chat",
    path: |_, _| "/chat/completions".to_owned(),
    tools,
    reply: |_, _, schema| {
        let format = Json::from(json!({ "type": "json_schema" })).with("json_schema", openai_reply(schema));
        Some(holding("response_format", format))
    },
    body,
    media: &Limits::OPENAI,
    starts_with_user: false,
    can_replay: |_, _| true,
    reader: || Box::new(reader::Chunks::default()),
    route: reader::ROUTE,
    needs_last_event: false,
};

fn tools(request: &Request<'_>) -> Result<Json, Error> {
    let tools = request.registry.iter().map(|tool| {
        if is_custom(request, tool.name()) {
            return json!({ "type": "custom", "custom": custom(tool) }).into();
        }
        let (parameters, strict) = dialect::openai(&tool.schema, request.strict);
        let function = Json::from(json!({ "name": alias(tool.name()) }))
            .with("description", json!(tool.description()))
            .with("parameters", parameters)
            .with("strict", json!(strict));
        Json::from(json!({ "type": "function" })).with("function", function)
    });
    Ok(tools.collect())
}

fn body(model: &str, request: &Request<'_>, history: History<'_>, tools: Json) -> Json {
    let system = request.system.map(|system| json!({ "role": "system", "content": system }));
    let mut messages = Messages { request, all: Vec::from_iter(system.map(Json::from)), ends_with_result: false };
    for message in history.messages {
        match message.role {
            Role::User => messages.user(message.content(content_part)),
            Role::Assistant => messages.assistant(message),
        }
    }
    let limit = if request.has(Quirk::MaxTokens) { "max_tokens" } else { "max_completion_tokens" };
    let settings = json!({
        "model": model,
        "tool_choice": match &request.tool_choice {
            ToolChoice::Auto => Value::Null,
            ToolChoice::None => "none".into(),
            ToolChoice::Required => "required".into(),
            ToolChoice::Tool(name) if is_custom(request, name) => json!({ "type": "custom", "custom": { "name": name } }),
            ToolChoice::Tool(name) => json!({ "type": "function", "function": { "name": name } }),
        },
        "parallel_tool_calls": request.parallel_tool_calls,
        limit: request.max_tokens,
        // Here nothing is stored unasked, and other servers may refuse the field.
        "store": request.store.filter(|&store| store),
        "stream": request.stream,
        "stream_options": request.stream.then(|| json!({ "include_usage": true })),
    });
    Json::from(settings).with("tools", tools).with("messages", messages.all)
}

fn content_part(attached: Attached<'_>) -> Value {
    match attached {
        Attached::Text(text) => json!({ "type": "text", "text": text }),
        Attached::Image(image) => json!({ "type": "image_url", "image_url": { "url": image.data_url() } }),
        Attached::Pdf(pdf) => json!({ "type": "file", "file": { "filename": PDF_NAME, "file_data": pdf.data_url() } }),
    }
}

struct Messages<'r> {
    request: &'r Request<'r>,
    all: Vec<Json>,
    ends_with_result: bool,
}

impl Messages<'_> {
    fn user(&mut self, content: Value) {
        if std::mem::take(&mut self.ends_with_result) && self.request.has(Quirk::NoUserAfterTool) {
            self.all.push(json!({ "role": "assistant", "content": "I have the results." }).into());
        }
        self.all.push(Json::from(json!({ "role": "user" })).with("content", content));
    }

    fn assistant(&mut self, message: Past<'_>) {
        let (mut fields, text) = (Wire::new(), message.text());
        let (mut calls, mut results, mut images) = (Vec::new(), Vec::new(), Vec::new());
        for part in message.parts {
            match part {
                Replayed::Text(..) => {}
                Replayed::Opaque(wire) => fields.extend(wire),
                Replayed::Call(call, wire) => {
                    let (kind, inner) = match is_custom(self.request, &call.name) {
                        true => ("custom", json!({ "name": call.name, "input": call.text() })),
                        false => ("function", json!({ "name": call.name, "arguments": call.arguments })),
                    };
                    calls.push(merged(wire, json!({ "id": call.id, "type": kind, kind: inner })));
                    results.push(json!({ "role": "tool", "tool_call_id": call.id, "content": call.marked_result() }));
                    for image in call.images {
                        images.push(content_part(Attached::Text(format!("An image from the call {}:", call.id))));
                        images.push(content_part(Attached::Image(image)));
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
        self.ends_with_result = !calls.is_empty();
        if self.ends_with_result && self.request.has(Quirk::ReasoningContent) {
            fields.entry("reasoning_content").or_insert("".into());
        }
        let own = merged(fields, json!({ "role": "assistant", "content": content }));
        self.all.push(if calls.is_empty() { own } else { own.with("tool_calls", calls) });
        self.all.extend(results.into_iter().map(Json::from));
        // A `tool` message holds text only.
        if !images.is_empty() {
            self.user(images.into());
        }
    }
}
