//! From the text that a model sent to a typed value: limits, validation, repairs and error wording.
//!
//! Valid text is read once, under a [`guard`] that can accept but never has the last word on a
//! refusal. Everything else goes the slow way: [`text`] makes a `Value` of it, [`mend`] repairs
//! what has one reading, [`aliases`] restores names, `jsonschema` gives the verdict, and [`explain`] words it.

mod aliases;
mod defaults;
mod describe;
mod explain;
mod guard;
mod key;
mod keywords;
mod mend;
mod nesting;
mod numbers;
mod parts;
mod path;
mod place;
mod repair;
mod schema;
mod shape;
mod text;
mod tidy;
mod tolerate;
mod types;

pub use defaults::Defaults;
pub(crate) use defaults::with_defaults;
pub(crate) use guard::Source;
pub(crate) use key::Key;
pub(crate) use keywords::{children, in_place, pointed_at, subschemas, walk};
pub(crate) use nesting::{Nesting, is_deeper};
pub use repair::{Repair, RepairKind};
pub(crate) use schema::{Declared, Schema};
pub(crate) use text::CUT_OFF;
pub(crate) use tidy::{append_description, generator, tidy};
pub(crate) use tolerate::tolerate;

use explain::Problems;
use path::Path;
use place::Place;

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
    let rules = Rules { max_depth: rules.max_depth.min(schema.deepest()), ..rules };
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
    let mut changed = aliases::restore_parameters(schema, &mut value)?;
    if rules.repairs {
        mend::mend(&root, &mut value, &Path::Root, &mut reader);
    }
    reader.check_count()?;
    let mut problems = Problems::default();
    changed |= reader.numbers.settle(&root, &mut value, &mut problems);
    if schema.declared().is_some() {
        changed |= aliases::restore_fields(&root, &mut value, |text| guard::probe(text, parse))?;
    }
    explain::explain(&root, &value, &Path::Root, &mut problems);
    problems.into_result()?;
    if changed || !reader.repairs.is_empty() {
        *text = value.to_string();
    }
    drop(value);
    repairs.append(&mut reader.repairs);
    guard::read(text, parse).map_err(|fault| format!("- {}", fault.describe()))
}

/// The text of the JSON object that `text` stands for, if any, as nearly as it was written as can be.
pub(crate) fn object(text: &str) -> Option<String> {
    let mut reader = text::Reader::new(Rules { max_depth: Rules::DEEPEST, ..Rules::default() });
    reader.arguments(text).ok()?;
    Some(if reader.repairs.is_empty() { text.to_owned() } else { reader.latest })
}
