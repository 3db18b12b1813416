//! Tools that log their calls, and messages in each format.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::Notify;
use tool_runtime::llm::{Conversation, Delta, Error, Format, Model, Request, Response, ScriptedModel, Usage};
use tool_runtime::{Call, Decision, Output, Registry, Session, Status, Tool, tool};

pub const FORMATS: [Format; 4] = [Format::OpenAiChat, Format::OpenAiResponses, Format::Anthropic, Format::Gemini];

#[derive(Default)]
pub struct Log {
    lines: Mutex<Vec<String>>,
    pub read: Arc<Notify>,
}

/// Get a value.
#[tool(concurrency = "read", group = "store", key = key)]
async fn get(#[state] log: &Log, key: String) -> Result<String, String> {
    log.lines.lock().unwrap().push(format!("get {key}"));
    log.read.notify_one();
    if key == "missing" { Err("no such key".to_owned()) } else { Ok(format!("value of {key}")) }
}

/// Put a value.
#[tool(group = "store")]
async fn put(#[state] log: &Log, key: String, #[arg(default)] ms: u64) -> &'static str {
    log.lines.lock().unwrap().push(format!("put {key}"));
    tokio::time::sleep(Duration::from_millis(ms)).await;
    "stored"
}

/// Take a picture.
#[tool(concurrency = "read")]
async fn picture(#[state] log: &Log) -> Output {
    log.lines.lock().unwrap().push("picture".to_owned());
    Output::new("Here.").with_image("image/png", png(1, 1)).with_image("image/svg+xml", *b"<svg/>")
}

/// The signature and the header of a PNG.
pub fn png(width: u32, height: u32) -> Vec<u8> {
    [&b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"[..], &width.to_be_bytes(), &height.to_be_bytes(), b"\x08\x02\0\0\0\0\0\0\0"]
        .concat()
}

pub fn registry() -> Registry {
    Registry::builder().module(module_path!()).build().unwrap()
}

pub fn session() -> Session {
    Session::builder(&registry()).state(Log::default()).grace_period(Duration::from_millis(50)).build().unwrap()
}

/// Each `put` is deferred, and `locate` is external.
pub fn deferring() -> Session {
    let tools = registry()
        .iter()
        .map(|tool| {
            tool.clone().approval({
                let asks = tool.name() == "put";
                move |_| asks
            })
        })
        .collect::<Vec<_>>();
    let locate = Tool::external("locate", "Ask.", json!({})).unwrap().fixed_access(tool_runtime::Access::independent());
    let registry = Registry::builder().tools(tools).tool(locate).build().unwrap();
    Session::builder(&registry).state(Log::default()).approver(|_| async { Decision::defer() }).build().unwrap()
}

pub fn log(session: &Session) -> Vec<String> {
    session.state::<Log>().unwrap().lines.lock().unwrap().clone()
}

pub fn keyed(id: &str, name: &str, key: &str) -> Call {
    Call::new(id, name, json!({ "key": key }).to_string())
}

/// A line of a script that costs `input` tokens, and two of output.
pub fn costing(input: u64, text: &str, calls: impl IntoIterator<Item = Call>) -> Result<Response, Error> {
    Ok(Response::new(text, calls).with_usage(Usage::new(input, 2)))
}

/// The text of each message, followed by the results of its calls.
pub fn texts(conversation: &Conversation) -> Vec<String> {
    let messages = conversation.messages().iter();
    messages.map(|message| message.outcomes().iter().fold(message.text(), |all, one| all + one.text())).collect()
}

pub fn prompted() -> Conversation {
    let mut conversation = Conversation::new();
    conversation.push_user("Go.");
    conversation
}

pub fn body(format: Format, conversation: &Conversation) -> Value {
    format.body("model", &Request::new(conversation, &registry())).unwrap()
}

/// The messages of a request's body.
pub fn history(body: &Value) -> &[Value] {
    ["messages", "input", "contents"].iter().find_map(|&key| body[key].as_array()).unwrap()
}

pub fn sse(events: impl IntoIterator<Item = Value>) -> String {
    events.into_iter().map(|event| format!("data: {event}\n\n")).collect()
}

/// Decodes a body in chunks. The deltas must add up to the response.
pub fn decode_chunks<'a>(format: Format, chunks: impl IntoIterator<Item = &'a [u8]>) -> Result<Response, Error> {
    let (mut text, mut calls) = (String::new(), Vec::new());
    let mut on_delta = |delta| match delta {
        Delta::Text(more) => text += &more,
        Delta::Call(call) => calls.push(call),
        _ => (text, calls) = Default::default(),
    };
    let mut decoder = format.decoder(&Request::new(&prompted(), &registry()));
    chunks.into_iter().try_for_each(|chunk| decoder.push(chunk, &mut on_delta))?;
    let response = decoder.finish(&mut on_delta)?;
    // `Debug` also shows whether a call may run.
    assert_eq!((text, format!("{calls:?}")), (response.text(), format!("{:?}", response.calls())));
    Ok(response)
}

/// Decodes a body whole and byte by byte, which must agree.
pub fn decode(format: Format, body: &str) -> Result<Response, Error> {
    let whole = decode_chunks(format, [body.as_bytes()]);
    assert_eq!(format!("{whole:?}"), format!("{:?}", decode_chunks(format, body.as_bytes().chunks(1))));
    whole
}

