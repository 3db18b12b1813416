//! Recorded responses of real providers.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tool_runtime::llm::{Client, Delta, Format, Model, Request};

use crate::data;
use crate::server::{Canned, Server};
use crate::support::*;

fn cases() -> Vec<(Format, PathBuf)> {
    let of = |format| {
        data::path(&format!("recordings/{format}")).read_dir().unwrap().map(move |case| (format, case.unwrap().path()))
    };
    let cases: Vec<_> = FORMATS.into_iter().flat_map(of).collect();
    assert_eq!(cases.len(), 37);
    cases
}

fn response_bytes(case: &Path, prefix: &str) -> Option<Vec<u8>> {
    ["json", "sse"].iter().find_map(|kind| std::fs::read(case.join(format!("{prefix}response.{kind}"))).ok())
}

#[tokio::test]
#[ignore = "needs the public test data"]
async fn each_gives_its_text_calls_or_error_however_its_bytes_are_split() {
    for ((format, case), prefix) in cases().into_iter().flat_map(|case| [(case.clone(), ""), (case, "next-")]) {
        let Some(bytes) = response_bytes(&case, prefix) else { continue };
        let expected = data::values(case.join(format!("{prefix}expected.json"))).remove(0);
        let status = expected["status"].as_u64().unwrap() as u16;
        let splits = [usize::MAX, 1, 7, 501]
            .map(|size| Canned { chunks: bytes.chunks(size).map(Vec::from).collect(), ..Canned::new(status, "") });
        let client = Client::new(format, Server::start(splits).await.url, "m").max_retries(0);
        for _ in 0..4 {
            let response = match (
                client.respond(Request::new(&prompted(), &registry()), &mut |_| {}).await,
                expected["error"].as_str(),
            ) {
                (Ok(response), None) => response,
                (Err(error), Some(message)) if error.to_string().contains(message) => continue,
                other => panic!("{case:?}: {other:?}"),
            };
            assert_agrees(&response, &expected, &case).await;
        }
    }
}

#[test]
#[ignore = "needs the public test data"]
fn none_gives_other_calls_when_it_is_cut_short() {
    for (format, case) in cases() {
        let bytes = response_bytes(&case, "").unwrap();
        let whole = decode_chunks(format, [&*bytes]).ok();
        // Long bodies are mostly signatures and text, so they are cut at 400 places.
        for cut in (0..bytes.len()).step_by(bytes.len().div_ceil(400)) {
            let calls =
                decode_chunks(format, [&bytes[..cut]]).map(|response| response.calls().to_vec()).unwrap_or_default();
            assert!(
                calls.is_empty() || whole.as_ref().is_some_and(|whole| whole.calls() == calls),
                "{case:?} at {cut}"
            );
        }
    }
}

#[test]
#[ignore = "needs the public test data"]
fn previews_begin_the_arguments_of_their_calls_and_each_format_shows_reasoning() {
    let (mut reasoned, mut previewed) = (std::collections::BTreeSet::new(), 0);
    for (format, case) in cases() {
        let (conversation, registry, mut deltas) = (prompted(), registry(), Vec::new());
        let mut request = Request::new(&conversation, &registry);
        request.previews = true;
        let (bytes, mut decoder) = (response_bytes(&case, "").unwrap(), format.decoder(&request));
        let pushed = bytes.chunks(50).try_for_each(|chunk| decoder.push(chunk, |delta| deltas.push(delta)));
        let Ok(response) = pushed.and_then(|()| decoder.finish(|delta| deltas.push(delta))) else { continue };
        assert_eq!(response, decode_chunks(format, [&*bytes]).unwrap(), "{case:?}");
        let mut shown = vec![String::new(); response.calls().len()];
        for delta in deltas {
            match delta {
                Delta::Reasoning(_) => _ = reasoned.insert(format.to_string()),
                Delta::Arguments { index, text, .. } => shown[index] += &text,
                _ => {}
            }
        }
        previewed += shown.iter().filter(|shown| !shown.is_empty()).count();
        assert!(
            response.calls().iter().zip(&shown).all(|(call, shown)| call.arguments().starts_with(shown)),
            "{case:?}"
        );
    }
    assert!(reasoned.len() == 4 && previewed >= 5, "{reasoned:?}, {previewed}");
}

/// Notes where `ours` lacks something of `theirs`, beyond the liberties that the recording clients took.
fn compare(ours: &Value, theirs: &Value, path: &str, lacks: &mut Vec<String>) {
    let plain =
        |text: &str| text.replace('-', "+").replace('_', "/").replace(['’', '‘'], "'").replace(['“', '”'], "\"");
    match (ours, theirs) {
        (Value::Object(ours), Value::Object(theirs)) => {
            let is_result =
                ["tool_call_id", "tool_use_id", "output", "response"].iter().any(|&key| theirs.contains_key(key));
            for (key, value) in theirs {
                let own = ours.get(if key == "tool_type" { "toolType" } else { key }).unwrap_or(&Value::Null);
                let is_content = is_result
                    && (key == "status"
                        || ["content", "output", "response", "is_error"].contains(&key.as_str()) && !own.is_null());
                let invented = key.ends_with("id") && own.as_str().is_none_or(|id| id.starts_with("call0"));
                let rewritten = key == "arguments" && theirs.get("type").is_some_and(|kind| kind == "tool_search_call");
                if !is_content && !invented && !rewritten {
                    compare(own, value, &format!("{path}/{key}"), lacks);
                }
            }
        }
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            (0..).zip(ours.iter().zip(theirs)).for_each(|(n, (a, b))| compare(a, b, &format!("{path}/{n}"), lacks));
        }
        (Value::String(a), Value::String(b))
            if plain(a) == plain(b) || a.parse::<Value>().is_ok_and(|a| b.parse().ok() == Some(a)) => {}
        // The history holds an object, which every provider takes.
        _ if ours == "{}" && theirs == "null" => {}
        (Value::Null, _) if [json!(null), json!(false), json!(""), json!([])].contains(theirs) => {}
        _ if ours == theirs => {}
        _ => lacks.push(format!("{path}: {:.300} against {:.300}", ours.to_string(), theirs.to_string())),
    }
}

#[tokio::test]
#[ignore = "needs the public test data"]
async fn the_next_request_carries_what_the_recorded_one_does() {
    let (mut compared, mut lacks) = (0, Vec::new());
    for (format, case) in cases().into_iter().filter(|(_, case)| case.join("next-request.json").exists()) {
        let response = decode_chunks(format, [&*response_bytes(&case, "").unwrap()]).unwrap();
        let (outcomes, mut conversation) = (echoed(&response).await, prompted());
        conversation.push_response(&response);
        conversation.set_outcomes(outcomes);
        let [first, next] = ["request.json", "next-request.json"].map(|file| data::values(case.join(file)).remove(0));
        let (ours, theirs) = (body(format, &conversation), &history(&next)[history(&first).len()..]);
        // One client adds an empty message, and leaves out the output of a search that the provider ran.
        let theirs =
            theirs.iter().filter(|item| **item != json!({ "role": "assistant", "content": "" })).cloned().collect();
        let ours = history(&ours)[1..].iter().filter(|item| item["type"] != "tool_search_output").cloned().collect();
        compare(&ours, &theirs, &format!("{format}/{}", case.file_name().unwrap().display()), &mut lacks);
        compared += 1;
    }
    assert!(lacks.is_empty() && compared == 20, "{compared}\n{}", lacks.join("\n"));
}
