//! A tool: its schema, the rules that classify its calls, and its function.

mod about;
mod dynamic;
mod invocation;
mod results;
mod rules;
mod state;
mod validate;
mod variant;

use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use smol_str::SmolStr;

pub(crate) use invocation::{Invocation, Returned};
pub use invocation::{Verdict, Work};
pub(crate) use results::Results;
pub use state::State;
pub(crate) use state::{Type, Values};

use crate::arguments::{Schema, Source};
use crate::order::{Access, Division};

/// A function that a model can call, with its schema and its claims.
///
/// [`#[tool]`](macro@crate::tool) on `fn search` makes one as `search_tool()`, and [`Tool::dynamic`]
/// makes one at run time. Clones are cheap.
#[derive(Clone)]
pub struct Tool {
    name: Arc<str>,
    pub(crate) description: Arc<str>,
    pub(crate) schema: Arc<Schema>,
    pub(crate) parse: Arc<Parser>,
    pub(crate) location: &'static Location<'static>,
    pub(crate) access: Rule<Access>,
    pub(crate) approval: Rule<bool>,
    /// Whether [`Invocation::classify`] has anything to do.
    pub(crate) has_expressions: bool,
    checks: Vec<OverArguments<Result<(), String>>>,
    pub(crate) group: Option<Group>,
    /// Each group that was renamed, and to what, in order. `group` and a fixed `access` have the new names already.
    regrouped: Vec<(SmolStr, SmolStr)>,
    pub(crate) read_only: bool,
    /// If not, `access` is exclusive for want of anything better.
    pub(crate) declares_claims: bool,
    /// For `None`, the session's holds. So it is with the next two.
    pub(crate) timeout: Rule<Option<Duration>>,
    pub(crate) grace_period: Option<Duration>,
    pub(crate) max_result_bytes: Option<usize>,
    freeform: bool,
    idempotent: bool,
    /// Its function is never started.
    external: bool,
    pub(crate) about: About,
    pub(crate) state: Vec<Type>,
    bound: Values,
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
#[derive(Clone)]
pub(crate) struct Group {
    pub(crate) name: SmolStr,
    pub(crate) division: Option<Division>,
}

#[derive(Clone, Default)]
pub(crate) struct About {
    pub(crate) title: Option<Arc<str>>,
    pub(crate) destructive: Option<bool>,
    pub(crate) open_world: Option<bool>,
    pub(crate) results: Option<Arc<Results>>,
}

impl Tool {
    /// An exclusive tool that needs nothing.
    pub(crate) fn new(
        name: &str,
        description: &str,
        schema: Arc<Schema>,
        parse: Arc<Parser>,
        location: &'static Location<'static>,
    ) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            schema,
            parse,
            location,
            access: Rule::Fixed(Access::exclusive()),
            approval: Rule::Fixed(false),
            has_expressions: false,
            checks: Vec::new(),
            group: None,
            regrouped: Vec::new(),
            read_only: false,
            declares_claims: false,
            timeout: Rule::Fixed(None),
            grace_period: None,
            max_result_bytes: None,
            freeform: false,
            idempotent: false,
            external: false,
            about: About::default(),
            state: Vec::new(),
            bound: Values::default(),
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
        self.group.as_ref().map(|group| &*group.name)
    }

    /// Whether every call is known to be read-only, whatever its arguments.
    pub fn is_read_only(&self) -> bool {
        self.read_only
    }

    /// Whether the tool takes one text, which needs no JSON around it where a format allows that.
    pub fn is_freeform(&self) -> bool {
        self.freeform
    }

    /// Sets whether the tool is [freeform](Self::is_freeform). A registry refuses one that is, unless its one
    /// parameter is a string named `input`.
    #[must_use]
    pub fn freeform(self, freeform: bool) -> Self {
        Self { freeform, ..self }
    }

    /// Whether a call may run again after a crash.
    pub fn is_idempotent(&self) -> bool {
        self.idempotent
    }

    /// Sets whether two runs of a call have the effect of one, as they do where the tool passes on its
    /// [idempotency key](crate::CallHandle::idempotency_key). If so, a [journal](crate::store) runs it again after a
    /// crash, where it would else be interrupted.
    #[must_use]
    pub fn idempotent(self, idempotent: bool) -> Self {
        Self { idempotent, ..self }
    }

    /// Whether a call with these claims may be started again, where nobody knows how it ended.
    pub(crate) fn may_repeat(&self, access: &Access) -> bool {
        self.idempotent || access.is_read_only()
    }

    /// Whether its calls are [run by somebody else](Self::external).
    #[inline]
    pub fn is_external(&self) -> bool {
        self.external
    }

    /// Sets how long a call may go on after it was cancelled, in place of the session's period, or has timed out.
    ///
    /// The tool learns of either through [`CallHandle::cancelled`](crate::CallHandle::cancelled), and keeps its
    /// claims meanwhile. Without this, a tool that times out is dropped at once.
    #[must_use]
    pub fn grace_period(self, period: Duration) -> Self {
        Self { grace_period: Some(period), ..self }
    }

    /// Caps each result or error, in place of the [session's cap](crate::SessionBuilder::max_result_bytes). A
    /// registry refuses one under 200.
    #[must_use]
    pub fn max_result_bytes(self, limit: usize) -> Self {
        Self { max_result_bytes: Some(limit), ..self }
    }

    /// The state that the tool sees in a session with these `values`.
    #[inline]
    pub(crate) fn state<'a>(&'a self, values: &'a Values) -> State<'a> {
        State([&self.bound, values])
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tool").field("name", &self.name).finish_non_exhaustive()
    }
}
