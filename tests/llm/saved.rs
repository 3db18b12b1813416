//! Saved conversations. The file of each version must open in every release, and is never edited.

use serde_json::{Value, json};
use tool_runtime::Status;
use tool_runtime::llm::{Agent, Conversation, Format, Request, ScriptedModel};

use crate::support::*;

const VERSION_1: &str = include_str!("conversation-v1.json");

#[tokio::test]
async fn version_1_opens_whole_and_resumes_without_running_anything() {
    let conversation: Conversation = serde_json::from_str(VERSION_1).unwrap();
    assert_eq!(serde_json::to_value(&conversation).unwrap(), VERSION_1.parse::<Value>().unwrap());
    let sent = body(Format::Anthropic, &conversation);
    assert_eq!(
        sent["messages"][1]["content"][0],
        json!({ "type": "thinking", "thinking": "Two steps.", "signature": "S" })
    );
    assert_eq!(conversation.messages()[1].outcomes()[0].images()[0].data(), b"PNG");

    let (model, session) = (ScriptedModel::new().text("Done."), session());
    Agent::new(model.clone(), session.clone()).with_conversation(conversation.clone()).resume().await.unwrap();
    assert_eq!((model.seen(), log(&session).len()), (vec![conversation], 0));
}

#[test]
fn version_2_opens_whole() {
    let text = include_str!("conversation-v2.json");
    let (conversation, registry) = (serde_json::from_str::<Conversation>(text).unwrap(), registry());
    assert_eq!(serde_json::to_value(&conversation).unwrap(), text.parse::<Value>().unwrap());
    let mut request = Request::new(&conversation, &registry);
    request.provider = Some("aws.bedrock");
    let sent = Format::Anthropic.body("model", &request).unwrap();
    assert_eq!([&sent["container"], &sent["messages"][1]["content"][0]["signature"]], ["container_1", "S"]);
}

#[test]
fn whatever_depth_of_a_part_can_be_read_can_be_saved_and_opened() {
    let bodies = [
        (Format::Anthropic, r#"{"content":[{"type":"server_tool_use","input":DEEP}]}"#),
        (
            Format::Gemini,
            r#"{"candidates":[{"content":{"parts":[{"functionCall":{"name":"a","more":DEEP}}]},"finishReason":"STOP"}]}"#,
        ),
        (Format::OpenAiChat, r#"{"choices":[{"delta":{"reasoning_details":DEEP},"finish_reason":"stop"}]}"#),
        (Format::OpenAiResponses, r#"{"output":[{"type":"other","more":DEEP}]}"#),
    ];
    for (format, body) in bodies {
        let read =
            |depth| decode_chunks(format, [body.replace("DEEP", &("[".repeat(depth) + &"]".repeat(depth))).as_bytes()]);
        assert!(read(127).is_ok());
        for response in (120..135).filter_map(|depth| read(depth).ok()) {
            let mut conversation = prompted();
            conversation.push_response(&response);
            assert_eq!(
                serde_json::from_str::<Conversation>(&serde_json::to_string(&conversation).unwrap()).unwrap(),
                conversation
            );
        }
    }
    let part = json!({ "type": "opaque", "wire": format!("{{\"a\":{}", "[".repeat(100_000)) });
    let saved = json!({ "version": 1, "messages": [{ "role": "assistant", "parts": [part] }] });
    assert!(
        serde_json::from_value::<Conversation>(saved).unwrap_err().to_string().ends_with("nested over 140 levels deep")
    );
}

#[test]
fn a_history_that_a_provider_would_refuse_is_repaired() {
    let call = json!({ "type": "call", "id": "a", "name": "put", "arguments": "{\"key" });
    let saved = json!({ "version": 1, "messages": [{ "role": "assistant", "parts": [call, call] }] });
    let conversation: Conversation = serde_json::from_value(saved).unwrap();
    let message = &conversation.messages()[0];
    assert_eq!(
        Vec::from_iter(message.calls().iter().map(|call| (call.id(), call.arguments()))),
        [("a", "{}"), ("call00002", "{}")]
    );
    assert_eq!(Vec::from_iter(message.outcomes().iter().map(|outcome| outcome.status())), [Status::Interrupted; 2]);
}

#[test]
fn a_newer_or_damaged_file_is_a_clear_error() {
    let error = |text: &str| serde_json::from_str::<Conversation>(text).unwrap_err().to_string();
    assert!(
        error(r#"{"messages":7,"more":1,"version":3}"#).starts_with("the conversation was saved in format version 3")
    );
    let damaged = [
        (VERSION_1[..300].to_owned(), "EOF"),
        (r#"{"version":1}"#.to_owned(), "no list of `messages`"),
        (r#"{"messages":[]}"#.to_owned(), "missing field `version`"),
        (VERSION_1.replace("UE5H", "!"), "message 2"),
        (VERSION_1.replace("\"outcome\"", "\"outcom\""), "unknown field `outcom`"),
        (VERSION_1.replace("\"assistant\"", "\"user\""), "other than text"),
    ];
    for (text, cause) in damaged {
        assert!(
            error(&text).starts_with("the saved conversation is damaged") && error(&text).contains(cause),
            "{}",
            error(&text)
        );
    }
}
