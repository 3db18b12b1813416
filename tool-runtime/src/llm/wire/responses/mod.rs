//! OpenAI Responses.

mod reader;

use serde_json::{Value, json};

use super::history::{History, Past, Replayed};
use super::media::{Attached, Limits, PDF_NAME};
use super::{Codec, custom, holding, is_custom, merged, openai_reply};
use crate::alias::alias;
use crate::json::Json;
use crate::llm::response::{Part, Wire};
use crate::llm::{Error, Message, Quirk, Request, Role, ToolChoice, dialect};
use reader::CUSTOM_CALL;

pub(in crate::llm) static CODEC: Codec = Codec {
    name: "openai-responses",
    path: |_, _| "/responses".to_owned(),
    tools,
    reply: |_, _, schema| {
        Some(holding("text", holding("format", openai_reply(schema).with("type", json!("json_schema")))))
    },
    body,
    media: &Limits::OPENAI,
    starts_with_user: false,
    can_replay,
    reader: || Box::new(reader::Events::default()),
    route: reader::ROUTE,
    needs_last_event: true,
};

fn tools(request: &Request<'_>) -> Result<Json, Error> {
    let tools = request.registry.iter().map(|tool| {
        if is_custom(request, tool.name()) {
            return Json::from(custom(tool)).with("type", json!("custom"));
        }
        // Here, leaving `strict` out would turn it on.
        let (parameters, strict) = dialect::openai(&tool.schema, request.strict);
        Json::from(json!({ "type": "function" }))
            .with("name", json!(alias(tool.name())))
            .with("description", json!(tool.description()))
            .with("parameters", parameters)
            .with("strict", json!(strict))
    });
    Ok(tools.collect())
}

fn is_reasoning(item: &Wire) -> bool {
    item.get("type").is_some_and(|kind| kind == "reasoning")
}

/// Reasoning without its content is an id, which means nothing unless responses are stored.
fn can_replay(message: &Message, request: &Request<'_>) -> bool {
    let has_content = |item: &Wire| {
        ["encrypted_content", "content"]
            .iter()
            .any(|&key| item.get(key).is_some_and(|one| !one.is_null() && *one != json!([])))
    };
    let is_id = |part: &Part| matches!(part, Part::Opaque(item) if is_reasoning(item) && !has_content(item));
    let is_custom_call =
        |part: &Part| matches!(part, Part::Call(item) if item.get("type").is_some_and(|kind| kind == CUSTOM_CALL));
    (request.store != Some(false) || !message.parts.iter().any(is_id))
        && !(request.has(Quirk::NoCustomTools) && message.parts.iter().any(is_custom_call))
}

fn body(model: &str, request: &Request<'_>, history: History<'_>, tools: Json) -> Json {
    // Some models never cache `instructions`.
    let system = request.system.filter(|_| request.cache).map(|system| json!({ "role": "system", "content": system }));
    let mut input = Vec::from_iter(system.map(Json::from));
    for message in history.messages {
        match message.role {
            Role::User => input.push(Json::from(json!({ "role": "user" })).with("content", message.content(part))),
            Role::Assistant => assistant(message, request, &mut input),
        }
    }
    let settings = json!({
        "model": model,
        "instructions": request.system.filter(|_| !request.cache),
        "tool_choice": match &request.tool_choice {
            ToolChoice::Auto => Value::Null,
            ToolChoice::None => "none".into(),
            ToolChoice::Required => "required".into(),
            ToolChoice::Tool(name) if is_custom(request, name) => json!({ "type": "custom", "name": name }),
            ToolChoice::Tool(name) => json!({ "type": "function", "name": name }),
        },
        "parallel_tool_calls": request.parallel_tool_calls,
        "max_output_tokens": request.max_tokens,
        "store": request.store,
        "stream": request.stream,
    });
    Json::from(settings).with("tools", tools).with("input", input)
}

fn part(attached: Attached<'_>) -> Value {
    match attached {
        Attached::Text(text) => json!({ "type": "input_text", "text": text }),
        Attached::Image(image) => json!({ "type": "input_image", "detail": "auto", "image_url": image.data_url() }),
        Attached::Pdf(pdf) => json!({ "type": "input_file", "filename": PDF_NAME, "file_data": pdf.data_url() }),
    }
}

fn assistant(Past { mut parts, .. }: Past<'_>, request: &Request<'_>, input: &mut Vec<Json>) {
    // Reasoning is refused without the item that followed it.
    while parts.pop_if(|part| matches!(part, Replayed::Opaque(item) if is_reasoning(item))).is_some() {}
    let mut results = Vec::new();
    for part in parts {
        input.push(match part {
            Replayed::Text(text, item) if !item.contains_key("content") => {
                json!({ "type": "message", "role": "assistant", "content": text }).into()
            }
            Replayed::Text(_, item) | Replayed::Opaque(item) => item.into(),
            Replayed::Call(call, item) => {
                let text = call.marked_result();
                let images =
                    call.images.iter().map(|image| json!({ "type": "input_image", "image_url": image.data_url() }));
                let output = match call.images.is_empty() {
                    true => Value::from(text),
                    false => std::iter::once(json!({ "type": "input_text", "text": text })).chain(images).collect(),
                };
                // An item's id tells its kind, so a provider's own call goes back as the kind that it was.
                let (kind, key, value) =
                    match item.get("type").map_or(is_custom(request, &call.name), |own| own == CUSTOM_CALL) {
                        true => (CUSTOM_CALL, "input", call.text()),
                        false => ("function_call", "arguments", call.arguments.to_owned()),
                    };
                results.push(json!({ "type": format!("{kind}_output"), "call_id": call.id, "output": output }).into());
                merged(item, json!({ "type": kind, "call_id": call.id, "name": call.name, key: value }))
            }
        });
    }
    input.append(&mut results);
}
