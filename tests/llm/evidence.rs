//! A call runs only on evidence that it is whole, that it is the only copy, and that its message ended well.

use serde_json::{Value, json};
use tool_runtime::llm::{Agent, Delta, Error, Format, Request, Response, ScriptedModel, StopReason};
use tool_runtime::{Call, Status};

use crate::support::*;

const X: &str = r#"{"key":"x"}"#;

/// The arguments of each call, or `None` for one that is withheld.
fn runnable(format: Format, body: &str) -> Vec<Option<String>> {
    let response = decode(format, body).unwrap();
    response.calls().iter().map(|call| (!call.is_withheld()).then(|| call.arguments().to_owned())).collect()
}

fn x() -> Option<String> {
    Some(X.to_owned())
}

fn ending_with(format: Format, word: &str) -> String {
    let sound = stream(format, "Hi", &[keyed("a", "put", "x")], false).concat();
    match format {
        Format::OpenAiResponses => {
            sound.replace(r#""response":{"#, &format!(r#""response":{{"incomplete_details":{{"reason":"{word}"}},"#))
        }
        _ => ["\"stop\"", "\"end_turn\"", "\"STOP\""]
            .iter()
            .fold(sound, |all, own| all.replace(own, &format!("\"{word}\""))),
    }
}

#[test]
fn every_format_knows_the_others_words_for_an_end_and_takes_no_other_for_a_good_one() {
    for format in FORMATS {
        let read = |word| {
            decode(format, &ending_with(format, word))
                .map(|response| (response.stop_reason(), response.calls()[0].is_withheld()))
        };
        for word in ["eos", "end_turn", "STOP", "tool_calls", "tool_use", "stop_sequence"] {
            assert_eq!(read(word).unwrap(), (StopReason::End, false), "{format} {word}");
        }
        for word in ["max_tokens", "LENGTH", "model_length"] {
            assert_eq!(read(word).unwrap(), (StopReason::Length, true), "{format} {word}");
        }
        for word in ["SAFETY", "content_filter", "abort", "cancelled", "never_heard_of"] {
            assert_eq!(read(word).unwrap(), (StopReason::Refusal, true), "{format} {word}");
        }
        for (word, retryable) in
            [("network_error", true), ("schema_enforcement_failed", true), ("UNEXPECTED_TOOL_CALL", false)]
        {
            let error = read(word).unwrap_err();
            assert!(error.to_string().contains(word) && error.is_retryable() == retryable, "{format}: {error}");
        }
    }
    let native = ending_with(Format::OpenAiChat, "stop")
        .replace(r#""finish_reason""#, r#""native_finish_reason":"MAX_TOKENS","finish_reason""#);
    assert_eq!(runnable(Format::OpenAiChat, &native), [None]);
}

#[test]
fn a_block_reason_that_is_unspecified_blocks_nothing() {
    for (reason, expected) in
        [("", x()), ("BLOCK_REASON_UNSPECIFIED", x()), ("BLOCKED_REASON_UNSPECIFIED", x()), ("OTHER", None)]
    {
        let feedback = sse([json!({ "promptFeedback": { "blockReason": reason } })]);
        assert_eq!(runnable(Format::Gemini, &(feedback + &ending_with(Format::Gemini, "STOP"))), [expected]);
    }
}

#[test]
fn a_message_that_ends_for_its_calls_and_has_nothing_is_garbled() {
    for format in [Format::OpenAiChat, Format::Anthropic] {
        let body = stream(format, "", &[], false)
            .concat()
            .replace("\"stop\"", "\"tool_calls\"")
            .replace("end_turn", "tool_use");
        assert!(matches!(decode(format, &body), Err(error @ Error::Garbled { .. }) if error.is_retryable()));
    }
}

#[test]
fn arguments_are_read_from_whatever_carries_them() {
    let chat = |choice: Value| sse([json!({ "choices": [choice] })]);
    let call = |arguments: &str| json!({ "tool_calls": [{ "index": 0, "id": "a", "function": { "name": "put", "arguments": arguments } }] });
    let item =
        |arguments: Value| json!({ "type": "function_call", "call_id": "a", "name": "put", "arguments": arguments });
    let done = |arguments| json!({ "type": "response.output_item.done", "output_index": 0, "item": item(arguments) });
    let completed = |output: Value| json!({ "type": "response.completed", "response": { "output": output } });
    let delta = json!({ "type": "response.function_call_arguments.delta", "output_index": 0, "delta": X });
    let cases = [
        (
            Format::OpenAiChat,
            chat(json!({ "delta": call("") })) + &chat(json!({ "message": call(X), "finish_reason": "stop" })),
        ),
        (Format::OpenAiChat, chat(json!({ "delta": { "content": "Hi" } })) + &chat(json!({ "message": call(X) }))),
        (Format::OpenAiChat, chat(json!({ "delta": call(X) })) + &chat(json!({ "message": call("{}") }))),
        (Format::OpenAiChat, chat(json!({ "delta": { "content": "" }, "message": call(X), "finish_reason": "stop" }))),
        (
            Format::OpenAiChat,
            chat(
                json!({ "message": { "function_call": { "name": "put", "arguments": X } }, "finish_reason": "function_call" }),
            ),
        ),
        (
            Format::OpenAiChat,
            chat(
                json!({ "message": { "tool_calls": { "function": { "name": "put", "parameters": { "key": "x" } } } } }),
            ),
        ),
        (Format::OpenAiResponses, sse([done(json!("")), completed(json!([item(json!(X))]))])),
        (Format::OpenAiResponses, sse([done(json!({ "key": "x" })), completed(json!([item(json!("{}"))]))])),
        (Format::OpenAiResponses, sse([delta, done(json!("")), completed(json!([]))])),
        (
            Format::Anthropic,
            stream(Format::Anthropic, "", &[Call::new("a", "put", "")], false)
                .concat()
                .replace(r#""input":{}"#, &format!(r#""input":{X}"#)),
        ),
    ];
    for (format, body) in cases {
        assert_eq!(runnable(format, &body), [x()], "{body}");
    }
    assert_eq!(
        runnable(Format::OpenAiResponses, &sse([done(json!(X)), completed(json!([item(json!(r#"{"key":"y"}"#))]))])),
        [None]
    );
}

#[test]
fn a_whole_message_beside_an_empty_delta_gives_its_text() {
    let body = json!({ "choices": [{ "delta": { "role": "assistant", "content": "" }, "message": { "content": "Four." }, "finish_reason": "stop" }] });
    assert_eq!(decode(Format::OpenAiChat, &body.to_string()).unwrap().text(), "Four.");
}

#[test]
fn snapshots_stand_for_the_arguments_only_if_nothing_else_can_be_meant() {
    let read = |fragments: &[&str]| {
        let delta = |text: &&str| json!({ "type": "content_block_delta", "index": 1, "delta": { "type": "input_json_delta", "partial_json": text } });
        let sound = stream(Format::Anthropic, "", &[Call::new("a", "put", "@")], false).concat();
        runnable(Format::Anthropic, &sound.replace(&sse([delta(&"@")]), &sse(fragments.iter().map(delta))))
            .remove(0)
            .unwrap()
    };
    assert_eq!(read(&["{", r#"{"key""#, X]), X);
    assert_eq!(read(&[r#"{"key":"#, X, "}"]), format!(r#"{{"key":{X}}}"#));
    assert_eq!(read(&[r#"{"other":"#, X]), format!(r#"{{"other":{X}"#));
}

#[tokio::test]
async fn a_second_copy_of_a_call_is_refused_and_the_model_is_told() {
    for format in [Format::OpenAiChat, Format::OpenAiResponses, Format::Anthropic, Format::Gemini] {
        let twice = |second| stream(format, "", &[keyed("a", "put", "x"), keyed(second, "put", "x")], false).concat();
        assert_eq!(
            [runnable(format, &twice("a")), runnable(format, &twice("b"))],
            [[x(), None], [x(), x()]],
            "{format}"
        );
        let outcomes = session().run(decode(format, &twice("a")).unwrap().calls().to_vec()).await;
        assert!(outcomes[1].text().starts_with("Not run: this is a second copy"));
    }
    let gemini = |part: &Value, reason: &str| json!({ "candidates": [{ "content": { "parts": [part] }, "finishReason": reason }] });
    let plain = json!({ "functionCall": { "name": "put", "args": { "key": "x" } } });
    let signed = json!({ "functionCall": plain["functionCall"], "thoughtSignature": "S" });
    for (part, reason, second) in [(&plain, "", x()), (&plain, "STOP", None), (&signed, "", None)] {
        assert_eq!(runnable(Format::Gemini, &sse([gemini(part, reason), gemini(part, "STOP")])), [x(), second]);
    }
}

#[test]
fn an_unknown_event_about_a_call_keeps_it_from_running() {
    let [start, end] = stream(Format::Anthropic, "", &[keyed("a", "put", "x")], false);
    let unknown = [
        (
            json!({ "type": "content_block_delta", "index": 1, "delta": { "type": "input_patch_delta", "patch": [] } }),
            None,
        ),
        (json!({ "type": "content_block_revision", "index": 1 }), None),
        (json!({ "type": "weather_report" }), x()),
    ];
    for (event, expected) in unknown {
        assert_eq!(runnable(Format::Anthropic, &format!("{start}{}{end}", sse([event]))), [expected]);
    }
    let [start, end] = stream(Format::OpenAiResponses, "", &[Call::new("a", "put", "")], false);
    let unknown = sse([json!({ "type": "response.function_call_input.delta", "output_index": 1, "delta": X })]);
    assert_eq!(runnable(Format::OpenAiResponses, &(start + &unknown + &end)), [None]);
}

#[test]
fn values_with_paths_are_put_together_in_their_order_or_say_what_is_wrong() {
    let read = |values: Value| {
        let call = json!({ "functionCall": { "name": "put", "partialArgs": values } });
        decode(
            Format::Gemini,
            &json!({ "candidates": [{ "content": { "parts": [call] }, "finishReason": "STOP" }] })
                .to_string()
                .replace("7777", &"7".repeat(30)),
        )
    };
    let values = json!([
        { "jsonPath": "$.z['a.\\'b'][0]", "numberValue": 7777 },
        { "jsonPath": "$[\"a\"]", "nullValue": null },
        { "jsonPath": "$.z.next", "stringValue": "\"" },
    ]);
    assert_eq!(
        read(values).unwrap().calls()[0].arguments(),
        format!(r#"{{"z":{{"a.'b":[{}],"next":"\""}},"a":null}}"#, "7".repeat(30))
    );
    let at = |path: &str| json!({ "jsonPath": path, "boolValue": true });
    for damaged in [
        json!([at("$.a"), at("$.a")]),
        json!([at("$.a[1]")]),
        json!([at("$.a"), at("$.a.b")]),
        json!([{ "jsonPath": "$.a", "listValue": [] }]),
    ] {
        assert!(read(damaged).unwrap().calls()[0].is_withheld());
    }
    for path in ["$..a", "a", "$.a[*]", "$.a[-1]", "$[0]"] {
        assert!(read(json!([at(path)])).unwrap_err().to_string().contains(&format!("the path `{path}`")));
    }
    assert!(read(json!([at(&format!("${}", ".a".repeat(100_000)))])).is_err());
}

#[test]
fn half_of_a_surrogate_pair_that_stays_alone_is_replaced_in_text_and_refused_in_a_call() {
    for format in FORMATS {
        let body = stream(format, "a@b\\ud83d", &[keyed("a", "put", "x@"), keyed("b", "put", "x")], false)
            .concat()
            .replace('@', "\\ud83d");
        assert_eq!(decode(format, &body).unwrap().text(), "a\u{fffd}b\\ud83d", "{format}");
        assert_eq!(runnable(format, &body), [None, x()], "{format}");
    }
}

#[tokio::test]
async fn a_message_with_too_many_calls_is_an_error_and_runs_no_writer() {
    let calls = |count| Vec::from_iter((0..count).map(|n| keyed("", "put", &format!("k{n}"))));
    for format in FORMATS {
        let read = |count| decode_chunks(format, [stream(format, "", &calls(count), false).concat().as_bytes()]);
        assert_eq!(read(1024).unwrap().calls().len(), 1024);
        assert_eq!(read(1025).unwrap_err().to_string(), "the message has over 1024 calls");
    }
    let session = session();
    let mut agent = Agent::new(ScriptedModel::new().calls(calls(3)), session.clone()).max_calls(2);
    assert!(matches!(agent.ask("Go.").await, Err(Error::TooManyCalls { limit: 2, .. })));
    assert_eq!((log(&session).len(), agent.conversation().messages().len()), (0, 1));
}

#[tokio::test]
async fn a_call_that_is_rebuilt_can_keep_its_mark() {
    let cut = Response::new("", [keyed("a", "put", "x")]).with_stop_reason(StopReason::Length).calls()[0].clone();
    let rebuilt = Call::new(cut.id(), cut.name(), cut.arguments()).withheld(cut.is_withheld());
    let outcomes = session().run([rebuilt, cut.withheld(false)]).await;
    assert_eq!([outcomes[0].status(), outcomes[1].status()], [Status::Invalid, Status::Ok]);
}

#[test]
fn output_that_anthropic_stopped_is_taken_back() {
    let mut decoder = Format::Anthropic.decoder(&Request::new(&prompted(), &registry()));
    let mut deltas = Vec::new();
    decoder.push(ending_with(Format::Anthropic, "refusal").as_bytes(), |delta| deltas.push(delta)).unwrap();
    let response = decoder.finish(|delta| deltas.push(delta)).unwrap();
    assert_eq!((&deltas[..2], response.text()), (&[Delta::Text("Hi".to_owned()), Delta::Restart][..], String::new()));
    let mut conversation = prompted();
    conversation.push_response(&response);
    conversation.push_user("Try again.");
    assert!(FORMATS.iter().all(|&format| !body(format, &conversation).to_string().contains(r#""x"#)));
}
