//! A tool of one text, as a custom tool and as a function.

use serde_json::{Value, json};
use tool_runtime::llm::Format::{self, Anthropic, Gemini, OpenAiChat, OpenAiResponses};
use tool_runtime::llm::{Conversation, Quirk, Request, Response, ToolChoice};
use tool_runtime::{Call, Registry, Session, Status, tool};

use crate::support::*;

const PARTS: [&str; 3] = ["*** Begin \"a\\b\"\n", "{\"x\": 1}", "\té\n"];

/// Apply a patch.
#[tool(freeform)]
async fn patch(
    /// In the unified format.
    text: &str,
) -> &str {
    text
}

fn tools() -> Registry {
    Registry::builder().tool(patch_tool()).build().unwrap()
}

fn body_with(format: Format, conversation: &Conversation, quirks: &[Quirk]) -> Value {
    let tools = tools();
    let mut request = Request::new(conversation, &tools);
    (request.quirks, request.tool_choice) = (quirks, ToolChoice::Tool("patch".to_owned()));
    format.body("model", &request).unwrap()
}

/// The events of a message with one call whose text is `PARTS`.
fn events(format: Format) -> Vec<Value> {
    let whole = PARTS.concat();
    if format == OpenAiChat {
        let chunk = |call| json!({ "choices": [{ "delta": { "tool_calls": [call] } }] });
        let start =
            chunk(json!({ "index": 0, "id": "c", "type": "custom", "custom": { "name": "patch", "input": "" } }));
        let parts = PARTS.map(|part| chunk(json!({ "index": 0, "custom": { "input": part } })));
        let end = json!({ "choices": [{ "delta": {}, "finish_reason": "tool_calls" }] });
        return [start].into_iter().chain(parts).chain([end]).collect();
    }
    let event =
        |kind: &str, key: &str, value| json!({ "type": format!("response.{kind}"), "output_index": 0, key: value });
    let item = |text: &str| json!({ "type": "custom_tool_call", "id": "ctc_1", "call_id": "c", "name": "patch", "input": text });
    let parts = PARTS.map(|part| event("custom_tool_call_input.delta", "delta", json!(part)));
    let end = [
        event("custom_tool_call_input.done", "input", json!(whole)),
        event("output_item.done", "item", item(&whole)),
        json!({ "type": "response.completed", "response": { "output": [item(&whole)] } }),
    ];
    [event("output_item.added", "item", item(""))].into_iter().chain(parts).chain(end).collect()
}

async fn run(response: &Response) -> Vec<tool_runtime::Outcome> {
    Session::builder(&tools()).build().unwrap().run(response.calls().to_vec()).await
}

#[test]
fn it_is_a_custom_tool_where_the_format_and_the_host_have_those() {
    let custom = json!({ "name": "patch", "description": "Apply a patch.\n\nIn the unified format.", "format": { "type": "text" } });
    let chat = body_with(OpenAiChat, &prompted(), &[]);
    assert_eq!(chat["tools"], json!([{ "type": "custom", "custom": custom }]));
    assert_eq!(chat["tool_choice"], json!({ "type": "custom", "custom": { "name": "patch" } }));
    let mut responses = body_with(OpenAiResponses, &prompted(), &[]);
    assert_eq!(responses["tools"][0].as_object_mut().unwrap().remove("type"), Some(json!("custom")));
    assert_eq!(
        (&responses["tools"][0], &responses["tool_choice"]),
        (&custom, &json!({ "type": "custom", "name": "patch" }))
    );

    for format in FORMATS {
        let quirks = if [Anthropic, Gemini].contains(&format) { &[][..] } else { &[Quirk::NoCustomTools] };
        let body = body_with(format, &prompted(), quirks).to_string();
        assert!(body.contains(r#""required":["input"]"#) && !body.contains("custom"), "{body}");
    }
}

#[tokio::test]
async fn a_call_from_any_format_runs_with_its_text_and_goes_on_in_every_other() {
    let whole = PARTS.concat();
    let as_function = |format| (format, stream(format, "", &[Call::freeform("c", "patch", &whole)], false).concat());
    let as_custom = |format| (format, sse(events(format)));
    let unstreamed = json!({ "type": "custom", "id": "c", "custom": { "name": "patch", "input": whole } });
    let unstreamed =
        json!({ "choices": [{ "message": { "tool_calls": [unstreamed] }, "finish_reason": "tool_calls" }] });
    let sources = [as_custom(OpenAiChat), as_custom(OpenAiResponses), (OpenAiChat, unstreamed.to_string())];
    for (source, body) in sources.into_iter().chain([Anthropic, Gemini].map(as_function)) {
        let (response, mut conversation) = (decode(source, &body).unwrap(), prompted());
        let outcomes = run(&response).await;
        assert_eq!((outcomes[0].status(), outcomes[0].text()), (Status::Ok, &*whole), "{source}");
        conversation.push_response(&response);
        conversation.set_outcomes(outcomes);
        let conversation = serde_json::from_str(&serde_json::to_string(&conversation).unwrap()).unwrap();
        let at = |format, quirks, pointer| body_with(format, &conversation, quirks).pointer(pointer).cloned();
        let text = Some(json!(whole));
        assert_eq!(at(OpenAiChat, &[], "/messages/1/tool_calls/0/custom/input"), text, "{source}");
        assert_eq!(at(OpenAiResponses, &[], "/input/1/input"), text, "{source}");
        assert_eq!(at(OpenAiResponses, &[], "/input/2/type"), Some(json!("custom_tool_call_output")));
        assert_eq!(at(Anthropic, &[], "/messages/1/content/0/input/input"), text, "{source}");
        assert_eq!(at(Gemini, &[], "/contents/1/parts/0/functionCall/args/input"), text, "{source}");
        let arguments = at(OpenAiChat, &[Quirk::NoCustomTools], "/messages/1/tool_calls/0/function/arguments").unwrap();
        assert_eq!(arguments.as_str().unwrap().parse::<Value>().unwrap(), json!({ "input": whole }));
    }
}

#[tokio::test]
async fn no_text_runs_that_was_cut_short_or_lacks_a_part() {
    let whole = PARTS.concat();
    let assert_whole_or_none = async |format, body: String| {
        let Ok(response) = decode(format, &body) else { return };
        let outcomes = run(&response).await;
        assert!(outcomes.iter().all(|outcome| outcome.status() != Status::Ok || outcome.text() == whole), "{body}");
    };
    let endings = [
        (OpenAiChat, sse([json!({ "choices": [{ "delta": {}, "finish_reason": "length" }] })])),
        (OpenAiChat, "data: [DONE]\n\n".to_owned()),
        (OpenAiResponses, sse([json!({ "type": "response.incomplete", "response": {} })])),
        (OpenAiResponses, sse([json!({ "type": "response.completed", "response": {} })])),
    ];
    for (format, ending) in endings {
        for kept in 1..=3 {
            let start = sse(events(format).into_iter().take(kept));
            assert_whole_or_none(format, start.clone()).await;
            assert_whole_or_none(format, start + &ending).await;
        }
    }
    for lost in 0..7 {
        let mut events = events(OpenAiResponses);
        events.remove(lost);
        assert_whole_or_none(OpenAiResponses, sse(events)).await;
    }
}
