//! The rules that classify a tool's calls by their arguments.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::invocation::{Invocation, Verdict};
use super::state::Values;
use super::{Rule, Tool};
use crate::arguments::with_defaults;
use crate::order::{Access, Claim};

impl Tool {
    /// Decides each call's claims from its validated arguments, in place of any earlier rule.
    ///
    /// `rule` runs once, when the call is submitted and before earlier calls have run, so it may
    /// read only state that no tool changes. If it panics, the call is exclusive.
    #[must_use]
    pub fn access<A: Into<Access>>(self, rule: impl Fn(&Value) -> A + Send + Sync + 'static) -> Self {
        self.claiming(Rule::Function(Arc::new(move |arguments| rule(arguments).into())), false)
    }

    /// Gives every call the same claims. Unlike [`Tool::access`], this lets
    /// [`Tool::is_read_only`], and so an MCP client, know that the tool only reads.
    #[must_use]
    pub fn fixed_access(self, access: impl Into<Access>) -> Self {
        let access = access.into();
        self.claiming(Rule::Fixed(access.clone()), access.is_read_only())
    }

    /// Sends the calls for which `rule` is true to the session's approver, in place of any
    /// earlier rule.
    #[must_use]
    pub fn approval(self, rule: impl Fn(&Value) -> bool + Send + Sync + 'static) -> Self {
        Self { approval: Rule::Function(Arc::new(rule)), ..self }
    }

    /// Adds a check that a schema cannot express. An `Err` makes the call invalid, and is shown
    /// to the model.
    #[must_use]
    pub fn check<E: Display>(mut self, rule: impl Fn(&Value) -> Result<(), E> + Send + Sync + 'static) -> Self {
        self.checks.push(Arc::new(move |arguments| rule(arguments).map_err(|error| error.to_string())));
        self
    }

    /// Limits the running time of each call, in place of the session's default and of any earlier rule.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Rule::Fixed(Some(timeout)), ..self }
    }

    /// Like [`Tool::timeout`], from each call's validated arguments. For `None` the session's default holds,
    /// and if `rule` panics, the call is invalid.
    #[must_use]
    pub fn timeout_with(self, rule: impl Fn(&Value) -> Option<Duration> + Send + Sync + 'static) -> Self {
        Self { timeout: Rule::Function(Arc::new(rule)), ..self }
    }

    fn claiming(self, access: Rule<Access>, read_only: bool) -> Self {
        Self { access, read_only, declares_claims: true, group: None, regrouped: Vec::new(), ..self }
    }

    /// Whether some call of this tool could have a claim in `group`.
    pub(crate) fn may_claim(&self, group: &str) -> bool {
        match &self.access {
            Rule::Fixed(access) => access.claims().iter().any(|claim| claim.group() == Some(group)),
            _ => self.group().is_none_or(|own| own == group),
        }
    }

    /// The groups that the tool is known to claim, whatever its arguments.
    pub(crate) fn known_groups(&self) -> impl Iterator<Item = &str> {
        let fixed = if let Rule::Fixed(access) = &self.access { access.claims() } else { &[] };
        fixed.iter().filter_map(Claim::group).chain(self.group())
    }

    /// Moves the claims that the tool's own code has made to the groups that it has now.
    pub(crate) fn regroup(&self, access: &mut Access) {
        self.regrouped.iter().for_each(|(from, to)| access.regroup(from, to));
    }

    /// Applies the tool's rules to accepted arguments.
    #[inline(always)]
    pub(crate) fn classify(
        &self,
        invocation: Box<dyn Invocation>,
        text: &str,
        state: &Values,
    ) -> (Box<dyn Invocation>, Verdict) {
        match (&self.access, &self.approval, &self.timeout) {
            (Rule::Fixed(access), &Rule::Fixed(approval), &Rule::Fixed(timeout))
                if !self.has_expressions && self.checks.is_empty() =>
            {
                (invocation, Verdict::new(access.clone(), approval, timeout))
            }
            _ => self.apply_rules(invocation, text, state),
        }
    }

    fn apply_rules(
        &self,
        invocation: Box<dyn Invocation>,
        text: &str,
        state: &Values,
    ) -> (Box<dyn Invocation>, Verdict) {
        let mut verdict = Verdict::new(Access::exclusive(), false, None);
        let invocation = invocation.classify(self.state(state), &mut verdict);
        let defaults = std::mem::take(&mut verdict.defaults);
        let arguments = std::cell::LazyCell::new(|| with_defaults(&self.schema, text, &defaults));
        match &self.access {
            Rule::Fixed(access) => verdict.access = access.clone(),
            Rule::Declared => {}
            Rule::Function(rule) => verdict.access(|| rule(&arguments)),
        }
        if !matches!(self.access, Rule::Fixed(_)) {
            self.regroup(&mut verdict.access);
        }
        match &self.timeout {
            Rule::Fixed(timeout) => verdict.timeout = *timeout,
            Rule::Declared => {}
            Rule::Function(rule) => verdict.timeout(|| rule(&arguments)),
        }
        match &self.approval {
            Rule::Fixed(approval) => verdict.approval = *approval,
            Rule::Declared => {}
            Rule::Function(rule) => verdict.approval(|| rule(&arguments)),
        }
        self.checks.iter().for_each(|rule| verdict.check(|| rule(&arguments)));
        (invocation, Verdict { defaults, ..verdict })
    }
}
