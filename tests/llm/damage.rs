//! Sound streams, damaged at random.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};
use tool_runtime::Status;
use tool_runtime::llm::Format;

use crate::support::*;

#[derive(Clone)]
struct Event {
    data: String,
    /// The call of which it is a fragment, if the format cannot tell that this one is out of place.
    fragment: Option<(usize, String)>,
    /// It says that the message has ended.
    is_ending: bool,
}

fn event(data: Value) -> Event {
    Event { data: data.to_string(), fragment: None, is_ending: false }
}

fn ending(data: impl ToString) -> Event {
    Event { data: data.to_string(), fragment: None, is_ending: true }
}

fn pieces(text: &str, random: &mut Rng) -> Vec<String> {
    let mut cuts = Vec::from_iter((0..random.usize(..4)).map(|_| random.usize(1..text.len())).chain([0, text.len()]));
    cuts.sort_unstable();
    cuts.dedup();
    cuts.windows(2).map(|ends| text[ends[0]..ends[1]].to_owned()).collect()
}

/// The stream of a message, named `tag`, with a call of `clear` for each folder.
fn sound(format: Format, tag: &str, folders: &[String], random: &mut Rng) -> Vec<Event> {
    let calls =
        folders.iter().enumerate().map(|(n, folder)| (n, format!("{tag}{n}"), json!({ "folder": folder }).to_string()));
    let fragment = |n, text: &str, data| Event { fragment: Some((n, text.to_owned())), ..event(data) };
    let mut events = Vec::new();
    match format {
        Format::OpenAiChat => {
            let chunk = |delta, reason: Value| json!({ "id": tag, "choices": [{ "index": 0, "delta": delta, "finish_reason": reason }] });
            let call = |call| chunk(json!({ "tool_calls": [call] }), Value::Null);
            events.extend(
                [json!({ "role": "assistant" }), json!({ "content": "Hi" })]
                    .map(|delta| event(chunk(delta, Value::Null))),
            );
            for (n, id, arguments) in calls {
                events.push(event(call(
                    json!({ "index": n, "id": id, "function": { "name": "clear", "arguments": "" } }),
                )));
                let each =
                    |text: String| fragment(n, &text, call(json!({ "index": n, "function": { "arguments": text } })));
                events.extend(pieces(&arguments, random).into_iter().map(each));
            }
            events.extend([ending(chunk(json!({}), json!("tool_calls"))), ending("[DONE]")]);
        }
        Format::Anthropic => {
            events.push(event(json!({ "type": "message_start", "message": { "id": tag, "content": [] } })));
            for (n, id, arguments) in calls {
                let block = json!({ "type": "tool_use", "id": id, "name": "clear", "input": {} });
                events.push(event(json!({ "type": "content_block_start", "index": n, "content_block": block })));
                let delta = |text: &str| json!({ "type": "content_block_delta", "index": n, "delta": { "type": "input_json_delta", "partial_json": text } });
                events.extend(pieces(&arguments, random).iter().map(|text| fragment(n, text, delta(text))));
                events.push(event(json!({ "type": "content_block_stop", "index": n })));
            }
            events.push(event(json!({ "type": "message_delta", "delta": { "stop_reason": "tool_use" } })));
            events.push(ending(json!({ "type": "message_stop" })));
        }
        Format::OpenAiResponses => {
            let (mut all, mut output) =
                (vec![json!({ "type": "response.created", "response": { "id": tag } })], Vec::new());
            for (n, id, arguments) in calls {
                let item = |arguments: &str| json!({ "type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": "clear", "arguments": arguments });
                let about = |kind: &str, key: &str, value| json!({ "type": format!("response.{kind}"), "output_index": n, key: value });
                all.push(about("output_item.added", "item", item("")));
                all.extend(
                    pieces(&arguments, random)
                        .into_iter()
                        .map(|text| about("function_call_arguments.delta", "delta", json!(text))),
                );
                all.extend([
                    about("function_call_arguments.done", "arguments", json!(arguments)),
                    about("output_item.done", "item", item(&arguments)),
                ]);
                output.push(item(&arguments));
            }
            all.push(json!({ "type": "response.completed", "response": { "id": tag, "output": output } }));
            all.iter_mut().zip(0..).for_each(|(data, number)| data["sequence_number"] = json!(number));
            events.extend(
                all.into_iter()
                    .map(|data| if data["type"] == "response.completed" { ending(data) } else { event(data) }),
            );
        }
        _ => {
            let chunk = |call| json!({ "responseId": tag, "candidates": [{ "content": { "parts": [{ "functionCall": call }] } }] });
            events.push(event(
                json!({ "responseId": tag, "candidates": [{ "content": { "parts": [{ "text": "Hi" }] } }] }),
            ));
            for (n, id, _) in calls {
                if random.bool() {
                    events.push(event(chunk(json!({ "id": id, "name": "clear", "args": { "folder": folders[n] } }))));
                    continue;
                }
                let value = |text: &str, more| {
                    chunk(
                        json!({ "partialArgs": [{ "jsonPath": "$.folder", "stringValue": text, "willContinue": more }], "willContinue": true }),
                    )
                };
                events.push(event(chunk(json!({ "id": id, "name": "clear", "willContinue": true }))));
                events.extend(pieces(&folders[n], random).iter().map(|text| fragment(n, text, value(text, true))));
                events.extend([value("", false), chunk(json!({}))].map(event));
            }
            events.push(ending(json!({ "responseId": tag, "candidates": [{ "finishReason": "STOP" }] })));
        }
    }
    events
}

