//! The text of a call's arguments, from whatever fragments and whole copies a server sends.

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::arguments::Nesting;
use crate::surrogates;

#[derive(Default)]
pub(in crate::llm) struct Arguments {
    text: String,
    nesting: Nesting,
    /// The last byte of `text` that is not white space.
    last: Option<u8>,
    /// Where the latest fragment starts in `text`.
    latest: usize,
    /// Some fragment did not start with the one before, so they are no snapshots.
    are_deltas: bool,
    /// `text` came in one piece, from an event that states all of it.
    is_copy: bool,
    /// They are the text of a freeform call, so `text` is [`OPENING`] and then a string without its end.
    is_open_text: bool,
    /// How much of `text` has been previewed. It is past the end for good once that part was replaced by another.
    shown: usize,
}

const OPENING: &str = r#"{"input":""#;

/// `text` as it stands within the quotes of a JSON string.
fn escaped(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// Whether `text` is one of the ways to send no arguments, which proves nothing about another event.
pub(super) fn is_empty(text: &str) -> bool {
    matches!(text.trim(), "" | "{}" | "null")
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

impl Arguments {
    pub(in crate::llm) fn push(&mut self, fragment: &str) {
        if self.is_open_text {
            return self.push_text(fragment);
        }
        if fragment.is_empty() || self.is_copy && self.is_balanced() {
            return;
        }
        // Some servers open a call with `{}`, and then stream the real arguments.
        if self.text.len() < 8 && is_empty(&self.text) && fragment.trim_start().starts_with('{') {
            *self = Self::default();
        }
        self.are_deltas |= !fragment.starts_with(&self.text[self.latest..]);
        fragment.bytes().for_each(|byte| _ = self.nesting.step(byte));
        self.last = fragment.trim_ascii_end().bytes().next_back().or(self.last);
        (self.latest, self.is_copy) = (self.text.len(), false);
        self.text += fragment;
    }

    /// Adds to the text of a freeform call. Nothing in a text shows where it ends, so it is never balanced.
    pub(in crate::llm) fn push_text(&mut self, fragment: &str) {
        if self.text.is_empty() {
            *self = Self { text: OPENING.to_owned(), is_open_text: true, ..Self::default() };
        }
        if self.is_open_text {
            self.text += &escaped(fragment);
        }
    }

    pub(in crate::llm) fn is_open_text(&self) -> bool {
        self.is_open_text
    }

    /// Whether `fragment` has all of a freeform call's text so far.
    pub(in crate::llm) fn is_start_of(&self, fragment: &str) -> bool {
        self.text.strip_prefix(OPENING).is_some_and(|text| escaped(fragment).starts_with(text))
    }

    /// The JSON, once the call is known to be whole.
    pub(super) fn finished(&self) -> String {
        [self.text.as_str(), if self.is_open_text { r#""}"# } else { "" }].concat()
    }

    /// Replaces the fragments with a whole `copy`. Returns whether that agrees with the copies before it.
    #[must_use]
    pub(super) fn set(&mut self, copy: &str) -> bool {
        if is_empty(copy) {
            if self.text.is_empty() {
                self.push(copy);
            }
            return true;
        }
        let value = |text| serde_json::from_str::<Value>(text).ok();
        let agrees = !self.is_copy
            || copy.starts_with(&self.text)
            || value(copy).is_some_and(|copy| Some(copy) == value(&self.text));
        let goes_on = self.text.get(..self.shown).is_some_and(|shown| copy.starts_with(shown));
        let shown = if goes_on { self.shown } else { usize::MAX };
        *self = Self::default();
        self.push(copy);
        (self.is_copy, self.shown) = (true, shown);
        agrees
    }

    /// Once all has come: takes the last fragment alone, if each was a snapshot of the text so far.
    pub(super) fn settle(&mut self) {
        if self.latest > 0 && !self.are_deltas && !is_json(&self.text) && is_json(&self.text[self.latest..]) {
            let last = self.text.split_off(self.latest);
            *self = Self::default();
            self.push(&last);
        }
    }

    /// What has come since the last preview. Text that stands for no arguments may yet give way to the real ones.
    pub(super) fn preview(&mut self) -> &str {
        let new =
            self.text.get(self.shown..).filter(|_| self.text.len() >= 8 || self.shown > 0 || !is_empty(&self.text));
        let new = new.map_or("", |new| &new[..surrogates::settled_length(new)]);
        self.shown += new.len();
        new
    }

    pub(in crate::llm) fn text(&self) -> &str {
        &self.text
    }

    pub(in crate::llm) fn is_empty(&self) -> bool {
        is_empty(&self.text) || self.is_open_text && self.text == OPENING
    }

    pub(in crate::llm) fn is_copy(&self) -> bool {
        self.is_copy
    }

    /// Whether they have begun, and all that they opened is closed.
    pub(in crate::llm) fn is_balanced(&self) -> bool {
        self.nesting.depth == 0 && self.last == Some(b'}')
    }
}
