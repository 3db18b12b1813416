//! Checks that tools and a session's settings fit each other.

use std::collections::{BTreeMap, BTreeSet};

use super::Session;
use super::settings::Settings;
use crate::error::BuildError;
use crate::order::Claim;
use crate::registry::Registry;
use crate::tool::{Rule, Tool};

/// Names all that the tools need and the settings lack.
pub(super) fn check(settings: &Settings, registry: &Registry) -> Result<(), BuildError> {
    let mut needs = BTreeMap::<_, Vec<_>>::new();
    for tool in registry {
        let mut need = |what: String| needs.entry(what).or_default().push(format!("`{}`", tool.name()));
        for state in tool.state.iter().filter(|&&state| !tool.state(&settings.state).contains(state)) {
            need(format!("`.state(..)` with a `{}`, or `.state_arc(..)` with an `Arc` of it", state.name));
        }
        for context in tool.contexts.iter().filter(|&&context| !settings.contexts.contains(context)) {
            need(format!("`.context(..)` with a `{}`", context.name));
        }
        if settings.approver.is_none() && !matches!(tool.approval, Rule::Fixed(false)) {
            need("an `.approver(..)`".to_owned());
        }
    }
    let needs: Vec<_> = needs.iter().map(|(what, tools)| format!("{what} (for {})", tools.join(", "))).collect();
    if needs.is_empty() { check_domain(settings, registry) } else { Err(BuildError::Missing { needs }) }
}

/// Refuses what would silently keep nothing apart.
fn check_domain(settings: &Settings, registry: &Registry) -> Result<(), BuildError> {
    let refusal = |setting, reason| Err(BuildError::InvalidSetting { setting, reason });
    let groups = match &settings.domain {
        Some(domain) if domain.groups().is_empty() => return refusal("domain", "has no groups".to_owned()),
        Some(domain) => domain.groups(),
        None if settings.refuses_stale_writes => return refusal("refuse_stale_writes", "needs a `domain`".to_owned()),
        None => return Ok(()),
    };
    let mut others = registry.iter().flat_map(Tool::known_groups).filter(|own| !groups.contains(*own));
    match others.find_map(|own| Some((own, groups.iter().find(|group| group.to_lowercase() == own.to_lowercase())?))) {
        Some((own, group)) => refusal("domain", format!("names the group `{group}`, which a tool spells `{own}`")),
        None => Ok(()),
    }
}

impl Session {
    /// Tells of the groups that were surely meant otherwise, among those of the tools, the settings and `claims`.
    pub(crate) fn oddities(&self, claims: &[Claim]) -> Vec<String> {
        let (settings, tools) = (self.settings(), self.registry().iter());
        let roots = settings.roots.iter().map(|root| &*root.group);
        let limited = settings.limits.groups.iter().map(|(group, _)| &**group);
        let claimed = tools.clone().flat_map(Tool::known_groups).chain(claims.iter().filter_map(Claim::group));
        let mut oddities = misspellings(claimed.chain(roots.clone()).chain(limited));
        let shared = settings.domain.iter().flat_map(|domain| domain.groups()).map(|group| ("domain", &**group));
        let named = roots.map(|group| ("root", group)).chain(shared);
        let idle = named.filter(|(_, group)| tools.len() > 0 && !tools.clone().any(|tool| tool.may_claim(group)));
        oddities.extend(
            idle.map(|(setting, group)| format!("`{setting}` names the group {group:?}, which no tool claims")),
        );
        oddities
    }
}

/// Tells of the `groups` that differ in case alone.
pub(super) fn misspellings<'a>(groups: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut spellings = BTreeMap::<_, Vec<_>>::new();
    for group in BTreeSet::from_iter(groups) {
        spellings.entry(group.to_lowercase()).or_default().push(format!("{group:?}"));
    }
    let alike = spellings.into_values().filter(|all| all.len() > 1).map(|all| all.join(" and "));
    alike.map(|all| format!("the groups {all} differ in case alone, and never wait for each other")).collect()
}

/// Logs `warnings`, which are not worked out if nobody listens.
pub(super) fn warn(warnings: impl FnOnce() -> Vec<String>) {
    if tracing::enabled!(target: "tool_runtime", tracing::Level::WARN) {
        warnings().iter().for_each(|warning| tracing::warn!(target: "tool_runtime", "{warning}"));
    }
}
