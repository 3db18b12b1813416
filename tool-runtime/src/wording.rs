//! Names, lists and errors as parts of a message, each within a bound on its size.

use std::borrow::Cow;
use std::error::Error;

/// Cuts `text` to `bytes`, with an ellipsis if that left something out.
pub(crate) fn clip(text: &str, bytes: usize) -> Cow<'_, str> {
    match text.len() <= bytes {
        true => text.into(),
        false => format!("{}…", &text[..text.floor_char_boundary(bytes)]).into(),
    }
}

/// A name in backticks, cut short and with control characters escaped.
pub(crate) fn quote(name: &str) -> String {
    format!("`{}`", clip(&clip(name, 128).escape_debug().to_string(), 128))
}

/// Joins as many items as fit in about `bytes`, and counts the rest.
pub(crate) fn list<T: AsRef<str>>(items: impl IntoIterator<Item = T>, bytes: usize) -> String {
    let mut text = String::new();
    let mut items = items.into_iter();
    while let Some(item) = items.next() {
        if text.len() >= bytes {
            return format!("{text} and {} more", items.count() + 1);
        }
        text += if text.is_empty() { "" } else { ", " };
        text += &clip(item.as_ref(), 128);
    }
    text
}

/// The candidate that `word` is most likely a misspelling of.
pub(crate) fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = clip(word, 128).to_lowercase();
    let likeness = |candidate: &str| {
        let candidate = clip(candidate, 128).to_lowercase();
        let (short, long) = if word.len() < candidate.len() { (&word, &candidate) } else { (&candidate, &word) };
        let part = if short.len() >= 3 && long.contains(short.as_str()) { 0.6 } else { 0.0 };
        strsim::normalized_damerau_levenshtein(&word, &candidate).max(part)
    };
    let scored = candidates.into_iter().map(|candidate| (likeness(candidate), candidate));
    scored.filter(|(score, _)| *score >= 0.6).min_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, name)| name)
}

/// The message of `error`, followed by those of its causes that it does not already end with.
pub(crate) fn error_text(error: &(impl Error + ?Sized)) -> String {
    with_causes(error.to_string(), error.source())
}

fn with_causes(mut text: String, cause: Option<&(dyn Error + 'static)>) -> String {
    for cause in std::iter::successors(cause, |&error| error.source()).take(64) {
        let cause = cause.to_string();
        if !text.ends_with(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
