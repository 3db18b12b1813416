//! Reads text as models write it into a `Value`, with the repairs that need no schema.

use std::fmt::Write as _;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::nesting::{Nesting, is_deeper};
use super::numbers::Numbers;
use super::path::{Path, excerpt};
use super::repair::{Repair, RepairKind};
use super::{Rules, guard};

/// What the model is told about arguments that end early. They are never completed.
pub(crate) const CUT_OFF: &str = "the arguments were cut off before their end; send a smaller call";

/// How many repairs one call may need.
const MAX_REPAIRS: usize = 10_000;

/// Reads the JSON of one call, and keeps what it learns on the way.
pub(super) struct Reader {
    rules: Rules,
    pub(super) repairs: Vec<Repair>,
    pub(super) numbers: Numbers,
    /// The JSON of the latest value that was read with repairs allowed.
    pub(super) latest: String,
}

impl Reader {
    pub(super) fn new(rules: Rules) -> Self {
        Self { rules, repairs: Vec::new(), numbers: Numbers::default(), latest: String::new() }
    }

    pub(super) fn record(&mut self, kind: RepairKind, path: &Path<'_>) {
        self.repairs.push(Repair::new(kind, path.render()));
    }

    /// Whether the call has needed more repairs than it may.
    pub(super) fn is_spent(&self) -> bool {
        self.repairs.len() > MAX_REPAIRS
    }

    pub(super) fn check_count(&self) -> Result<(), String> {
        let Some(last) = self.repairs.last().filter(|_| self.is_spent()) else { return Ok(()) };
        Err(format!("- over {MAX_REPAIRS} values need a repair, such as: {last}; send them as the schema says"))
    }

    /// Reads the whole of a call's arguments, which must come to an object.
    pub(super) fn arguments(&mut self, text: &str) -> Result<Value, String> {
        let repairs = self.rules.repairs;
        if repairs && matches!(text.trim(), "" | "null") {
            self.record(RepairKind::Empty, &Path::Root);
            self.latest = "{}".to_owned();
            return Ok(Value::Object(Map::new()));
        }
        match self.value(text, &Path::Root)? {
            object @ Value::Object(_) => Ok(object),
            Value::String(inner) if repairs && inner.trim_start().starts_with(['{', '"', '`']) => {
                self.record(RepairKind::Unquoted, &Path::Root);
                self.arguments(&inner)
            }
            other => Err(format!("expected a JSON object of named arguments, got {}", excerpt(&other, 80))),
        }
    }

    /// Reads the one value that `text` holds, which stands at `path` in the arguments.
    pub(super) fn value(&mut self, text: &str, path: &Path<'_>) -> Result<Value, String> {
        if is_deeper(text, self.rules.max_depth.saturating_sub(path.depth())) {
            let limit = self.rules.max_depth;
            return Err(format!("the arguments are nested deeper than the limit of {limit} levels"));
        }
        if !self.rules.repairs {
            self.numbers.scan(text);
            return parse(text);
        }
        let bare = unwrap(text);
        if bare.len() != text.trim_ascii().len() {
            self.record(RepairKind::Unwrapped, path);
        }
        self.numbers.scan(bare);
        let (mut clean, ends) = self.clean(bare, path);
        let mut pieces = ends.windows(2).map(|ends| &clean[ends[0]..ends[1]]);
        let first = parse(pieces.next().unwrap_or_default())?;
        for piece in pieces {
            if parse(piece)? != first {
                return Err(format!("{} JSON objects in one call; send one call each", ends.len() - 1));
            }
        }
        if ends.len() > 2 {
            self.record(RepairKind::Repeated, path);
        }
        clean.truncate(ends[1]);
        self.latest = clean;
        Ok(first)
    }

    /// Escapes control characters in strings and drops trailing commas. Also returns the bounds
    /// of the objects that stand back to back in the result.
    fn clean(&mut self, text: &str, path: &Path<'_>) -> (String, Vec<usize>) {
        let mut clean = String::with_capacity(text.len());
        let mut ends = vec![0];
        let (mut nesting, mut copied, mut previous) = (Nesting::default(), 0, b' ');
        let (mut escaped, mut comma) = (false, false);
        for (at, byte) in text.bytes().enumerate() {
            let next = || text[at + 1..].trim_ascii_start();
            if nesting.is_in_string() && byte < b' ' {
                let _ = write!(clean, "{}\\u{byte:04x}", &text[copied..at]);
                (copied, escaped) = (at + 1, true);
            }
            if !nesting.step(byte) || byte.is_ascii_whitespace() {
                continue;
            }
            if byte == b',' && !b"[{,:".contains(&previous) && next().starts_with([']', '}']) {
                clean += &text[copied..at];
                (copied, comma) = (at + 1, true);
            } else if byte == b'}' && nesting.depth == 0 && next().starts_with('{') {
                ends.push(clean.len() + at + 1 - copied);
            }
            previous = byte;
        }
        clean += &text[copied..];
        ends.push(clean.len());
        for (_, kind) in
            [(escaped, RepairKind::ControlCharacter), (comma, RepairKind::TrailingComma)].iter().filter(|k| k.0)
        {
            self.record(*kind, path);
        }
        (clean, ends)
    }
}

/// Takes off a byte order mark, white space and a closed code fence.
fn unwrap(text: &str) -> &str {
    let text = text.trim_start_matches('\u{feff}').trim();
    let Some(inner) = text.strip_prefix("```").and_then(|rest| rest.strip_suffix("```")) else {
        return text;
    };
    let untagged = inner.trim_start_matches(|c: char| c.is_ascii_alphanumeric()).trim();
    if untagged.starts_with(['{', '[']) { untagged } else { text }
}

fn parse(text: &str) -> Result<Value, String> {
    guard::read(text, &|source| Value::deserialize(source)).map_err(|fault| {
        let error = &fault.error;
        if text.trim().is_empty() {
            "expected a JSON object of named arguments, got nothing".to_owned()
        } else if error.is_eof() {
            CUT_OFF.to_owned()
        } else if error.is_data() {
            fault.describe()
        } else {
            let line = text.split('\n').nth(error.line().saturating_sub(1)).unwrap_or_default();
            let start = line.floor_char_boundary(error.column().saturating_sub(30));
            let near = &line[start..line.floor_char_boundary(start + 60)];
            format!("the arguments are not valid JSON: {error}, near {near:?}")
        }
    })
}
