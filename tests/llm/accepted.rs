//! Whatever a conversation holds, the next request is one that its provider accepts.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tool_runtime::llm::{Conversation, Format, Quirk, Request, Response};
use tool_runtime::{Call, Output, Registry, Session};

use crate::requests::answered;
use crate::support::*;

fn sent(format: Format, conversation: &Conversation, change: impl FnOnce(&mut Request<'_>)) -> Value {
    let registry = registry();
    let mut request = Request::new(conversation, &registry);
    change(&mut request);
    format.body("model", &request).unwrap()
}

/// A conversation with one call for each output, which fails if `failed`.
async fn showing(outputs: Vec<Output>, failed: bool) -> Conversation {
    struct Replace(Vec<Output>);
    impl tool_runtime::Hook for Replace {
        async fn after(&self, call: &tool_runtime::CallHandle, _: tool_runtime::Status, output: &mut Output) {
            output.clone_from(&self.0[call.id()[1..].parse::<usize>().unwrap()]);
        }
    }
    let response = Response::new(
        "",
        (0..outputs.len()).map(|n| keyed(&format!("c{n}"), "get", if failed { "missing" } else { "x" })),
    );
    let session =
        Session::builder(&registry()).state(Log::default()).hook(Replace(outputs)).max_result_bytes(usize::MAX);
    let mut conversation = prompted();
    conversation.push_response(&response);
    conversation.set_outcomes(session.build().unwrap().run(response.calls().to_vec()).await);
    conversation
}

fn image(media_type: &str, data: impl Into<Vec<u8>>) -> Output {
    Output::new("Here.").with_image(media_type, data)
}

/// For each result, the type of its image or else its words about that.
fn anthropic_images(conversation: &Conversation, max_images: Option<usize>) -> Vec<String> {
    let results =
        sent(Format::Anthropic, conversation, |request| request.max_images = max_images)["messages"][2]["content"]
            .take();
    let shown = |result: &Value| {
        result["content"][1]["source"]["media_type"]
            .as_str()
            .or(result["content"].as_str()?.rsplit(": ").next())
            .map(str::to_owned)
    };
    results
        .as_array()
        .unwrap()
        .iter()
        .map(|result| {
            shown(result).unwrap_or_else(|| result["content"][1]["source"]["media_type"].as_str().unwrap().to_owned())
        })
        .collect()
}

#[tokio::test]
async fn an_image_goes_as_what_its_bytes_are_or_is_replaced_by_words() {
    let outputs = vec![
        image("image/jpeg", png(8000, 1)),
        image("application/octet-stream", *b"GIF89a\x01\0\x01\0\0\0\0;"),
        image("image/png", *b"<html>Not found</html>"),
        image("image/png", &png(1, 1)[..18]),
        image("image/png", png(1, 8001)),
        image("image/png", [png(1, 1), vec![0; 4 << 20]].concat()),
    ];
    let expected = [
        "image/png",
        "image/gif",
        "its data is not that of image/png]",
        "its data is damaged]",
        "it has 1×8001 pixels, and the model takes up to 8000 a side]",
        "it takes 5592452 bytes, and the model takes up to 5242880]",
    ];
    let conversation = showing(outputs, false).await;
    assert_eq!(anthropic_images(&conversation, None), expected);
    for format in FORMATS {
        let text = body(format, &conversation).to_string();
        assert!(!text.contains("image/jpeg") && text.contains("its data is damaged"), "{format}");
    }
}

#[tokio::test]
async fn the_oldest_images_give_way_to_the_latest() {
    let kept = async |sides: Vec<u32>, most| {
        let conversation =
            showing(sides.into_iter().map(|side| image("image/png", png(side, 1))).collect(), false).await;
        let shown = anthropic_images(&conversation, most);
        (shown.iter().position(|one| one == "image/png"), shown.iter().filter(|one| *one == "image/png").count())
    };
    assert_eq!(kept(vec![2000; 105], None).await, (Some(5), 100));
    assert_eq!(kept(vec![2001; 25], None).await, (Some(5), 20));
    assert_eq!(kept([vec![2001], vec![1; 30]].concat(), None).await, (Some(1), 30));
    assert_eq!([kept(vec![1; 3], Some(1)).await, kept(vec![1; 3], Some(0)).await], [(Some(2), 1), (None, 0)]);
}

#[tokio::test]
async fn the_images_of_an_error_follow_the_results_for_anthropic() {
    let conversation = showing(vec![image("image/png", png(1, 1)), "Plain.".into()], true).await;
    let blocks = body(Format::Anthropic, &conversation)["messages"][2]["content"].take();
    assert_eq!(
        Vec::from_iter(blocks.as_array().unwrap().iter().map(|block| &block["type"])),
        ["tool_result", "tool_result", "text", "image"]
    );
    assert_eq!([&blocks[0]["content"], &blocks[2]["text"]], ["Here.", "From the call c0:"]);
}

#[tokio::test]
async fn mistrals_order_and_ids_are_quirks_that_leave_the_conversation_alone() {
    let mut conversation = answered(Response::new("", [Call::new("toolu_01AbCdEfGh", "picture", "")])).await;
    conversation.push_response(&Response::new("", [keyed("abcDEF123", "get", "x")]));
    conversation.push_user("Stop.");
    let messages =
        sent(Format::OpenAiChat, &conversation, |request| request.quirks = &[Quirk::ShortIds, Quirk::NoUserAfterTool])
            ["messages"]
            .take();
    let roles = Vec::from_iter(messages.as_array().unwrap().iter().map(|message| &message["role"]));
    assert_eq!(roles, ["user", "assistant", "tool", "assistant", "user", "assistant", "tool", "assistant", "user"]);
    let id = messages[1]["tool_calls"][0]["id"].as_str().unwrap();
    assert!(id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric()) && messages[2]["tool_call_id"] == id);
    assert_eq!(
        (&messages[6]["tool_call_id"], conversation.messages()[1].calls()[0].id()),
        (&json!("abcDEF123"), "toolu_01AbCdEfGh")
    );
}

