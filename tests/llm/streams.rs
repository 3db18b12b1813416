//! Responses as servers really send them.

use serde_json::{Value, json};
use tool_runtime::Status;
use tool_runtime::llm::{Delta, Error, Format, Request, Response, StopReason};

use crate::support::*;

/// A Chat stream of fragments, each an index, an id, a name and arguments.
fn fragments(fragments: &[(Option<u32>, &str, &str, &str)]) -> String {
    let chunk = |&(index, id, name, arguments): &(Option<u32>, &str, &str, &str)| json!({ "choices": [{ "delta": { "tool_calls": [{ "index": index, "id": id, "function": { "name": name, "arguments": arguments } }] } }] });
    sse(fragments.iter().map(chunk).chain([json!({ "choices": [{ "delta": {}, "finish_reason": "stop" }] })]))
}

fn calls(response: &Response) -> Vec<String> {
    response.calls().iter().map(|call| format!("{} {} {}", call.id(), call.name(), call.arguments())).collect()
}

fn chat(parts: &[(Option<u32>, &str, &str, &str)]) -> Vec<String> {
    calls(&decode(Format::OpenAiChat, &fragments(parts)).unwrap())
}

const X: &str = r#"{"key":"x"}"#;
const Y: &str = r#"{"key":"y"}"#;

#[test]
fn calls_stay_apart_whatever_their_index() {
    let both = [format!("a get {X}"), format!("b get {Y}")];
    for (first, second) in [(Some(0), Some(0)), (None, None), (Some(1), Some(2))] {
        assert_eq!(chat(&[(first, "a", "get", X), (second, "b", "get", &Y[..4]), (None, "", "", &Y[4..])]), both);
    }
    let (one, two) = (Some(1), Some(2));
    assert_eq!(
        chat(&[(one, "a", "get", "{}"), (two, "b", "get", &Y[..4]), (one, "", "", X), (two, "", "", &Y[4..])]),
        both
    );
    assert_eq!(
        chat(&[(None, "", "get", X), (None, "", "get", Y)]),
        [format!("call00001 get {X}"), format!("call00002 get {Y}")]
    );
}

#[test]
fn a_name_or_id_may_be_repeated_emptied_or_split() {
    let at = Some(0);
    assert_eq!(
        chat(&[(at, "a", "get", "{\"ke"), (at, "a", "get", "y\":"), (at, "", "", "\"x\"}")]),
        [format!("a get {X}")]
    );
    assert_eq!(chat(&[(at, "a", "fi", ""), (at, "", "nd", X)]), [format!("a find {X}")]);
    assert_eq!(chat(&[(at, "a", "get", "{}"), (at, "", "", X)]), [format!("a get {X}")]);
}

#[test]
fn missing_and_repeated_ids_are_mended_in_every_format() {
    for format in FORMATS {
        let response = decode(
            format,
            &stream(format, "", &[keyed("c1", "get", "a"), keyed("c1", "get", "b"), keyed("", "get", "c")], false)
                .concat(),
        )
        .unwrap();
        assert_eq!(
            Vec::from_iter(response.calls().iter().map(|call| call.id())),
            ["c1", "call00002", "call00003"],
            "{format}"
        );
    }
}

#[test]
fn a_call_is_handed_out_once_it_is_known_to_be_whole() {
    for (format, last, expected) in FORMATS.into_iter().flat_map(|format| [(format, "get", 2), (format, "put", 1)]) {
        let mut decoder = format.decoder(&Request::new(&prompted(), &registry()));
        let [start, _] = stream(format, "Hi", &[keyed("a", "get", "x"), keyed("b", last, "y")], false);
        let mut early = Vec::new();
        decoder.push(start.as_bytes(), |delta| early.push(delta)).unwrap();
        assert_eq!(early[..2], [Delta::Text("Hi".to_owned()), Delta::Call(keyed("a", "get", "x"))]);
        // Chat has no event for the end of a call.
        assert_eq!(early.len() - 1, if format == Format::OpenAiChat { 1 } else { expected }, "{format}");
    }
}

