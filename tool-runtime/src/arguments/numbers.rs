//! Lets `5.0` reach an integer, and keeps a number that was rounded on its way in from doing so.

use std::collections::{HashMap, HashSet};

use serde_json::{Number, Value};

use super::explain::Problems;
use super::nesting::Nesting;
use super::path::Path;
use super::place::Place;
use super::shape::EXACT;
use super::types::Types;

/// What the text of a call says about its whole floats, which a `Value` no longer shows.
#[derive(Default)]
pub(super) struct Numbers {
    any_whole: bool,
    /// The bits of the floats that are whole but differ from what was written.
    rounded: HashSet<u64>,
    /// By the bits of a whole float, the integer past 64 bits that was written, if nothing else has those bits.
    long: HashMap<u64, Option<String>>,
}

impl Numbers {
    pub(super) fn scan(&mut self, text: &str) {
        let mut nesting = Nesting::default();
        let mut start = None;
        for (at, byte) in text.bytes().chain([b' ']).enumerate() {
            let outside = nesting.step(byte);
            match (start, byte) {
                (None, b'0'..=b'9' | b'-') if outside => start = Some(at),
                (None, _) | (Some(_), b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E') => {}
                (Some(from), _) => {
                    self.note(&text[from..at]);
                    start = None;
                }
            }
        }
    }

    fn note(&mut self, written: &str) {
        // The parser reads `-0` as a float.
        if written != "-0" && (written.parse::<i64>().is_ok() || written.parse::<u64>().is_ok()) {
            return;
        }
        if let Some(float) = written.parse::<f64>().ok().filter(|float| float.fract() == 0.0) {
            self.any_whole = true;
            let long = Some(written.to_owned()).filter(|_| float.abs() > EXACT && !written.contains(['.', 'e', 'E']));
            if *self.long.entry(float.to_bits()).or_insert_with(|| long.clone()) != long {
                self.long.insert(float.to_bits(), None);
            }
            // Both are within a rounding error of each other, so equal digits mean equal numbers.
            if digits(written) != digits(&format!("{float:.0}")) {
                self.rounded.insert(float.to_bits());
            }
        }
    }

    /// The text of a number that was written as an integer.
    pub(super) fn digits(&self, number: &Number) -> Option<String> {
        if number.is_f64() { self.long.get(&number.as_f64()?.to_bits())?.clone() } else { Some(number.to_string()) }
    }

    /// Visits each whole float where the schema wants an integer. Returns whether any was
    /// rewritten, which a dynamic tool's are not: it gets valid input as sent.
    pub(super) fn settle(&self, root: &Place<'_>, value: &mut Value, problems: &mut Problems) -> bool {
        self.any_whole && self.visit(root, value, &Path::Root, problems)
    }

    fn visit(&self, place: &Place<'_>, value: &mut Value, path: &Path<'_>, problems: &mut Problems) -> bool {
        let Some(float) = value.as_f64().filter(|float| value.is_f64() && float.fract() == 0.0) else {
            let mut changed = false;
            place.children_mut(value, path, |place, child, path| changed |= self.visit(place, child, path, problems));
            return changed;
        };
        if place.types().meets(Types::FRACTION) || !place.accepts(value) {
            return false;
        }
        if self.rounded.contains(&float.to_bits()) {
            problems.push(|| {
                format!(
                    "`{}`: expected an integer of at most 64 bits in plain digits, got a number that would be rounded to {float:e}",
                    path.render()
                )
            });
            return false;
        }
        let integer = Number::from_i128(float as i128).filter(|_| place.schema().declared().is_some());
        integer.map(|integer| *value = Value::Number(integer)).is_some()
    }
}

/// The significant digits of a number.
fn digits(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
}
