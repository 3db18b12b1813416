//! Recorded responses of real providers, in bulk.

use serde_json::Value;
use tool_runtime::llm::{Client, Format, Model, Request, Usage};

use crate::data;
use crate::server::{Canned, Server};
use crate::support::*;

/// The counts as the provider reported them, in our terms.
fn usage(format: Format, reported: &Value) -> [u64; 5] {
    let [input, output, cached, reasoning, written, for_tools, total] =
        ["input", "output", "cached", "reasoning", "cache_write", "tool_input", "total"]
            .map(|key| reported[key].as_u64().unwrap_or(0));
    match format {
        Format::Anthropic => [input + cached + written, cached, written, output, reasoning],
        Format::Gemini => [input + for_tools, cached, written, output + reasoning, reasoning],
        _ if total > input + output => [input, cached, written, total - input, total - input - output],
        _ => [input, cached, written, output, reasoning],
    }
}

#[tokio::test]
#[ignore = "needs the public test data"]
async fn each_agrees_in_text_calls_error_and_usage() {
    let mut count = 0;
    for format in FORMATS {
        let file = std::fs::File::open(data::path(&format!("corpus/{format}.jsonl.gz"))).unwrap();
        let text = std::io::read_to_string(flate2::read::GzDecoder::new(file)).unwrap();
        let lines = Vec::from_iter(text.lines().map(|line| line.parse::<Value>().unwrap()));
        let canned = lines
            .iter()
            .map(|line| Canned::new(line["status"].as_u64().unwrap() as u16, line["body"].as_str().unwrap()));
        // A refusal that a fallback might cure is followed by one more request, so each has a server of its own.
        for (line, canned) in lines.iter().zip(canned) {
            let (expected, source) = (&line["expected"], line["source"].to_string());
            count += 1;
            let response = match canned.status {
                200 => decode_chunks(format, canned.chunks[0].chunks(997)),
                _ => {
                    let client = Client::new(format, Server::start(vec![canned; 3]).await.url, "m").max_retries(0);
                    client.respond(Request::new(&prompted(), &registry()), &mut |_| {}).await
                }
            };
            let response = match (response, expected.get("error")) {
                (Ok(response), None | Some(Value::Null)) => response,
                (Err(_), None) => continue,
                (Err(tool_runtime::llm::Error::Provider { message, .. }), Some(Value::String(words)))
                    if message.contains(words) =>
                {
                    continue;
                }
                other => panic!("{source}: {other:?}"),
            };
            assert_agrees(&response, expected, &source).await;
            let Usage {
                input_tokens, cached_input_tokens, cache_write_tokens, output_tokens, reasoning_tokens, ..
            } = response.usage();
            // The corpus lists cache writes for Anthropic alone.
            let in_body = format!(r#""cache_write_tokens":{cache_write_tokens}"#);
            let is_in_body =
                format != Format::Anthropic && line["body"].as_str().unwrap().replace(' ', "").contains(&in_body);
            let cache_write_tokens = if is_in_body { 0 } else { cache_write_tokens };
            let ours = [input_tokens, cached_input_tokens, cache_write_tokens, output_tokens, reasoning_tokens];
            assert_eq!(ours, usage(format, &expected["usage"]), "{source}");
        }
    }
    assert_eq!(count, 1775);
}
