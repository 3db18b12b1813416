//! What is sent back to each provider.

use serde_json::{Value, json};
use tool_runtime::Call;
use tool_runtime::llm::{Conversation, Format, Request, Response, ToolChoice};

use crate::support::*;

const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAAAAAAAA";

pub async fn answered(response: Response) -> Conversation {
    let mut conversation = prompted();
    let outcomes = session().run(response.calls().to_vec()).await;
    conversation.push_response(&response);
    conversation.set_outcomes(outcomes);
    conversation
}

/// What follows the prompt in the next request, after the conversation was saved and loaded.
async fn replayed(format: Format, response: &str) -> Value {
    let saved = serde_json::to_string(&answered(decode(format, response).unwrap()).await).unwrap();
    history(&body(format, &serde_json::from_str(&saved).unwrap()))[1..].into()
}

#[tokio::test]
async fn results_errors_and_images_reach_each_provider_in_its_own_way() {
    let conversation =
        answered(Response::new("Hm.", [keyed("a", "get", "missing"), Call::new("b", "picture", "")])).await;
    let sent = |format| Value::from(&history(&body(format, &conversation))[1..]);
    let (missing, text, url) = (
        r#"{"key":"missing"}"#,
        "Here.\n[an image was left out: the model cannot take image/svg+xml]",
        format!("data:image/png;base64,{PNG}"),
    );
    let call = |id, name, arguments| json!({ "id": id, "type": "function", "function": { "name": name, "arguments": arguments } });
    let chat = json!([
        { "role": "assistant", "content": "Hm.", "tool_calls": [call("a", "get", missing), call("b", "picture", "{}")] },
        { "role": "tool", "tool_call_id": "a", "content": "Error: no such key" },
        { "role": "tool", "tool_call_id": "b", "content": text },
        { "role": "user", "content": [{ "type": "text", "text": "An image from the call b:" }, { "type": "image_url", "image_url": { "url": url } }] },
    ]);
    assert_eq!(sent(Format::OpenAiChat), chat);
    let responses = json!([
        { "type": "message", "role": "assistant", "content": "Hm." },
        { "type": "function_call", "call_id": "a", "name": "get", "arguments": missing },
        { "type": "function_call", "call_id": "b", "name": "picture", "arguments": "{}" },
        { "type": "function_call_output", "call_id": "a", "output": "Error: no such key" },
        { "type": "function_call_output", "call_id": "b", "output": [{ "type": "input_text", "text": text }, { "type": "input_image", "image_url": url }] },
    ]);
    assert_eq!(sent(Format::OpenAiResponses), responses);
    let image = json!({ "type": "image", "source": { "type": "base64", "media_type": "image/png", "data": PNG } });
    let anthropic = json!({ "role": "user", "content": [
        { "type": "tool_result", "tool_use_id": "a", "content": "no such key", "is_error": true },
        { "type": "tool_result", "tool_use_id": "b", "content": [{ "type": "text", "text": text }, image], "is_error": false },
    ] });
    assert_eq!(sent(Format::Anthropic)[1], anthropic);
    let inline = json!({ "inlineData": { "mimeType": "image/png", "data": PNG } });
    let gemini = json!([
        { "role": "model", "parts": [
            { "text": "Hm." },
            { "functionCall": { "name": "get", "args": { "key": "missing" } }, "thoughtSignature": "skip_thought_signature_validator" },
            { "functionCall": { "name": "picture", "args": {} } },
        ] },
        { "role": "user", "parts": [
            { "functionResponse": { "name": "get", "response": { "error": "no such key" } } },
            { "functionResponse": { "name": "picture", "response": { "output": text }, "parts": [inline] } },
        ] },
    ]);
    assert_eq!(sent(Format::Gemini), gemini);
    let older = Format::Gemini.body("gemini-2.5-flash", &Request::new(&conversation, &registry())).unwrap();
    assert_eq!(older["contents"][3]["parts"][1], inline);
}