fn damage(events: &mut Vec<Event>, other: &[Event], random: &mut Rng) {
    let (at, from) = (random.usize(..events.len()), random.usize(..other.len()));
    let span = at..(at + random.usize(1..5)).min(events.len());
    match random.u8(..7) {
        0 => drop(events.remove(at)),
        1 => events.insert(at, events[at].clone()),
        2 => drop(events.splice(span.end..span.end, events[span].to_vec())),
        3 => events[at..].iter_mut().take(2).reduce(|a, b| (std::mem::swap(a, b), a).1).map_or((), drop),
        4 => events.truncate(at),
        5 => events.insert(at, other[from].clone()),
        // Often from its start, as when a proxy retries.
        _ => drop(events.splice(at.., other[if random.bool() { 0 } else { from }..].to_vec())),
    }
}

/// What the fragments of each call spell as they came. A sound stream could have said that.
fn spelt(format: Format, events: &[Event]) -> Vec<Value> {
    let mut texts = BTreeMap::<_, String>::new();
    events
        .iter()
        .filter_map(|event| event.fragment.as_ref())
        .for_each(|(call, text)| *texts.entry(call).or_default() += text);
    let read =
        |text: &String| if format == Format::Gemini { Some(json!({ "folder": text })) } else { text.parse().ok() };
    texts.values().filter_map(read).collect()
}

#[tokio::test]
async fn no_writer_runs_twice_or_with_other_arguments_wherever_the_format_shows_the_damage() {
    for format in FORMATS {
        let (mut ran, mut refused) = (0, 0);
        for seed in 0..4000 {
            let random = &mut Rng::with_seed(seed);
            let folders = Vec::from_iter((0..random.usize(1..4)).map(|n| format!("drafts-{n}")));
            let others =
                if random.bool() { folders.clone() } else { folders.iter().map(|own| format!("old/{own}")).collect() };
            let (mut events, mut other) = (sound(format, "a", &folders, random), sound(format, "b", &others, random));
            let had_fragments = spelt(format, &events).len();
            // Anthropic's events do not say which message they are of.
            other.iter_mut().filter(|_| format != Format::Anthropic).for_each(|event| event.fragment = None);
            damage(&mut events, &other, random);
            let body = String::from_iter(events.iter().map(|event| format!("data: {}\n\n", event.data)));
            let Ok(response) = decode_chunks(format, [body.as_bytes()]) else {
                refused += 1;
                continue;
            };
            assert!(events.iter().any(|event| event.is_ending), "{format} {seed}: {body}");

            // The whole of the other message is a sound stream too, whatever follows its end.
            let is_other = format == Format::Anthropic
                || !body.contains(r#""a0""#)
                || events[0].data.contains("response.completed");
            let meant =
                folders.iter().chain(others.iter().filter(|_| is_other)).map(|folder| json!({ "folder": folder }));
            let mut allowed = Vec::from_iter(meant.chain(spelt(format, &events)));
            let lost_all = had_fragments
                > events
                    .iter()
                    .filter_map(|event| Some(event.fragment.as_ref()?.0))
                    .collect::<std::collections::BTreeSet<_>>()
                    .len();
            allowed
                .extend(lost_all.then(|| if format == Format::Gemini { json!({ "folder": "" }) } else { json!({}) }));
            for outcome in echoed(&response)
                .await
                .iter()
                .filter(|outcome| outcome.status() == Status::Ok && outcome.name() == "clear")
            {
                let arguments: Value = outcome.text().parse().unwrap();
                assert!(allowed.contains(&arguments), "{format} {seed}: {arguments} ran, or ran again, in\n{body}");
                allowed.retain(|other| *other != arguments);
                ran += 1;
            }
        }
        assert!(ran > 1000 && refused > 500, "{format}: {ran} ran, {refused} refused");
    }
}
