//! Which declaration is the likely cause of a race, and what to write instead.

use crate::call::Call;
use crate::order::{Access, Claim, Division};
use crate::terminal::plain;

/// One of two calls that race.
pub(super) struct Suspect<'a> {
    pub(super) call: &'a Call,
    pub(super) access: Access,
    /// Its tool is read-only whatever the arguments.
    pub(super) always_reads: bool,
    /// The observation after it differs from that before it, in a serial run.
    pub(super) changes_state: bool,
}

pub(super) fn advise(earlier: &Suspect<'_>, later: &Suspect<'_>) -> String {
    let both_ways = [(earlier, later), (later, earlier)];
    let advice = [false_reader, missing_claim]
        .into_iter()
        .find_map(|rule| both_ways.iter().find_map(|(one, other)| rule(one, other)));
    let (a, b) = (earlier.call.name(), later.call.name());
    let advice = advice.unwrap_or_else(|| match (earlier.group(), later.group()) {
        _ if earlier.access.is_read_only() && later.access.is_read_only() => {
            format!("`{a}` or `{b}` changes something that is not observed; remove `concurrency = \"read\"` from the one that does")
        }
        (Some(one), Some(other)) if one == other => {
            format!("the calls share more of the group {one:?} than their keys or paths; claim all of it with `group = {one:?}` alone")
        }
        (one, other) => {
            let group = one.or(other).unwrap_or("store");
            format!("`{a}` and `{b}` use the same state, but no group joins them; declare both with `group = {group:?}`")
        }
    });
    plain(&advice, 600)
}

pub(super) fn narrows_too_far(earlier: &Call, kept: &Access, later: &Call) -> String {
    let (a, b) = (earlier.name(), later.name());
    plain(&format!("`{a}` narrows to {kept}, but then uses what `{b}` claims; narrow later, or keep that claim"), 600)
}

fn false_reader(suspect: &Suspect<'_>, other: &Suspect<'_>) -> Option<String> {
    let name = suspect.call.name();
    (suspect.changes_state && suspect.access.is_read_only()).then(|| match suspect.always_reads {
        true => {
            let group = suspect.group().or(other.group()).unwrap_or("store");
            format!("`{name}` is declared to read, but it changes the state; declare it as a writer, with `group = {group:?}` and no `concurrency`")
        }
        false => format!("`{name}` counts this call as a read, but it changes the state; narrow its `when` or `access`, so that these arguments make it a writer"),
    })
}

/// Looks for an argument that names what the other call claims.
fn missing_claim(suspect: &Suspect<'_>, other: &Suspect<'_>) -> Option<String> {
    let arguments: serde_json::Map<_, _> = serde_json::from_str(suspect.call.arguments()).ok()?;
    other.access.claims().iter().find_map(|claim| {
        let group = claim.group().filter(|&group| suspect.access.claims().iter().any(|own| own.group() == Some(group)))?;
        let method = if claim.division()? == Division::Key { "key" } else { "path" };
        let (parameter, _) = arguments.iter().find(|(_, value)| {
            let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            let named = if method == "key" { Claim::read(group).key(value) } else { Claim::read(group).path(value) };
            named.resource() == claim.resource() && claim.resource() != group
        })?;
        let mode = if suspect.changes_state { "write" } else { "read" };
        Some(format!(
            "`{}` also uses {}, which it does not claim like that; list all its claims: `access = [.., Claim::{mode}({group:?}).{method}(&{parameter})]`",
            suspect.call.name(),
            claim.resource(),
        ))
    })
}

impl Suspect<'_> {
    fn group(&self) -> Option<&str> {
        self.access.claims().iter().find_map(Claim::group)
    }
}
