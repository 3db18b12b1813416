//! Short, safe renderings of what a model sent, for messages to it.

use std::borrow::Cow;
use std::fmt::Write as _;

use serde_json::Value;

/// One step into an array or an object.
#[derive(Clone, Debug)]
pub(super) enum Step<'a> {
    Key(Cow<'a, str>),
    Index(usize),
}

/// The way to a value. It lives on the stack, and costs nothing until it is shown.
pub(super) enum Path<'a> {
    Root,
    In(&'a Path<'a>, Step<'a>),
}

impl Path<'_> {
    pub(super) fn key<'a>(&'a self, key: &'a str) -> Path<'a> {
        Path::In(self, Step::Key(key.into()))
    }

    pub(super) fn index(&self, index: usize) -> Path<'_> {
        Path::In(self, Step::Index(index))
    }

    fn steps(&self) -> Vec<&Step<'_>> {
        let mut steps = Vec::new();
        let mut rest = self;
        while let Path::In(parent, step) = rest {
            steps.push(step);
            rest = parent;
        }
        steps.reverse();
        steps
    }

    pub(super) fn depth(&self) -> usize {
        self.steps().len()
    }

    pub(super) fn render(&self) -> String {
        render(self.steps())
    }
}

/// Writes a path as `rows[2].name`.
pub(super) fn render<'a>(steps: impl IntoIterator<Item = &'a Step<'a>>) -> String {
    let mut path = String::new();
    for step in steps {
        let dot = if path.is_empty() { "" } else { "." };
        let _ = match step {
            Step::Key(key) => write!(path, "{dot}{}", clip(key, 64).escape_debug()),
            Step::Index(index) => write!(path, "[{index}]"),
        };
    }
    // The end of a long path says the most.
    match path.ceil_char_boundary(path.len().saturating_sub(200)) {
        0 => path,
        start => format!("…{}", &path[start..]),
    }
}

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

/// The start of `value` as JSON.
pub(super) fn excerpt(value: &Value, bytes: usize) -> String {
    let mut buffer = vec![0; bytes + 4];
    let mut rest = &mut buffer[..];
    // A full buffer is an error, which ends the walk over a large value.
    let _ = serde_json::to_writer(&mut rest, value);
    let written = bytes + 4 - rest.len();
    clip(&String::from_utf8_lossy(&buffer[..written]), bytes).into_owned()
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
