//! Names that every provider accepts.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

fn is_legal(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

fn starts_well(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
}

pub(crate) fn is_portable(name: &str) -> bool {
    name.len() <= 64 && starts_well(name) && name.chars().all(is_legal)
}

/// The name under which providers see a tool.
///
/// Saved conversations hold aliases, so this function of the name alone must never change.
pub(crate) fn alias(name: &str) -> Cow<'_, str> {
    if is_portable(name) {
        return name.into();
    }
    let fnv1a = name.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    let start = (!starts_well(name)).then_some('_');
    let stem: String =
        start.into_iter().chain(name.chars().map(|c| if is_legal(c) { c } else { '_' })).take(55).collect();
    format!("{stem}_{fnv1a:08x}").into()
}

/// The aliases of those of a tool's parameters whose `names` providers forbid. No two names share one.
pub(crate) fn of_parameters(names: &BTreeSet<&str>) -> BTreeMap<String, String> {
    let is_forbidden = |name: &&&str| !(1..=64).contains(&name.len()) || !name.chars().all(|c| is_legal(c) || c == '.');
    let mut taken = BTreeSet::new();
    let aliased = names.iter().filter(is_forbidden).map(|&name| {
        let mut candidates = (0..).map(|tries| alias(&format!("{name}{}", "+".repeat(tries))).into_owned());
        let free = candidates.find(|alias| !names.contains(alias.as_str()) && taken.insert(alias.clone()));
        (name.to_owned(), free.expect("the candidates never end"))
    });
    aliased.collect()
}