#[tokio::test]
async fn a_call_cut_off_by_the_token_limit_never_runs_even_if_it_looks_whole() {
    let cut = [keyed("b", "put", "y"), tool_runtime::Call::new("b", "picture", "")];
    for (format, cut) in FORMATS.into_iter().flat_map(|format| cut.clone().map(|cut| (format, cut))) {
        let response = decode(format, &stream(format, "", &[keyed("a", "put", "x"), cut], true).concat()).unwrap();
        let session = session();
        let outcomes = session.run(response.calls().to_vec()).await;
        assert_eq!((response.stop_reason(), log(&session)), (StopReason::Length, vec!["put x".to_owned()]));
        assert_eq!(outcomes[1].text(), "Not run: the arguments were cut off before their end; send a smaller call.");
    }
}

#[tokio::test]
async fn a_refusal_takes_back_the_calls_that_were_handed_out() {
    let body = stream(Format::Anthropic, "", &[keyed("a", "put", "x"), keyed("b", "put", "y")], false)
        .concat()
        .replace("end_turn", "refusal");
    let response = decode(Format::Anthropic, &body).unwrap();
    assert!(session().run(response.calls().to_vec()).await.iter().all(|outcome| outcome.status() == Status::Invalid));
}

#[test]
fn a_stream_cut_before_its_ending_is_a_retryable_error() {
    for format in FORMATS {
        let [start, end] = stream(format, "Hé", &[keyed("a", "put", "x"), keyed("b", "put", "y")], false);
        let ending = start.len() + end.find("}\n").unwrap();
        for cut in 0..=ending {
            let error = decode_chunks(format, [&(start.clone() + &end).as_bytes()[..cut]]).unwrap_err();
            assert!(matches!(error, Error::EndedEarly), "{format} at {cut}: {error}");
        }
    }
    assert!(matches!(decode(Format::OpenAiChat, r#"{"choices":[{"mess"#), Err(Error::EndedEarly)));
}

#[test]
fn an_error_inside_a_successful_response_is_an_error() {
    let error = json!({ "error": { "type": "overloaded_error", "message": "busy" } });
    for format in FORMATS {
        let [start, _] = stream(format, "Hel", &[], false);
        for body in [
            format!("{start}event: error\ndata: {error}\n\n"),
            format!("{start}data: {error}"),
            error.to_string(),
            format!("[{error}]"),
        ] {
            let error = decode(format, &body).unwrap_err();
            assert_eq!(
                (error.to_string().as_str(), error.is_retryable()),
                ("the provider reported an error (overloaded_error): busy", true)
            );
        }
    }
    let flat = sse([json!({ "type": "error", "code": "invalid_prompt", "message": "no\u{1b}" })]);
    let error = decode(Format::OpenAiResponses, &flat).unwrap_err();
    assert_eq!(
        (error.to_string().as_str(), error.is_retryable()),
        ("the provider reported an error (invalid_prompt): no\\u{1b}", false)
    );
}

#[test]
fn a_body_in_another_format_says_what_came() {
    for (format, body) in
        FORMATS.into_iter().flat_map(|format| [(format, "<html>Sign in</html>"), (format, r#"{"Sign in":1}"#)])
    {
        let error = decode(format, body).unwrap_err().to_string();
        assert!(error.contains(&format!("expected the format {format}")) && error.contains("Sign in"), "{error}");
    }
}

#[test]
fn framing_does_not_matter() {
    for format in FORMATS {
        let clean = stream(format, "Hé", &[keyed("a", "get", "x")], false).concat();
        let expected = decode(format, &clean).unwrap();
        assert_eq!(
            (expected.text().as_str(), expected.usage().input_tokens, expected.usage().output_tokens),
            ("Hé", 10, 3)
        );
        let variants = [
            clean.replace('\n', "\r\n"),
            format!("\u{feff}\n: ping\n\n{clean}"),
            clean.replace("data: ", "data:"),
            clean.trim_end().to_owned(),
        ];
        variants.iter().for_each(|body| assert_eq!(decode(format, body).unwrap(), expected, "{body:?}"));
    }
}

#[test]
fn arguments_sent_as_an_object_keep_their_text() {
    let raw = format!(r#"{{"n":123456789012345678901234567890,"n":{}{}}}"#, "[".repeat(500), "]".repeat(500));
    let bodies = [
        (
            Format::OpenAiChat,
            r#"{"choices":[{"message":{"tool_calls":[{"id":"a","function":{"name":"get","arguments":RAW}}]}}]}"#,
        ),
        (Format::Anthropic, r#"{"content":[{"type":"tool_use","id":"a","name":"get","input":RAW}]}"#),
        (
            Format::Gemini,
            r#"{"candidates":[{"content":{"parts":[{"functionCall":{"id":"a","name":"get","args":RAW}}]},"finishReason":"STOP"}]}"#,
        ),
    ];
    for (format, body) in bodies {
        assert_eq!(calls(&decode(format, &body.replace("RAW", &raw)).unwrap()), [format!("a get {raw}")]);
    }
}

#[test]
fn no_event_of_the_wrong_shape_panics() {
    fn spoil(value: &mut Value, random: &mut fastrand::Rng) {
        match value {
            _ if random.u8(..12) == 0 => {
                *value = json!([null, 7, "", "x", [], {}, [null], -1.5])[random.usize(..8)].take()
            }
            Value::Object(members) => members.values_mut().for_each(|member| spoil(member, random)),
            Value::Array(items) => items.iter_mut().for_each(|item| spoil(item, random)),
            _ => {}
        }
    }
    let (mut random, mut accepted) = (fastrand::Rng::with_seed(1), 0);
    for format in FORMATS.into_iter().cycle().take(2000) {
        let clean = stream(format, "Hi", &[keyed("a", "get", "x"), keyed("b", "put", "y")], false).concat();
        let mut events: Vec<Value> =
            clean.lines().filter_map(|line| line.strip_prefix("data: ")?.parse().ok()).collect();
        events.iter_mut().for_each(|event| spoil(event, &mut random));
        if let Ok(response) = decode_chunks(format, sse(events).as_bytes().chunks(50)) {
            let mut conversation = prompted();
            conversation.push_response(&response);
            accepted += history(&body(format, &conversation)).len().min(1);
        }
    }
    assert!(accepted > 500);
}

#[test]
fn a_call_that_is_sent_again_is_one_call() {
    assert_eq!(chat(&[(Some(0), "a", "put", X), (Some(0), "a", "put", X)]), [format!("a put {X}")]);
    assert_eq!(chat(&[(Some(0), "a", "put", X), (Some(1), "a", "put", X)]).len(), 2);
    let [start, _] = stream(Format::OpenAiChat, "Hi", &[keyed("a", "put", "x")], false);
    let message =
        json!({ "content": "Hi", "tool_calls": [{ "id": "a", "function": { "name": "put", "arguments": X } }] });
    let response =
        decode(Format::OpenAiChat, &(start + &sse([json!({ "choices": [{ "message": message }] })]))).unwrap();
    assert_eq!((response.text(), calls(&response)), ("Hi".to_owned(), vec![format!("a put {X}")]));
}

#[tokio::test]
async fn neither_a_done_marker_nor_a_later_stop_vouches_for_a_call() {
    for format in FORMATS {
        let [start, _] = stream(format, "", &[tool_runtime::Call::new("a", "picture", "")], false);
        match decode(format, &(start + "data: [DONE]\n\n")) {
            Ok(response) => assert_eq!(session().run(response.calls().to_vec()).await[0].status(), Status::Invalid),
            Err(error) => assert!(format != Format::OpenAiChat && error.is_retryable()),
        }
        let [start, cut] = stream(format, "", &[keyed("a", "put", "x")], true);
        let body = start + &cut.replace("data: [DONE]\n\n", "") + &stream(format, "", &[], false)[1];
        assert_eq!(decode(format, &body).unwrap().stop_reason(), StopReason::Length);
    }
}

#[test]
fn text_that_goes_back_to_an_earlier_block_still_adds_up() {
    let start =
        |n| json!({ "type": "content_block_start", "index": n, "content_block": { "type": "text", "text": "" } });
    let more =
        |n, text| json!({ "type": "content_block_delta", "index": n, "delta": { "type": "text_delta", "text": text } });
    let stop = |n| json!({ "type": "content_block_stop", "index": n });
    let blocks = sse([start(0), start(1), more(0, "a"), more(1, "c"), more(0, "b"), stop(0), stop(1)]);
    let [_, end] = stream(Format::Anthropic, "", &[], false);
    assert_eq!(decode(Format::Anthropic, &(blocks + &end)).unwrap().text(), "abc");
}
