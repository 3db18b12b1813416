//! Concurrency limits, the cap on results, and settings out of range.

use serde_json::json;
use tool_runtime::{Call, Output, SessionBuilder, Status, tool};

use crate::support::*;

/// Return `count` two-byte letters and images of these sizes, as a result or an error.
#[tool(concurrency = "read")]
async fn flood(count: usize, images: Vec<usize>, fail: bool) -> Result<Output, String> {
    let text = "é".repeat(count);
    if fail {
        Err(text)
    } else {
        Ok(images.iter().fold(Output::new(text), |output, &size| output.with_image("image/png", vec![0; size])))
    }
}

fn flood_call(count: usize, images: &[usize], fail: bool) -> Call {
    call("flood", json!({ "count": count, "images": images, "fail": fail }))
}

#[tokio::test(start_paused = true)]
async fn a_queued_call_holds_no_slot() {
    let session = builder().max_concurrency(2).build().unwrap();
    let calls = [hold("w:a", 30), hold("w:a", 10), hold("w:b", 10), hold("w:c", 10), hold("w:d", 15)];
    assert_eq!(starts(&session, calls).await, [0, 30, 0, 10, 20]);
}

#[tokio::test(start_paused = true)]
async fn a_full_group_holds_up_no_other() {
    let limited = builder().max_concurrency(3).max_group_concurrency("api", 9).max_group_concurrency("db", 1);
    let session = limited.max_group_concurrency("api", 2).build().unwrap();
    let calls =
        [("r:api", 10), ("r:api", 12), ("r:api", 10), ("r:api r:db", 10), ("r:db", 11), ("r:db", 5), ("r:api", 1)];
    assert_eq!(starts(&session, calls.map(|(claims, ms)| hold(claims, ms))).await, [0, 0, 10, 16, 0, 11, 12]);
}

#[tokio::test]
async fn results_and_errors_are_capped_and_say_how_much_is_missing() {
    let session = with(module_path!()).build().unwrap();
    let outcomes = session
        .run([flood_call(128 << 10, &[], false), flood_call(200_000, &[], false), flood_call(200_000, &[], true)])
        .await;
    assert_eq!(outcomes[0].text(), "é".repeat(128 << 10));
    for outcome in &outcomes[1..] {
        let (kept, note) = outcome.text().split_once('\n').unwrap();
        assert_eq!(note, format!("[{} of 400000 bytes left out; the limit is 262144]", 400_000 - kept.len()));
        assert!((262_000..=256 << 10).contains(&outcome.text().len()));
    }
}

#[tokio::test]
async fn the_cap_covers_images_and_refusals() {
    let session = with(module_path!()).max_result_bytes(300).build().unwrap();
    let wrong = call("flood", json!({ "count": "x".repeat(99), "images": "y".repeat(99), "fail": "z".repeat(99) }));
    let outcomes = session.run([flood_call(1, &[500, 100], false), wrong]).await;
    assert_eq!(outcomes[0].text(), "é\n[500 of 602 bytes left out, including 1 image(s); the limit is 300]");
    assert_eq!(outcomes[0].images()[0].data().len(), 100);
    assert!(outcomes[1].status() == Status::Invalid && outcomes[1].text().len() <= 300);
}

#[test]
fn a_setting_out_of_range_is_named() {
    let error = |builder: SessionBuilder| builder.build().unwrap_err().to_string();
    assert_eq!(error(builder().max_concurrency(0)), "`max_concurrency` must be at least 1, not 0");
    assert_eq!(error(builder().max_group_concurrency("a", 0)), "`max_group_concurrency` must be at least 1, not 0");
    assert_eq!(error(builder().max_argument_depth(121)), "`max_argument_depth` must be at most 120, not 121");
    assert_eq!(error(builder().max_result_bytes(199)), "`max_result_bytes` must be at least 200, not 199");
    assert!(builder().max_argument_depth(120).max_result_bytes(200).build().is_ok());
}

#[test]
fn a_limit_on_a_group_that_no_tool_can_claim_is_a_mistake() {
    let registry = session().registry().select(["slow_write"]).unwrap();
    let build = |group| {
        tool_runtime::Session::builder(&registry).state(Store::default()).max_group_concurrency(group, 1).build()
    };
    assert!(build("store").is_ok());
    assert_eq!(
        build("stor").unwrap_err().to_string(),
        "`max_group_concurrency` names the group `stor`, which no tool claims"
    );
}