/// The events of a message with `text` and `calls`, up to its ending and from there on.
pub fn stream(format: Format, text: &str, calls: &[Call], cut_off: bool) -> [String; 2] {
    let pick = |clean, cut| if cut_off { cut } else { clean };
    let numbered = || (1..).zip(calls);
    match format {
        Format::OpenAiChat => {
            let chunk = |delta| json!({ "choices": [{ "delta": delta }] });
            let call = |(n, call): (u32, &Call)| {
                chunk(
                    json!({ "tool_calls": [{ "index": n, "id": call.id(), "function": { "name": call.name(), "arguments": call.arguments() } }] }),
                )
            };
            let end = json!({ "choices": [{ "delta": {}, "finish_reason": pick("stop", "length") }], "usage": { "prompt_tokens": 10, "completion_tokens": 3 } });
            [
                sse([chunk(json!({ "content": text }))].into_iter().chain(numbered().map(call))),
                sse([end]) + "data: [DONE]\n\n",
            ]
        }
        Format::OpenAiResponses => {
            let done = |n, item| json!({ "type": "response.output_item.done", "output_index": n, "item": item });
            let message = done(
                0,
                json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": text }] }),
            );
            let call = |(n, call): (u32, &Call)| {
                let status = if n as usize == calls.len() { pick("completed", "incomplete") } else { "completed" };
                done(
                    n,
                    json!({ "type": "function_call", "call_id": call.id(), "name": call.name(), "arguments": call.arguments(), "status": status }),
                )
            };
            let end = json!({ "type": pick("response.completed", "response.incomplete"), "response": { "usage": { "input_tokens": 10, "output_tokens": 3 } } });
            [sse([message].into_iter().chain(numbered().map(call))), sse([end])]
        }
        Format::Anthropic => {
            let block = |n: u32, start, delta| {
                [("start", "content_block", start), ("delta", "delta", delta), ("stop", "", Value::Null)].map(
                    |(kind, key, value)| json!({ "type": format!("content_block_{kind}"), "index": n, key: value }),
                )
            };
            let call = |(n, call): (u32, &Call)| {
                let start = json!({ "type": "tool_use", "id": call.id(), "name": call.name(), "input": {} });
                block(n, start, json!({ "type": "input_json_delta", "partial_json": call.arguments() }))
            };
            let start =
                json!({ "type": "message_start", "message": { "usage": { "input_tokens": 10, "output_tokens": 1 } } });
            let text = block(0, json!({ "type": "text", "text": "" }), json!({ "type": "text_delta", "text": text }));
            let end = json!({ "type": "message_delta", "delta": { "stop_reason": pick("end_turn", "max_tokens") }, "usage": { "output_tokens": 3 } });
            [
                sse([start].into_iter().chain(text).chain(numbered().flat_map(call))),
                sse([end, json!({ "type": "message_stop" })]),
            ]
        }
        _ => {
            let chunk = |part| json!({ "candidates": [{ "content": { "parts": [part] } }] });
            let call = |call: &Call| {
                chunk(
                    json!({ "functionCall": { "id": call.id(), "name": call.name(), "args": call.arguments().parse::<Value>().ok() } }),
                )
            };
            let end = json!({ "candidates": [{ "finishReason": pick("STOP", "MAX_TOKENS") }], "usageMetadata": { "promptTokenCount": 10, "candidatesTokenCount": 3 } });
            [sse([chunk(json!({ "text": text }))].into_iter().chain(calls.iter().map(call))), sse([end])]
        }
    }
}

/// Runs the calls with tools that hand their arguments back.
pub async fn echoed(response: &Response) -> Vec<tool_runtime::Outcome> {
    let names: std::collections::BTreeSet<_> =
        response.calls().iter().map(|call| call.name()).filter(|name| !name.is_empty()).chain(["none"]).collect();
    let tools = names
        .into_iter()
        .map(|name| Tool::dynamic(name, "Echo.", json!({}), |args| async { Ok::<_, String>(args) }).unwrap());
    Session::builder(&Registry::builder().tools(tools).build().unwrap())
        .build()
        .unwrap()
        .run(response.calls().to_vec())
        .await
}

/// Compares the `text` and `calls` that `expected` has. Arguments of `null` mark a call that must not run.
pub async fn assert_agrees(response: &Response, expected: &Value, case: &impl std::fmt::Debug) {
    assert!(expected["text"].as_str().is_none_or(|text| text == response.text()), "{case:?}: {response:?}");
    let Some(calls) = expected["calls"].as_array() else { return };
    assert_eq!(response.calls().len(), calls.len(), "{case:?}");
    for (outcome, call) in echoed(response).await.iter().zip(calls) {
        let arguments = (outcome.status() == Status::Ok).then(|| outcome.text().parse::<Value>().unwrap());
        assert_eq!(json!([outcome.name(), arguments]), json!([call["name"], call["arguments"]]), "{case:?}");
        assert!(!outcome.id().is_empty() && (call["id"].is_null() || call["id"] == outcome.id()), "{case:?}");
    }
}

/// Requests that providers accepted, each with its format and the feature that it shows.
pub fn accepted_requests() -> Vec<(String, String, Value)> {
    let file = std::fs::File::open(crate::data::path("corpus/requests.jsonl.gz")).unwrap();
    let lines = serde_json::Deserializer::from_reader(flate2::read::GzDecoder::new(file)).into_iter::<Value>();
    let text = |line: &Value, key: &str| line[key].as_str().unwrap().to_owned();
    lines.map(Result::unwrap).map(|line| (text(&line, "format"), text(&line, "feature"), line)).collect()
}

/// Follows a script, and sends some pieces before each response.
pub struct Streaming(pub Vec<Delta>, pub ScriptedModel);

impl Model for Streaming {
    async fn respond(&self, request: Request<'_>, on_delta: &mut (dyn FnMut(Delta) + Send)) -> Result<Response, Error> {
        self.0.iter().cloned().for_each(&mut *on_delta);
        self.1.respond(request, on_delta).await
    }
}
