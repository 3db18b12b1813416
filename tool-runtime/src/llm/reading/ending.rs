//! The words with which a message ends. Gateways pass on those of other formats, so there is one list.

use crate::llm::StopReason;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    Stop(StopReason),
    /// It ended well, and has calls.
    Calls,
    /// The message is unusable.
    Fault {
        retryable: bool,
    },
}

const NORMAL: &str = "stop end_turn stop_sequence stop_word end_of_turn end end_of_text eos eos_token eot \
                      complete completed finish finished done success normal";
const CALLS: &str = "tool_calls tool_call tool_use function_call function_calls";
const LENGTH: &str = "length max_tokens max_output_tokens max_completion_tokens max_length model_length token_limit \
                      model_context_window_exceeded context_length_exceeded";
const PAUSED: &str = "pause_turn compaction continuation";
const STOPPED: &str = "refusal content_filter content_filtered guardrail_intervened sensitive safety recitation \
                       blocklist prohibited_content";

/// Parts of the words for faults that a second try may not have, and for those that it would.
const PASSING: [&str; 5] = ["malformed", "error", "timeout", "insufficient_system_resource", "enforcement_failed"];
const LASTING: [&str; 3] = ["unexpected_tool", "too_many_tool", "signature"];

impl Ending {
    pub(super) fn of(word: &str) -> Option<Self> {
        let word = word.trim().to_ascii_lowercase().replace(['-', ' '], "_");
        let lists = [
            (NORMAL, Self::Stop(StopReason::End)),
            (CALLS, Self::Calls),
            (LENGTH, Self::Stop(StopReason::Length)),
            (PAUSED, Self::Stop(StopReason::Paused)),
            (STOPPED, Self::Stop(StopReason::Refusal)),
        ];
        let listed = lists.into_iter().find(|(words, _)| words.split(' ').any(|known| known == word));
        let has = |parts: &[&str]| parts.iter().any(|part| word.contains(part));
        let fault = || (has(&PASSING) || has(&LASTING)).then(|| Self::Fault { retryable: !has(&LASTING) });
        listed.map(|(_, ending)| ending).or_else(fault)
    }
}
