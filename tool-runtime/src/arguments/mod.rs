//! From the text that a model sent to a typed value: limits, validation, repairs and error wording.
//!
//! Valid text is read once, under a [`guard`] that can accept but never has the last word on a
//! refusal. Everything else goes the slow way: [`text`] makes a `Value` of it, [`mend`] repairs
//! what has one reading, `jsonschema` gives the verdict, and [`explain`] words it.

mod describe;
mod explain;
mod guard;
mod key;
mod mend;
mod nesting;
mod numbers;
mod place;
mod repair;
mod schema;
mod shape;
mod text;
mod tidy;
mod types;
mod wording;

use serde_json::Value;

pub(crate) use guard::Source;
pub(crate) use key::Key;
pub(crate) use nesting::Nesting;
pub use repair::{Repair, RepairKind};
pub(crate) use schema::{Schema, subschemas};
pub(crate) use text::CUT_OFF;
pub(crate) use tidy::{append_description, tidy};
pub(crate) use wording::{clip, list, nearest, quote};

use explain::Problems;
use place::Place;
use wording::Path;

/// What a session accepts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rules {
    pub(crate) max_bytes: usize,
    pub(crate) max_depth: usize,
    pub(crate) repairs: bool,
}

impl Rules {
    /// `serde_json` gives up at 128 levels, and arguments travel a few levels down in a request.
    pub(crate) const DEEPEST: usize = 120;
}

impl Default for Rules {
    fn default() -> Self {
        Self { max_bytes: 16 << 20, max_depth: 64, repairs: true }
    }
}

/// Reads a tool's arguments as a `T`.
pub(crate) type Parse<'a, T> = &'a dyn Fn(Source<'_, '_, '_>) -> serde_json::Result<T>;

/// Validates and parses `text`, and leaves in it the JSON that the value was read from.
///
/// The error is a list of problems, worded for the model, of less than 4 KiB.
#[inline]
pub(crate) fn accept<T>(
    schema: &Schema,
    text: &mut String,
    rules: Rules,
    repairs: &mut Vec<Repair>,
    parse: Parse<'_, T>,
) -> Result<T, String> {
    if text.len() > rules.max_bytes {
        return Err(format!(
            "- the arguments are {} bytes, over the limit of {}; send a smaller call",
            text.len(),
            rules.max_bytes
        ));
    }
    match accept_quickly(schema, text, rules, parse) {
        Some(value) => Ok(value),
        None => accept_slowly(schema, text, rules, repairs, parse),
    }
}

#[inline]
fn accept_quickly<T>(schema: &Schema, text: &str, rules: Rules, parse: Parse<'_, T>) -> Option<T> {
    let shape = match schema.shape() {
        Some(shape) => shape,
        None if !nesting::is_deeper(text, rules.max_depth) && schema.accepts_text(text) => &shape::OBJECT,
        None => return None,
    };
    guard::screen(text, shape, rules.max_depth, parse)
}

#[cold]
fn accept_slowly<T>(
    schema: &Schema,
    text: &mut String,
    rules: Rules,
    repairs: &mut Vec<Repair>,
    parse: Parse<'_, T>,
) -> Result<T, String> {
    let mut reader = text::Reader::new(rules);
    let mut value = reader.arguments(text).map_err(|problem| format!("- {problem}"))?;
    let root = Place::root(schema);
    if rules.repairs {
        mend::mend(&root, &mut value, &Path::Root, &mut reader);
    }
    let mut problems = Problems::default();
    let retyped = reader.numbers.settle(&root, &mut value, &mut problems);
    explain::explain(&root, &value, &Path::Root, &mut problems);
    problems.into_result()?;
    if retyped || !reader.repairs.is_empty() {
        *text = value.to_string();
    }
    drop(value);
    repairs.append(&mut reader.repairs);
    guard::read(text, parse).map_err(|fault| format!("- {}", fault.describe()))
}

/// The JSON object that `text` stands for, if any, and whether reading it took a repair.
pub(crate) fn object(text: &str) -> Option<(Value, bool)> {
    let mut reader = text::Reader::new(Rules { max_depth: Rules::DEEPEST, ..Rules::default() });
    let value = reader.arguments(text).ok()?;
    Some((value, !reader.repairs.is_empty()))
}
