//! What servers repeat, rename or leave unfinished within one stream.

use serde_json::{Value, json};
use tool_runtime::llm::Format::{self, Anthropic, Gemini, OpenAiChat, OpenAiResponses};
use tool_runtime::llm::{Delta, Error, Request, StopReason};

use crate::support::*;

const X: &str = r#"{"key":"x"}"#;
const HALVES: [&str; 2] = [r#"{"key""#, r#":"x"}"#];

/// The arguments of each call, with `-` for one that is withheld, or else `garbled`.
fn read(format: Format, events: impl IntoIterator<Item = Value>) -> String {
    match decode(format, &sse(events)) {
        Err(Error::Garbled { .. }) => "garbled".to_owned(),
        response => {
            let calls = response.unwrap().calls().to_vec();
            Vec::from_iter(calls.iter().map(|call| if call.is_withheld() { "-" } else { call.arguments() })).join(" ")
        }
    }
}

/// The message as its own provider gets it back.
fn sent_back(format: Format, stream: &str) -> Value {
    let mut conversation = prompted();
    conversation.push_response(&decode(format, stream).unwrap());
    conversation.push_user("More.");
    history(&body(format, &conversation))[1].clone()
}

fn chunk(id: &str, delta: Value) -> Value {
    json!({ "id": id, "choices": [{ "delta": delta }] })
}

fn chat_call(id: &str, name: &str, arguments: &str) -> Value {
    json!({ "tool_calls": [{ "index": 0, "id": id, "function": { "name": name, "arguments": arguments } }] })
}

fn chat_end() -> Value {
    json!({ "choices": [{ "delta": {}, "finish_reason": "stop" }] })
}

#[test]
fn a_chat_call_may_have_its_id_and_name_in_each_fragment_and_each_chunk_a_new_id() {
    let fragments = [("1", ""), ("2", r#"{"key":"#), ("3", r#"{"key":"#), ("4", "1}}")];
    let chunks = fragments.map(|(id, arguments)| chunk(id, chat_call("a", "put", arguments)));
    assert_eq!(read(OpenAiChat, chunks.into_iter().chain([chat_end()])), r#"{"key":{"key":1}}"#);
}

#[test]
fn a_second_generation_that_adds_to_the_calls_of_a_chat_stream_garbles_it() {
    let (start, text) = (|| chunk("1", json!({ "role": "assistant" })), json!({ "content": "Hi" }));
    let first = || chunk("1", chat_call("a", "put", X));
    for more in [chat_call("b", "put", X), text.clone()] {
        assert_eq!(read(OpenAiChat, [start(), first(), chunk("2", more), chat_end()]), "garbled");
    }
    assert_eq!(read(OpenAiChat, [start(), start(), chunk("2", text), chat_end()]), "");
}

#[test]
fn the_text_of_a_custom_call_that_is_named_twice_does_not_run() {
    let custom =
        |text| chunk("", json!({ "tool_calls": [{ "index": 0, "custom": { "name": "put", "input": text } }] }));
    assert_eq!(read(OpenAiChat, [custom("one"), custom("two"), chat_end()]), "-");
}

#[test]
fn a_chat_refusal_is_one_whatever_its_finish_reason() {
    let response = decode(OpenAiChat, &sse([chunk("", json!({ "refusal": "No." })), chat_end()])).unwrap();
    assert_eq!((response.stop_reason(), &*response.text()), (StopReason::Refusal, "No."));
}

#[test]
fn blocks_of_chat_reasoning_are_joined_where_they_continue_and_nowhere_else() {
    let text = |index: u32, text| json!({ "type": "reasoning.text", "index": index, "text": text });
    let reference = |id: u32| json!({ "type": "reference", "reference_ids": [id] });
    let details = [text(0, "One"), text(0, "."), text(1, "Two.")].map(|one| json!({ "reasoning_details": [one] }));
    let content = [1, 2].map(|id| json!({ "content": [reference(id)] }));
    let deltas = details.into_iter().chain(content).chain([json!({ "content": "Hi." })]);
    let stream = sse(deltas.map(|delta| chunk("", delta)).chain([chat_end()]));
    let message = sent_back(OpenAiChat, &stream);
    assert_eq!(message["reasoning_details"], json!([text(0, "One."), text(1, "Two.")]));
    assert_eq!(message["content"].as_array().unwrap()[..2], [reference(1), reference(2)]);

    let (conversation, tools, mut shown) = (prompted(), registry(), Vec::new());
    let mut request = Request::new(&conversation, &tools);
    request.previews = true;
    OpenAiChat.decoder(&request).push(stream.as_bytes(), |delta| shown.push(delta)).unwrap();
    assert_eq!(shown[0], Delta::Reasoning("One.Two.".to_owned()));
}

#[test]
fn anthropic_may_repeat_a_start_but_not_begin_another_in_its_place() {
    let message = |id| json!({ "type": "message_start", "message": { "id": id } });
    let block = |id| json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "tool_use", "id": id, "name": "put", "input": {} } });
    let delta = |delta| json!({ "type": "content_block_delta", "index": 0, "delta": delta });
    let half = |n: usize| delta(json!({ "type": "input_json_delta", "partial_json": HALVES[n] }));
    let cases = [
        (message("m"), X),
        (message("n"), "garbled"),
        (block("a"), X),
        (block("b"), "garbled"),
        (delta(json!({ "type": "input_json_delta" })), "-"),
    ];
    for (between, expected) in cases {
        let end = [
            json!({ "type": "content_block_stop", "index": 0 }),
            json!({ "type": "message_delta", "delta": { "stop_reason": "tool_use" } }),
            json!({ "type": "message_stop" }),
        ];
        let events = [message("m"), block("a"), half(0), between.clone(), half(1)];
        assert_eq!(read(Anthropic, events.into_iter().chain(end)), expected, "{between}");
    }
}

#[test]
fn half_of_a_surrogate_pair_in_a_block_that_goes_back_is_replaced() {
    let block = |text| json!({ "type": "web_search_tool_result", "content": [{ "title": text }] });
    let message = json!({ "content": [block("a@"), { "type": "text", "text": "Hi." }], "stop_reason": "end_turn" });
    assert_eq!(sent_back(Anthropic, &message.to_string().replace('@', "\\ud83d"))["content"][0], block("a\u{fffd}"));
}

#[test]
fn gemini_may_name_a_call_with_each_of_its_values() {
    let part = |path, goes_on: bool| {
        let values = json!([{ "jsonPath": path, "boolValue": true }]);
        let call = json!({ "functionCall": { "name": "put", "partialArgs": values, "willContinue": goes_on } });
        json!({ "candidates": [{ "content": { "parts": [call] }, "finishReason": (!goes_on).then_some("STOP") }] })
    };
    assert_eq!(read(Gemini, [part("$.a", true), part("$.b", false)]), r#"{"a":true,"b":true}"#);
}

#[test]
fn a_responses_item_is_known_by_its_id_and_counts_once_it_is_done() {
    let event =
        |stage, item| json!({ "type": format!("response.output_item.{stage}"), "output_index": 0, "item": item });
    let call = |id, arguments| json!({ "type": "function_call", "call_id": id, "name": "put", "arguments": arguments });
    let delta = |text| json!({ "type": "response.function_call_arguments.delta", "output_index": 0, "delta": text });
    let end = || json!({ "type": "response.completed", "response": {} });
    assert_eq!(
        read(OpenAiResponses, [event("done", call("a", X)), event("done", call("b", X)), end()]),
        [X; 2].join(" ")
    );
    let added = || event("added", call("a", HALVES[0]));
    assert_eq!(read(OpenAiResponses, [added(), added(), delta(HALVES[1]), event("done", call("a", "")), end()]), X);

    let unfinished = event("added", json!({ "type": "reasoning", "id": "rs_1", "encrypted_content": "E" }));
    let [text, end] = stream(OpenAiResponses, "Hi.", &[], false);
    assert_eq!(sent_back(OpenAiResponses, &(sse([unfinished]) + &text + &end))["role"], "assistant");
}
