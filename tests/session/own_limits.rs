//! A tool's own timeout, grace period and cap.

use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;
use tool_runtime::Status::{self, Interrupted, Invalid, Ok as Done, TimedOut};
use tool_runtime::llm::{Conversation, Response};
use tool_runtime::{Call, CallHandle, Outcome, Registry, Session, tool};

use crate::support::*;

/// Take `ms`, within a limit that the call gives.
#[tool(concurrency = "independent", timeout = limit.map(Duration::from_secs_f64))]
async fn bounded(ms: u64, limit: Option<f64>) -> bool {
    sleep(ms).await;
    limit.is_some()
}

/// Work until told to stop, and then clean up for `ms`.
#[tool(group = "store", timeout = "100ms", grace_period = "50ms")]
async fn tidy(#[call] call: &CallHandle, #[state] store: &Store, ms: u64) -> &'static str {
    call.cancelled().await;
    sleep(ms).await;
    store.0.lock().unwrap().insert("tidied".to_owned(), ms.to_string());
    "stopped at step 3"
}

/// Return `count` numbers.
#[tool(concurrency = "read", max_result_bytes = 1000)]
async fn numbers(count: usize) -> Vec<u8> {
    vec![1; count]
}

async fn timed(session: &Session, name: &str, arguments: serde_json::Value) -> (Status, u128) {
    let origin = Instant::now();
    (session.run([call(name, arguments)]).await[0].status(), origin.elapsed().as_millis())
}

#[tokio::test(start_paused = true)]
async fn a_timeout_may_come_from_the_arguments() {
    let session = with(module_path!()).timeout(millis(100)).build().unwrap();
    let by_rule = bounded_tool().timeout_with(|arguments| arguments["limit"].as_f64().map(Duration::from_secs_f64));
    let view = session.with_registry(&Registry::builder().tool(by_rule).build().unwrap()).unwrap();
    for session in [session, view] {
        assert_eq!(timed(&session, "bounded", json!({ "ms": 500, "limit": 0.02 })).await, (TimedOut, 20));
        assert_eq!(timed(&session, "bounded", json!({ "ms": 500, "limit": 1 })).await, (Done, 500));
        assert_eq!(timed(&session, "bounded", json!({ "ms": 500 })).await, (TimedOut, 100));
        assert_eq!(timed(&session, "bounded", json!({ "ms": 500, "limit": -1 })).await, (Invalid, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_timed_out_cleans_up_within_its_grace_period_and_keeps_its_claims() {
    for (ms, end, tidied) in [(30, 130, "30"), (500, 150, "no such key")] {
        let (session, origin) = (with(module_path!()).build().unwrap(), Instant::now());
        let next = async { (session.run([get("tidied")]).await.remove(0), origin.elapsed().as_millis()) };
        let (own, (next, when)) = tokio::join!(session.run([call("tidy", json!({ "ms": ms }))]), next);
        assert_eq!((own[0].status(), next.text(), when), (TimedOut, tidied, end));
    }
}

#[tokio::test(start_paused = true)]
async fn its_own_grace_period_takes_the_place_of_the_sessions_and_outlasts_its_timeout() {
    for (ms, expected) in [(40, (Done, 130)), (500, (Interrupted, 140))] {
        let (session, origin) = (with(module_path!()).grace_period(millis(1)).build().unwrap(), Instant::now());
        let mut turn = session.turn();
        turn.submit(call("tidy", json!({ "ms": ms })));
        sleep(90).await;
        turn.canceller().cancel();
        assert_eq!((turn.finish().await[0].status(), origin.elapsed().as_millis()), expected);
    }
}

#[tokio::test]
async fn a_tools_own_cap_holds_whether_it_is_lower_or_higher_and_an_outcome_tells_of_a_cut() {
    let calls = [400, 600].map(|count| Call::new(count.to_string(), "numbers", json!({ "count": count }).to_string()));
    for cap in [200, 1 << 20] {
        let outcomes = with(module_path!()).max_result_bytes(cap).build().unwrap().run(calls.clone()).await;
        let told =
            |outcomes: &[Outcome]| Vec::from_iter(outcomes.iter().map(|one| (one.text().len(), one.is_truncated())));
        assert!(matches!(told(&outcomes)[..], [(801, false), (900..=1000, true)]), "{outcomes:?}");

        let mut conversation = Conversation::new();
        conversation.push_response(&Response::new("", calls.clone()));
        conversation.set_outcomes(outcomes.clone());
        let loaded: Conversation = serde_json::from_str(&serde_json::to_string(&conversation).unwrap()).unwrap();
        assert_eq!(told(loaded.messages()[0].outcomes()), told(&outcomes));
    }
    let error = Registry::builder().tool(numbers_tool().max_result_bytes(199)).build().unwrap_err();
    assert!(error.to_string().ends_with("`max_result_bytes` must be at least 200, not 199"));
}