#[tokio::test]
async fn the_other_quirks_and_settings_change_what_they_say() {
    let conversation = answered(Response::new("", [Call::new("a", "picture", "")])).await;
    let with = |format, quirk| {
        let (registry, quirks) = (registry(), [quirk]);
        let mut request = Request::new(&conversation, &registry);
        (request.quirks, request.max_tokens) = (&quirks, Some(9));
        Format::body(format, "model", &request).unwrap()
    };
    let limited = with(Format::OpenAiChat, Quirk::MaxTokens);
    assert_eq!((&limited["max_tokens"], limited.get("max_completion_tokens")), (&json!(9), None));
    assert_eq!(with(Format::OpenAiChat, Quirk::ReasoningContent)["messages"][1]["reasoning_content"], "");
    assert!(with(Format::Gemini, Quirk::ImagesAfterResults)["contents"][3]["parts"][1]["inlineData"].is_object());
    assert_eq!(
        sent(Format::Gemini, &conversation, |request| request.strict = true)["toolConfig"]["functionCallingConfig"]["mode"],
        "VALIDATED"
    );
    assert_eq!(sent(Format::OpenAiResponses, &conversation, |request| request.store = Some(false))["store"], false);

    let cached =
        |format| sent(format, &conversation, |request| (request.cache, request.system) = (true, Some("Be brief.")));
    let (responses, anthropic) = (cached(Format::OpenAiResponses), cached(Format::Anthropic));
    assert_eq!(
        (&responses["input"][0], responses.get("instructions")),
        (&json!({ "role": "system", "content": "Be brief." }), None)
    );
    for marked in ["/tools/2", "/system/0", "/messages/0/content/0", "/messages/2/content/0"] {
        assert_eq!(anthropic.pointer(marked).unwrap()["cache_control"], json!({ "type": "ephemeral" }), "{marked}");
    }
    assert_eq!(anthropic.to_string().matches("cache_control").count(), 4);
}

#[tokio::test]
async fn reasoning_that_is_only_an_id_does_not_go_back_to_a_server_that_stores_nothing() {
    for (content, expected) in [(Value::Null, "function_call"), (json!("E"), "reasoning")] {
        let call = json!({ "type": "function_call", "id": "fc_1", "call_id": "a", "name": "get", "arguments": "{}" });
        let output = json!({ "output": [{ "type": "reasoning", "id": "rs_1", "encrypted_content": content }, call] });
        let conversation = answered(decode(Format::OpenAiResponses, &output.to_string()).unwrap()).await;
        assert_eq!(
            sent(Format::OpenAiResponses, &conversation, |request| request.store = Some(false))["input"][1]["type"],
            expected
        );
    }
}

#[tokio::test]
async fn a_trimmed_history_starts_with_a_user_and_no_message_is_blank() {
    let mut conversation =
        Conversation::from_iter(answered(Response::new("", [keyed("a", "get", "x")])).await.messages()[1..].to_vec());
    conversation.push_user(" ");
    for format in [Format::Anthropic, Format::Gemini] {
        let body = body(format, &conversation);
        assert!(history(&body)[0]["role"] == "user" && body.to_string().contains("[an empty message]"), "{body}");
    }
}

#[derive(Deserialize, JsonSchema)]
struct Verdict {
    reasoning: String,
    answer: u8,
}

mod ordered {
    /// Replace text.
    #[tool_runtime::tool]
    pub async fn write(
        path: String,
        old: Option<String>,
        new: String,
        inner: super::Verdict,
        #[serde(flatten)] last: super::Verdict,
    ) -> String {
        format!("{path} {old:?} {new} {} {}", inner.reasoning, last.answer)
    }
}

#[test]
fn the_bytes_have_parameters_in_their_order_and_arguments_as_the_model_wrote_them() {
    let written = r#"{"path":"a", "old":1.10,"new":123456789012345678901234567890}"#;
    let mut conversation = prompted();
    conversation.push_response(&Response::new(
        "",
        [Call::new("a", "write", written), Call::new("b", "write", "```{\"z\":1,\"a\":2,}```")],
    ));
    let registry = Registry::builder().tool(ordered::write_tool()).build().unwrap();
    let names = regex::Regex::new(r#""(path|old|new|inner|reasoning|answer)":\{"#).unwrap();
    for (format, strict) in FORMATS.into_iter().flat_map(|format| [(format, false), (format, true)]) {
        let mut request = Request::new(&conversation, &registry);
        request.strict = strict;
        let text = String::from_utf8(format.body_bytes("model", &request).unwrap()).unwrap();
        let shown = Vec::from_iter(names.captures_iter(&text).map(|found| found[1].to_owned()));
        assert_eq!(shown, ["path", "old", "new", "inner", "reasoning", "answer", "reasoning", "answer"], "{text}");
        assert!([written, r#"{"z":1,"a":2}"#].iter().all(|own| text.replace("\\\"", "\"").contains(own)), "{text}");
        assert_eq!(text.parse::<Value>().unwrap(), format.body("model", &request).unwrap());
    }
}
