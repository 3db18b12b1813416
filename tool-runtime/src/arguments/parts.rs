//! Verdicts on the subschemas of a document, from one validator.
//!
//! A validator for each would compile all that it refers to again, which is the square of a recursive
//! schema. This one is a tree of `if`s with a reference to a part at each leaf, and its conditions look
//! at the number of the part that is asked about, not at the value.

use std::cell::Cell;
use std::collections::HashMap;

use jsonschema::{Keyword, Registry, ValidationError, Validator};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::keywords::{address, children, reachable};

const DOCUMENT: &str = "json-schema:///arguments";
const BELOW: &str = "x-tool-runtime-part-below";

thread_local! {
    /// The number of the part that this thread is asking about.
    static WANTED: Cell<u64> = const { Cell::new(0) };
}

pub(super) struct Parts {
    validator: Validator,
    /// By the address of the part.
    numbers: HashMap<usize, u64>,
}

impl Parts {
    pub(super) fn new(document: &Value, validates_formats: bool) -> Option<Self> {
        let numbers = HashMap::from_iter(reachable(document, children).into_iter().map(address).zip(0..));
        let mut references = vec![String::new(); numbers.len()];
        locate(document, &mut format!("{DOCUMENT}#"), &numbers, &mut references);
        let registry = Registry::new().add(DOCUMENT, document).ok()?.prepare().ok()?;
        let options =
            jsonschema::options().offline().should_validate_formats(validates_formats).with_registry(&registry);
        let options =
            options.with_keyword(BELOW, |_, bound, _| Ok(Box::new(Below(bound.as_u64().unwrap_or_default()))));
        Some(Self { validator: options.build(&choice(&references, 0)).ok()?, numbers })
    }

    /// `part` is borrowed from the document.
    pub(super) fn accepts(&self, part: &Value, value: &Value) -> bool {
        self.numbers.get(&address(part)).is_some_and(|&number| {
            WANTED.set(number);
            self.validator.is_valid(value)
        })
    }
}

/// Notes the reference to each numbered part at or below `value`, which `reference` leads to.
fn locate(value: &Value, reference: &mut String, numbers: &HashMap<usize, u64>, references: &mut [String]) {
    if let Some(&number) = numbers.get(&address(value)) {
        references[number as usize].clone_from(reference);
    }
    let members = value
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, member)| (key.replace('~', "~0").replace('/', "~1"), member));
    let items = value.as_array().into_iter().flatten().enumerate().map(|(index, item)| (index.to_string(), item));
    let length = reference.len();
    for (step, inner) in members.chain(items) {
        reference.extend(["/"].into_iter().chain(utf8_percent_encode(&step, NON_ALPHANUMERIC)));
        locate(inner, reference, numbers, references);
        reference.truncate(length);
    }
}

/// The schema that stands for one of `references`, whose numbers start at `first`.
fn choice(references: &[String], first: usize) -> Value {
    let (lower, upper) = references.split_at(references.len() / 2);
    if lower.is_empty() {
        return json!({ "$ref": upper[0] });
    }
    let middle = first + lower.len();
    Value::from_iter([
        ("if", json!({ BELOW: middle })),
        ("then", choice(lower, first)),
        ("else", choice(upper, middle)),
    ])
}

struct Below(u64);

impl<'i> Keyword<'i> for Below {
    fn validate(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        if self.is_valid(value) { Ok(()) } else { Err(ValidationError::custom("another part is wanted")) }
    }

    fn is_valid(&self, _: &'i Value) -> bool {
        WANTED.get() < self.0
    }
}
