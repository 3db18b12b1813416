//! Where in the arguments a value stands, and its start, as the model is told of them.

use std::borrow::Cow;
use std::fmt::Write as _;

use serde_json::Value;

use crate::wording::clip;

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

/// The start of `value` as JSON.
pub(super) fn excerpt(value: &Value, bytes: usize) -> String {
    let mut buffer = vec![0; bytes + 4];
    let mut rest = &mut buffer[..];
    // A full buffer is an error, which ends the walk over a large value.
    let _ = serde_json::to_writer(&mut rest, value);
    let written = bytes + 4 - rest.len();
    clip(&String::from_utf8_lossy(&buffer[..written]), bytes).into_owned()
}