#[tokio::test]
async fn reasoning_signatures_and_unknown_parts_go_back_unchanged_and_in_place() {
    let output = json!([
        { "type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "E" },
        { "type": "future_call", "arguments": { "key": "never run" } },
        { "type": "function_call", "id": "fc_1", "call_id": "a", "name": "picture", "arguments": "{}", "namespace": "n" },
    ]);
    let sent = replayed(Format::OpenAiResponses, &json!({ "status": "completed", "output": output }).to_string()).await;
    assert_eq!(sent.as_array().unwrap()[..3], output.as_array().unwrap()[..]);

    let content = json!([
        { "type": "thinking", "thinking": "", "signature": "S" },
        { "type": "server_tool_use", "id": "s", "name": "put", "input": { "key": "never run" } },
        { "type": "text", "text": "Cited.", "citations": [{ "n": 1 }] },
        { "type": "tool_use", "id": "a", "name": "get", "input": { "key": "x" } },
    ]);
    let sent = replayed(Format::Anthropic, &json!({ "content": content, "stop_reason": "tool_use" }).to_string()).await;
    assert_eq!((&sent[0]["content"], sent[1]["content"].as_array().unwrap().len()), (&content, 1));

    let call = json!({ "id": "a", "type": "function", "function": { "name": "picture", "arguments": "{}" }, "extra_content": { "s": "S" } });
    let message = json!({ "role": "assistant", "content": [{ "type": "thinking", "thinking": [] }, { "type": "text", "text": "T" }], "reasoning_content": "", "tool_calls": [call] });
    assert_eq!(
        replayed(Format::OpenAiChat, &json!({ "choices": [{ "message": message }] }).to_string()).await[0],
        message
    );

    let parts = [
        json!({ "functionCall": { "name": "get", "args": { "key": "a" } }, "thoughtSignature": "S1" }),
        json!({ "functionCall": { "name": "get", "args": { "key": "b" } } }),
    ];
    let sent = replayed(
        Format::Gemini,
        &sse(parts
            .iter()
            .map(|part| json!({ "candidates": [{ "content": { "parts": [part] }, "finishReason": "STOP" }] }))),
    )
    .await;
    assert_eq!((&sent[0]["parts"], sent[1]["parts"].as_array().unwrap().len()), (&json!(parts), 2));
}

#[tokio::test]
async fn streamed_reasoning_is_put_together_again() {
    let details = [json!({ "text": "A" }), json!({ "text": "B" }), json!({ "signature": "S" })];
    let chunks = details.map(|mut detail| {
        detail["type"] = "reasoning.text".into();
        json!({ "choices": [{ "delta": { "reasoning": detail["text"], "reasoning_details": [detail], "content": "." } }] })
    });
    let expected = json!({ "role": "assistant", "content": "...", "reasoning": "AB", "reasoning_details": [{ "type": "reasoning.text", "text": "AB", "signature": "S" }] });
    assert_eq!(replayed(Format::OpenAiChat, &(sse(chunks) + "data: [DONE]\n\n")).await[0], expected);
}

#[tokio::test]
async fn what_a_provider_would_refuse_is_not_sent_back() {
    let orphan = json!({ "status": "incomplete", "output": [{ "type": "reasoning", "id": "rs_1" }] });
    assert_eq!(replayed(Format::OpenAiResponses, &orphan.to_string()).await, json!([]));
    let thinking = json!({ "content": [{ "type": "thinking", "thinking": "So" }, { "type": "text", "text": " " }], "stop_reason": "max_tokens" });
    assert_eq!(replayed(Format::Anthropic, &thinking.to_string()).await, json!([]));

    let calls = [
        Call::new("functions.put:0", "put", r#"{"key":"fir"#),
        Call::new("x".repeat(60), "functions.get", "```{\"key\":\"a\"}```"),
    ];
    let sent = body(Format::OpenAiChat, &answered(Response::new("", calls)).await);
    let calls = sent["messages"][1]["tool_calls"].as_array().unwrap();
    assert_eq!(
        [&calls[0]["function"], &calls[1]["function"]],
        [&json!({ "name": "put", "arguments": "{}" }), &json!({ "name": "get", "arguments": "{\"key\":\"a\"}" })]
    );
    let portable = regex::Regex::new(r"^[\w-]{1,40}$").unwrap();
    for (call, result) in calls.iter().zip(&history(&sent)[2..]) {
        assert!(call["id"] == result["tool_call_id"] && portable.is_match(call["id"].as_str().unwrap()));
    }
}

#[tokio::test]
async fn one_providers_reasoning_never_goes_to_another() {
    let content =
        json!([{ "type": "thinking", "thinking": "private", "signature": "S" }, { "type": "text", "text": "Hi." }]);
    let conversation = answered(decode(Format::Anthropic, &json!({ "content": content }).to_string()).unwrap()).await;
    for format in FORMATS {
        let sent = body(format, &conversation).to_string();
        assert_eq!((sent.contains("Hi."), sent.contains("private")), (true, format == Format::Anthropic));
    }
}

#[test]
fn settings_are_left_to_the_provider_unless_set() {
    let (conversation, registry) = (prompted(), registry());
    let mut request = Request::new(&conversation, &registry);
    let settings = |format: Format, request: &Request<'_>| {
        let mut body = format.body("m", request).unwrap();
        body.as_object_mut()
            .unwrap()
            .retain(|key, _| !["model", "tools", "messages", "input", "contents", "stream"].contains(&key.as_str()));
        body
    };
    assert_eq!(
        FORMATS.map(|format| settings(format, &request)),
        [json!({}), json!({}), json!({ "max_tokens": 8192 }), json!({})]
    );

    (request.system, request.parallel_tool_calls, request.max_tokens) = (Some("Be brief."), Some(false), Some(9));
    request.tool_choice = ToolChoice::Tool("get".to_owned());
    let expected = [
        json!({ "tool_choice": { "type": "function", "function": { "name": "get" } }, "parallel_tool_calls": false, "max_completion_tokens": 9 }),
        json!({ "tool_choice": { "type": "function", "name": "get" }, "parallel_tool_calls": false, "max_output_tokens": 9, "instructions": "Be brief." }),
        json!({ "tool_choice": { "type": "tool", "name": "get", "disable_parallel_tool_use": true }, "max_tokens": 9, "system": "Be brief." }),
        json!({
            "toolConfig": { "functionCallingConfig": { "mode": "ANY", "allowedFunctionNames": ["get"] } },
            "generationConfig": { "maxOutputTokens": 9 },
            "systemInstruction": { "parts": [{ "text": "Be brief." }] },
        }),
    ];
    assert_eq!(FORMATS.map(|format| settings(format, &request)), expected);
    assert_eq!(
        Format::OpenAiChat.body("m", &request).unwrap()["messages"][0],
        json!({ "role": "system", "content": "Be brief." })
    );
    request.tool_choice = ToolChoice::Tool("fetch".to_owned());
    assert!(
        Format::Gemini
            .body("m", &request)
            .unwrap_err()
            .to_string()
            .ends_with("the forced tool `fetch` is not on offer")
    );
}
