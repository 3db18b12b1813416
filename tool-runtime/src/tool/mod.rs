//! A tool: its schema, the rules that classify its calls, and its function.

mod dynamic;
mod invocation;
mod state;

use std::fmt::{self, Display};
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

pub(crate) use invocation::{Invocation, Returned};
pub use invocation::{Verdict, Work};
pub use state::State;
pub(crate) use state::Type;

use crate::arguments::{Schema, Source, with_defaults};
use crate::error::BuildError;
use crate::order::{Access, Division};

/// A function that a model can call, with its schema and its claims.
///
/// [`#[tool]`](macro@crate::tool) on `fn search` makes one as `search_tool()`, and [`Tool::dynamic`]
/// makes one at run time. Clones are cheap.
#[derive(Clone)]
pub struct Tool {
    name: Arc<str>,
    description: Arc<str>,
    pub(crate) schema: Arc<Schema>,
    pub(crate) parse: Arc<Parser>,
    pub(crate) location: &'static Location<'static>,
    pub(crate) access: Rule<Access>,
    pub(crate) approval: Rule<bool>,
    /// Whether [`Invocation::classify`] has anything to do.
    pub(crate) has_expressions: bool,
    checks: Vec<OverArguments<Result<(), String>>>,
    pub(crate) group: Option<Group>,
    pub(crate) read_only: bool,
    pub(crate) timeout: Option<Duration>,
    pub(crate) state: Vec<Type>,
    pub(crate) contexts: Vec<Type>,
    /// A mistake in the declaration that only shows in the schemas of its types.
    pub(crate) defect: Option<String>,
}

pub(crate) type Parser = dyn Fn(Source<'_, '_, '_>) -> serde_json::Result<Box<dyn Invocation>> + Send + Sync;
type OverArguments<T> = Arc<dyn Fn(&Value) -> T + Send + Sync>;

/// Where the answer to a question about a call comes from.
#[derive(Clone)]
pub(crate) enum Rule<T> {
    Fixed(T),
    /// From an expression in the attribute, through [`Invocation::classify`].
    Declared,
    Function(OverArguments<T>),
}

/// The `group` of a declaration.
#[derive(Clone, Copy)]
pub(crate) struct Group {
    pub(crate) name: &'static str,
    pub(crate) division: Option<Division>,
}

impl Tool {
    /// An exclusive tool that needs nothing.
    pub(crate) fn new(
        name: &str,
        description: &str,
        schema: Schema,
        parse: Arc<Parser>,
        location: &'static Location<'static>,
    ) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            schema: Arc::new(schema),
            parse,
            location,
            access: Rule::Fixed(Access::exclusive()),
            approval: Rule::Fixed(false),
            has_expressions: false,
            checks: Vec::new(),
            group: None,
            read_only: false,
            timeout: None,
            state: Vec::new(),
            contexts: Vec::new(),
            defect: None,
        }
    }

    /// The name that calls use.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the model is told about the tool.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// The JSON Schema of the arguments, all of which is enforced.
    pub fn schema(&self) -> &Value {
        self.schema.document()
    }

    /// The `group` of the tool's attribute, if it has one.
    pub fn group(&self) -> Option<&str> {
        self.group.map(|group| group.name)
    }

    /// Whether every call is known to be read-only, whatever its arguments.
    pub fn is_read_only(&self) -> bool {
        self.read_only
    }

    /// Decides each call's claims from its validated arguments, in place of any earlier rule.
    ///
    /// `rule` runs once, when the call is submitted and before earlier calls have run, so it may
    /// read only state that no tool changes. If it panics, the call is exclusive.
    #[must_use]
    pub fn access<A: Into<Access>>(self, rule: impl Fn(&Value) -> A + Send + Sync + 'static) -> Self {
        let access = Rule::Function(Arc::new(move |arguments| rule(arguments).into()));
        Self { access, group: None, read_only: false, ..self }
    }

    /// Gives every call the same claims. Unlike [`Tool::access`], this lets
    /// [`Tool::is_read_only`], and so an MCP client, know that the tool only reads.
    #[must_use]
    pub fn fixed_access(self, access: impl Into<Access>) -> Self {
        let access = access.into();
        Self { read_only: access.is_read_only(), access: Rule::Fixed(access), group: None, ..self }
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

    /// Limits the running time of each call, in place of the session's default.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Whether some call of this tool could have a claim in `group`.
    pub(crate) fn may_claim(&self, group: &str) -> bool {
        match &self.access {
            Rule::Fixed(access) => access.claims().iter().any(|claim| claim.group() == Some(group)),
            _ => self.group().is_none_or(|own| own == group),
        }
    }

    /// Checks what the compiler cannot: that the name is one, and the schema can be enforced.
    pub(crate) fn validate(&self) -> Result<(), BuildError> {
        let checked = match &self.defect {
            Some(defect) => Err(defect.clone()),
            None if self.name.trim().is_empty() => Err("its name is blank".to_owned()),
            None => self.schema.check().map_err(|reason| format!("its schema is unusable: {reason}")),
        };
        checked.map_err(|reason| BuildError::InvalidTool { tool: self.name.to_string(), reason })
    }

    /// Applies the tool's rules to accepted arguments.
    #[inline(always)]
    pub(crate) fn classify(
        &self,
        invocation: Box<dyn Invocation>,
        text: &str,
        state: &State,
    ) -> (Box<dyn Invocation>, Verdict) {
        match (&self.access, &self.approval) {
            (Rule::Fixed(access), &Rule::Fixed(approval)) if !self.has_expressions && self.checks.is_empty() => {
                (invocation, Verdict::new(access.clone(), approval))
            }
            _ => self.apply_rules(invocation, text, state),
        }
    }

    fn apply_rules(
        &self,
        invocation: Box<dyn Invocation>,
        text: &str,
        state: &State,
    ) -> (Box<dyn Invocation>, Verdict) {
        let mut verdict = Verdict::new(Access::exclusive(), false);
        let invocation = invocation.classify(state, &mut verdict);
        let defaults = std::mem::take(&mut verdict.defaults);
        let arguments = std::cell::LazyCell::new(|| with_defaults(&self.schema, text, &defaults));
        match &self.access {
            Rule::Fixed(access) => verdict.access = access.clone(),
            Rule::Declared => {}
            Rule::Function(rule) => verdict.access(|| rule(&arguments)),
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

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tool").field("name", &self.name).finish_non_exhaustive()
    }
}
