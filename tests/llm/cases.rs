//! Unusual responses that users of other libraries have met, in `cases/`.

use serde_json::Value;

use crate::data;
use crate::support::*;

#[tokio::test]
async fn each_gives_its_text_calls_usage_or_error() {
    let folders = FORMATS.into_iter().flat_map(|format| {
        std::fs::read_dir(format!("tests/llm/cases/{format}")).unwrap().map(move |case| (format, case.unwrap().path()))
    });
    let mut count = 0;
    for (format, case) in folders {
        count += 1;
        let expected = data::values(case.join("expected.json")).remove(0);
        let text =
            ["json", "sse"].iter().find_map(|kind| std::fs::read_to_string(case.join(format!("response.{kind}"))).ok());
        let response = match (decode(format, &text.unwrap()), expected["error"].as_str()) {
            (Ok(response), None) => response,
            (Err(error), Some(word)) if error.to_string().contains(word) && error.is_retryable() => continue,
            other => panic!("{case:?}: {other:?}"),
        };
        assert_agrees(&response, &expected, &case).await;
        if let Some(usage) = expected.get("usage") {
            assert_eq!(
                [&usage["input_tokens"], &usage["output_tokens"]],
                [response.usage().input_tokens, response.usage().output_tokens]
            );
        }
        let mut conversation = prompted();
        conversation.push_response(&response);
        let saved: Value = serde_json::to_value(&conversation).unwrap();
        assert_eq!(saved["version"], if expected.get("next_request_has").is_some() { 2 } else { 1 });
        let next = body(format, &serde_json::from_value(saved).unwrap());
        for (field, value) in expected["next_request_has"].as_object().into_iter().flatten() {
            assert_eq!(&next[field], value, "{case:?}");
        }
    }
    assert_eq!(count, 11);
}
