//! Notices a second generation in one stream, which a proxy causes when it retries and goes on in the same body.

/// Follows the ids of a stream's chunks. Some servers give each chunk a new one, so a change alone proves nothing.
#[derive(Default)]
pub(in crate::llm) struct Generation {
    latest: String,
    /// Two chunks in a row had one id.
    is_steady: bool,
    /// That of the chunk which held the first call.
    of_calls: String,
    /// A later chunk with another id added to the message.
    is_mixed: bool,
}

impl Generation {
    /// Notes a chunk, and returns whether its id is not that of the calls so far.
    pub(in crate::llm) fn note(&mut self, id: &str, has_calls: bool, has_text: bool) -> bool {
        if id.is_empty() {
            return false;
        }
        self.is_steady |= id == self.latest;
        id.clone_into(&mut self.latest);
        if has_calls && self.of_calls.is_empty() {
            id.clone_into(&mut self.of_calls);
        }
        let is_other = !self.of_calls.is_empty() && id != self.of_calls;
        self.is_mixed |= is_other && (has_calls || has_text);
        is_other && self.is_steady
    }

    /// Whether the message mixes two generations. `starts_over` is other evidence that it could.
    pub(in crate::llm) fn is_mixed(&self, starts_over: bool) -> bool {
        self.is_mixed && (self.is_steady || starts_over)
    }
}
