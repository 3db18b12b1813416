//! Whether and when a failed request is sent again.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;

use crate::llm::Error;

/// A provider that asks for a longer wait gets an error, and the caller decides.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// Lets the headers of a response overrule what its body suggests.
pub(super) fn advise(error: &mut Error, headers: &HeaderMap) {
    let Error::Provider { retryable, retry_after, .. } = error else { return };
    let header = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let seconds = |text: &str, scale: f64| Duration::try_from_secs_f64(text.parse::<f64>().ok()? / scale).ok();
    let until =
        |text| Some(httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default());
    *retryable = header("x-should-retry").and_then(|text| text.parse().ok()).unwrap_or(*retryable);
    *retry_after = (header("retry-after-ms").and_then(|text| seconds(text, 1000.0)))
        .or_else(|| header("retry-after").and_then(|text| seconds(text, 1.0).or_else(|| until(text))))
        .or(*retry_after);
}

/// The wait after `error`, when there have been this many `retries`, or `None` to give up.
pub(super) fn delay(error: &Error, retries: u32) -> Option<Duration> {
    match error {
        _ if !error.is_retryable() => None,
        Error::Provider { retry_after: Some(wait), .. } => Some(*wait).filter(|wait| *wait <= LONGEST_WAIT),
        // The jitter keeps agents that failed together from returning together.
        _ => Some(Duration::from_millis(500 << retries.min(4)).mul_f64(1.0 - fastrand::f64() / 4.0)),
    }
}
