//! Finds all that is wrong with a value, and words it for the model.

use foldhash::{HashSet, HashSetExt};
use serde_json::{Map, Value};

use super::describe::describe;
use super::path::{Path, excerpt};
use super::place::{Place, members};
use crate::wording::{clip, list, nearest, quote};

/// The problems of one call. Those that no longer fit are counted, and never worded.
#[derive(Default)]
pub(super) struct Problems {
    text: String,
    count: usize,
    shown: usize,
}

impl Problems {
    /// With one more line of [`Self::LINE`] bytes and a heading, still under 4 KiB.
    const FULL: usize = 2900;
    const LINE: usize = 900;
    /// How many bad items of one array are shown, so that they do not crowd out other problems.
    const ITEMS: usize = 8;

    pub(super) fn push(&mut self, line: impl FnOnce() -> String) {
        self.count += 1;
        if self.text.len() < Self::FULL {
            self.text += if self.shown == 0 { "- " } else { "\n- " };
            self.text += &clip(&line(), Self::LINE);
            self.shown += 1;
        }
    }

    pub(super) fn into_result(self) -> Result<(), String> {
        match self.count - self.shown {
            _ if self.count == 0 => Ok(()),
            0 => Err(self.text),
            hidden => Err(format!("{}\n- and {hidden} more", self.text)),
        }
    }
}

/// Adds at least one problem if, and only if, `value` is invalid.
pub(super) fn explain(place: &Place<'_>, value: &Value, path: &Path<'_>, problems: &mut Problems) {
    if place.accepts(value) {
        return;
    }
    let before = problems.count;
    let mut wrong_itself = false;
    match value {
        Value::Object(object) => explain_object(&place.applying(value), object, path, problems),
        Value::Array(items) => wrong_itself = explain_array(&place.applying(value), items, path, problems),
        _ => {}
    }
    if wrong_itself || problems.count == before {
        problems.push(|| mismatch(place, value, path));
    }
}

fn mismatch(place: &Place<'_>, value: &Value, path: &Path<'_>) -> String {
    let mut got = excerpt(value, 80);
    match value {
        Value::String(text) => {
            if got.len() > 80 {
                got += &format!(" ({} characters)", text.chars().count());
            }
            if let Some(option) = nearest(text, place.options()).filter(|option| option != text) {
                got += &format!("; did you mean {}?", quote(option));
            }
        }
        Value::Array(items) if got.len() > 80 => got += &format!(" ({} items)", items.len()),
        _ => {}
    }
    let subject = if matches!(path, Path::Root) { "the arguments".to_owned() } else { format!("`{}`", path.render()) };
    format!("{subject}: expected {}, got {got}", describe(place))
}

/// Returns whether the array has too few or too many items.
fn explain_array(here: &Place<'_>, items: &[Value], path: &Path<'_>, problems: &mut Problems) -> bool {
    let invalid = items.iter().enumerate().filter(|(index, item)| !here.item(*index).accepts(item));
    for (seen, (index, item)) in invalid.enumerate() {
        match seen < Problems::ITEMS {
            true => explain(&here.item(index), item, &path.index(index), problems),
            false => problems.count += 1,
        }
    }
    let length = items.len() as u64;
    here.parts.iter().any(|part| {
        part["minItems"].as_u64().is_some_and(|min| length < min)
            || part["maxItems"].as_u64().is_some_and(|max| length > max)
    })
}

fn explain_object(here: &Place<'_>, object: &Map<String, Value>, path: &Path<'_>, problems: &mut Problems) {
    let dependent = here.parts.iter().flat_map(|part| members(part, "dependentRequired"));
    let dependent = dependent.filter(|(key, _)| object.contains_key(*key)).filter_map(|(_, names)| names.as_array());
    for name in here.required().chain(dependent.flatten().filter_map(Value::as_str)) {
        if !object.contains_key(name) {
            problems.push(|| {
                format!(
                    "missing required field `{}`: expected {}",
                    path.key(name).render(),
                    describe(&here.member(name))
                )
            });
        }
    }
    let mut unknown = Vec::new();
    for (key, member) in object {
        match here.member(key) {
            place if place.is_closed() => unknown.push(key),
            place => explain(&place, member, &path.key(key), problems),
        }
    }
    for (seen, key) in unknown.into_iter().enumerate() {
        problems.push(|| unknown_field(here, key, path, seen == 0));
    }
}

fn unknown_field(here: &Place<'_>, key: &str, path: &Path<'_>, with_list: bool) -> String {
    let properties = here.parts.iter().flat_map(|part| members(part, "properties"));
    let mut seen = HashSet::new();
    let properties = properties.filter(|(name, schema)| **schema != false && seen.insert(*name));
    let mut valid = Vec::from_iter(properties.map(|(name, _)| name.as_str()));
    if let Some(declared) = here.schema().declared().filter(|_| matches!(path, Path::Root)) {
        valid.sort_by_key(|name| declared.parameters.iter().position(|other| other == name).unwrap_or(usize::MAX));
    }
    let mut line = format!("unknown field `{}`", path.key(key).render());
    let suggestion = nearest(key, valid.iter().copied());
    if let Some(name) = suggestion {
        line += &format!("; did you mean {}?", quote(name));
    }
    if with_list {
        line += if suggestion.is_some() { " " } else { "; " };
        let patterns = here.parts.iter().flat_map(|part| members(part, "patternProperties"));
        let patterns = patterns.map(|(pattern, _)| format!("keys matching {pattern}"));
        line += &match list(valid.into_iter().map(str::to_owned).chain(patterns), 400) {
            names if names.is_empty() => "no fields are expected".to_owned(),
            names => format!("valid: {names}"),
        };
    }
    line
}
