//! Says in words what a schema expects.

use serde_json::{Map, Value};

use super::path::excerpt;
use super::place::{Place, constants, items, members};
use super::types::Types;
use crate::wording::{clip, list};

/// Keywords without words of their own, which are shown as JSON.
const VERBATIM: [&str; 11] = [
    "not",
    "contains",
    "minContains",
    "maxContains",
    "minProperties",
    "maxProperties",
    "propertyNames",
    "dependencies",
    "unevaluatedItems",
    "unevaluatedProperties",
    "$dynamicRef",
];

/// A phrase such as `an integer from 1 to 100`.
pub(super) fn describe(place: &Place<'_>) -> String {
    clip(&phrase(place, 2), 500).into_owned()
}

fn phrase(place: &Place<'_>, depth: usize) -> String {
    let place = place.unconditional();
    let keyword = |name: &str| place.parts.iter().find_map(|part| part.get(name));
    let types = place.types();
    let options = place.parts.iter().flat_map(|part| constants(part));
    let options: Vec<_> = options.filter(|option| types.meets(Types::of(option))).collect();
    match options[..] {
        [] => {}
        [only] => return excerpt(only, 80),
        _ => return format!("one of {}", list(options.iter().map(|option| excerpt(option, 80)), 350)),
    }
    let union = |name| place.parts.iter().map(|part| items(part, name)).find(|all| !all.is_empty() && depth > 0);
    for (name, start) in [("anyOf", ""), ("oneOf", "exactly one of: ")] {
        if let Some(branches) = union(name) {
            let each = branches.iter().take(32).map(|branch| phrase(&place.with(vec![branch]), depth - 1));
            return format!("{start}{}", each.collect::<Vec<_>>().join(", or "));
        }
    }

    let range = |min, max, unit: &str| {
        let (bounds, last) = match (keyword(min), keyword(max)) {
            (Some(min), Some(max)) if min == max => (format!("of exactly {max}"), max),
            (Some(min), Some(max)) => (format!("{} {min} to {max}", if unit.is_empty() { "from" } else { "of" }), max),
            (Some(min), None) => (format!("of at least {min}"), min),
            (None, Some(max)) => (format!("of at most {max}"), max),
            (None, None) => return String::new(),
        };
        format!(" {bounds}{}", if last == 1 { unit.trim_end_matches('s') } else { unit })
    };
    let clause = |name, words| keyword(name).map_or(String::new(), |value| format!(" {words} {}", excerpt(value, 200)));
    let number = range("minimum", "maximum", "")
        + &clause("exclusiveMinimum", "above")
        + &clause("exclusiveMaximum", "below")
        + &clause("multipleOf", "that is a multiple of");
    let string = range("minLength", "maxLength", " characters")
        + &clause("pattern", "matching")
        + &clause("format", "in the format");
    let unique = if keyword("uniqueItems").is_some_and(|unique| unique == true) { " without duplicates" } else { "" };
    let kinds = [
        (Types::STRING, "a string", string),
        (Types::NUMBER, if types.meets(Types::FRACTION) { "a number" } else { "an integer" }, number),
        (Types::BOOLEAN, "true or false", String::new()),
        (Types::ARRAY, "an array", range("minItems", "maxItems", " items") + unique),
        (Types::OBJECT, "an object", fields(&place)),
        (Types::NULL, "null", String::new()),
    ];
    // Without a `type`, only the kinds with a constraint are worth a word.
    let shown =
        kinds.iter().filter(|(kind, _, detail)| types.meets(*kind) && (types != Types::ALL || !detail.is_empty()));
    let mut text = shown.map(|(_, noun, detail)| format!("{noun}{detail}")).collect::<Vec<_>>().join(" or ");
    if text.is_empty() {
        text += if types == Types::NONE { "no value" } else { "a value" };
    }
    let rest: Map<_, _> = VERBATIM.iter().filter_map(|&name| Some((name.to_owned(), keyword(name)?.clone()))).collect();
    if !rest.is_empty() {
        text += &format!(" that satisfies {}", excerpt(&Value::Object(rest), 200));
    }
    text
}

/// The required members, with the value of those that are tags.
fn fields(place: &Place<'_>) -> String {
    let field = |name: &str| {
        let mut properties = place.parts.iter().flat_map(|part| members(part, "properties"));
        let tags: Vec<_> =
            properties.find(|(key, _)| *key == name).into_iter().flat_map(|(_, s)| constants(s)).collect();
        match tags[..] {
            [tag] => format!("{name}={}", excerpt(tag, 80)),
            _ => name.to_owned(),
        }
    };
    match list(place.required().map(field), 150) {
        names if names.is_empty() => names,
        names => format!(" with {{{names}}}"),
    }
}
