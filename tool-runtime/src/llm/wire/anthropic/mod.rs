//! Anthropic Messages.

mod reader;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::history::{Exchange, History, Past, Replayed};
use super::media::{Attached, Limits, Shown};
use super::{Codec, holding, merged, string};
use crate::alias::alias;
use crate::call::Status;
use crate::json::Json;
use crate::llm::{Error, Quirk, Request, Role, ToolChoice, dialect};

pub(in crate::llm) static CODEC: Codec = Codec {
    name: "anthropic",
    path: |model, request| match request.has(Quirk::Vertex) {
        true => format!("/models/{model}:{}", if request.stream { "streamRawPredict" } else { "rawPredict" }),
        false => "/messages".to_owned(),
    },
    tools,
    reply: |_, _, schema| {
        let schema = dialect::AnthropicBudget::new(false).reply(schema)?;
        Some(holding(
            "output_config",
            holding("format", Json::from(json!({ "type": "json_schema" })).with("schema", schema)),
        ))
    },
    body,
    // Bedrock and Vertex take half as much in one image as Anthropic does, and a request has at most 32 MB.
    media: &Limits {
        takes_gif: true,
        bytes_each: 5 << 20,
        bytes_in_all: 24_000_000,
        count: 100,
        side: 8000,
        crowded: (20, 2000),
    },
    starts_with_user: true,
    can_replay: |_, _| true,
    reader: || Box::new(reader::Events::default()),
    route: reader::ROUTE,
    needs_last_event: true,
};

fn tools(request: &Request<'_>) -> Result<Json, Error> {
    let mut budget = dialect::AnthropicBudget::new(request.strict);
    request.reply.into_iter().for_each(|reply| drop(budget.reply(&reply.schema)));
    let tools = request.registry.iter().map(|tool| {
        let (schema, strict) = budget.schema(&tool.schema);
        let tool = Json::from(json!({ "name": alias(tool.name()) }))
            .with("description", json!(tool.description()))
            .with("input_schema", schema);
        // Some hosts refuse the field, whatever its value.
        if strict { tool.with("strict", json!(true)) } else { tool }
    });
    Ok(tools.collect())
}

fn body(model: &str, request: &Request<'_>, history: History<'_>, mut tools: Json) -> Json {
    let withdrawn = tools.is_null().then(|| withdrawn_tools(&history)).flatten();
    let tool_choice = if withdrawn.is_some() { &ToolChoice::None } else { &request.tool_choice };
    tools = withdrawn.unwrap_or(tools);
    let mut messages: Vec<(&str, Vec<Json>)> = Vec::new();
    let mut push = |role, blocks: Vec<Json>| match messages.last_mut() {
        _ if blocks.is_empty() => {}
        Some((last, content)) if *last == role => content.extend(blocks),
        _ => messages.push((role, blocks)),
    };
    for message in history.messages {
        let role = if message.role == Role::User { "user" } else { "assistant" };
        let [own, results] = blocks(message);
        push(role, own);
        push("user", results);
    }
    let mut system = Json::from(json!(request.system));
    if request.cache {
        // A mark looks back 20 blocks only, so the end of the request before this one is marked too.
        let ends = messages.iter_mut().rev().filter(|(role, _)| *role == "user").take(2);
        ends.for_each(|(_, blocks)| mark(blocks));
        system = request.system.map_or(system, |text| json!([{ "type": "text", "text": text }]).into());
        [system.items(), tools.items()].into_iter().flatten().for_each(|blocks| mark(blocks));
    }

    let mut choice = match tool_choice {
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
    let settings = json!({
        "model": (!request.has(Quirk::Vertex)).then_some(model),
        "anthropic_version": request.has(Quirk::Vertex).then_some("vertex-2023-10-16"),
        "max_tokens": request.max_tokens.unwrap_or(8192),
        "thinking": request.drops_stale_thinking()
            .then(|| json!({ "type": "adaptive", "block_binding": { "prefix_mismatch_behavior": "drop_block" } })),
        "tool_choice": choice,
        "stream": request.stream,
    });
    let messages =
        messages.into_iter().map(|(role, content)| Json::from(json!({ "role": role })).with("content", content));
    Json::from(settings).with("system", system).with("tools", tools).with("messages", Json::from_iter(messages))
}

/// The tools of the past calls, if there are any. Some hosts refuse calls in a request without tools.
fn withdrawn_tools(history: &History<'_>) -> Option<Json> {
    let parts = history.messages.iter().flat_map(|message| &message.parts);
    let names = parts.filter_map(|part| if let Replayed::Call(call, _) = part { Some(&call.name) } else { None });
    let tool =
        |name| json!({ "name": name, "description": "No longer on offer.", "input_schema": { "type": "object" } });
    let names = BTreeSet::from_iter(names);
    (!names.is_empty()).then(|| names.into_iter().map(tool).collect())
}

/// Has all up to the last of `blocks` cached.
fn mark(blocks: &mut [Json]) {
    blocks.last_mut().into_iter().for_each(|last| last.set("cache_control", json!({ "type": "ephemeral" })));
}

/// The message's own blocks, and those that answer its calls.
fn blocks(mut message: Past<'_>) -> [Vec<Json>; 2] {
    message.parts.retain(|part| !matches!(part, Replayed::Text(text, _) if text.trim().is_empty()));
    // A message may not end with thinking, as one that the token limit cut off does.
    let is_thinking = |part: &mut Replayed<'_>| matches!(part, Replayed::Opaque(block) if block.get("type").map_or("", string).ends_with("thinking"));
    while message.parts.pop_if(is_thinking).is_some() {}
    let (mut results, mut after) = (Vec::new(), Vec::new());
    let mut own = Vec::from_iter(message.parts.into_iter().map(|part| match part {
        Replayed::Text(text, block) => merged(block, json!({ "type": "text", "text": text })),
        Replayed::Opaque(block) => block.into(),
        Replayed::Call(call, block) => {
            results.push(result(&call, &mut after));
            merged(block, json!({ "type": "tool_use", "id": call.id, "name": call.name }))
                .with("input", call.raw_arguments())
        }
    }));
    own.extend(message.attached.into_iter().map(|attached| match attached {
        Attached::Text(text) => Json::from(json!({ "type": "text", "text": text })),
        Attached::Image(image) => file("image", &image).into(),
        Attached::Pdf(pdf) => file("document", &pdf).into(),
    }));
    [own, results.into_iter().chain(after).map(Json::from).collect()]
}

fn file(kind: &str, shown: &Shown<'_>) -> Value {
    json!({ "type": kind, "source": { "type": "base64", "media_type": shown.media_type, "data": shown.file.base64() } })
}

/// An error may hold text alone, so its images go `after` the results.
fn result(call: &Exchange<'_>, after: &mut Vec<Value>) -> Value {
    let is_error = call.status != Status::Ok;
    let mut images = Vec::from_iter(call.images.iter().map(|image| file("image", image)));
    if is_error && !images.is_empty() {
        after.push(json!({ "type": "text", "text": format!("From the call {}:", call.id) }));
        after.append(&mut images);
    }
    // A blank text block is refused, and so is an error without content.
    let text =
        Some(call.result.as_str()).filter(|text| !text.trim().is_empty()).or(is_error.then_some("The call failed."));
    let content = match images.is_empty() {
        true => Value::from(text.unwrap_or(&call.result)),
        false => text.map(|text| json!({ "type": "text", "text": text })).into_iter().chain(images).collect(),
    };
    json!({ "type": "tool_result", "tool_use_id": call.id, "content": content, "is_error": is_error })
}
