//! Puts a [`Tool`] together from the parts that `#[tool]` generates.

use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::Value;

use super::object::{Object, Property};
use crate::arguments::{Defaults, Schema};
use crate::order::{Access, Division};
use crate::session::CallHandle;
use crate::tool::{Group, Invocation, Parser, Returned, Rule, State, Tool, Verdict, Work};

/// The struct of a function's arguments.
pub trait Arguments: Sized + Send + 'static {
    /// Whether [`Self::classify`] or [`Self::take_defaults`] does anything.
    const HAS_EXPRESSIONS: bool = false;

    /// Reads the members of the top-level object.
    fn read<'de, M: MapAccess<'de>>(map: M) -> Result<Self, M::Error>;

    /// Evaluates the attribute's expressions, and hands the arguments back.
    #[must_use]
    fn classify(self, _: State<'_>, _: &mut Verdict) -> Self {
        self
    }

    /// The values that [`Self::read`] took from an expression.
    fn take_defaults(&mut self) -> Defaults {
        Defaults::default()
    }

    /// Binds the function to its arguments.
    fn start(self, call: &CallHandle) -> Work;
}

struct Declared<A>(A);

impl<A: Arguments> Invocation for Declared<A> {
    fn classify(mut self: Box<Self>, state: State<'_>, verdict: &mut Verdict) -> Box<dyn Invocation> {
        verdict.defaults = self.0.take_defaults();
        self.0 = self.0.classify(state, verdict);
        self
    }

    fn start(self: Box<Self>, call: &CallHandle) -> Work {
        self.0.start(call)
    }
}

struct Read<A>(PhantomData<A>);

impl<'de, A: Arguments> Visitor<'de> for Read<A> {
    type Value = A;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of named arguments")
    }

    #[inline]
    fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<A, M::Error> {
        A::read(map)
    }
}

/// A tool in the making. What is not said stays as for a tool without options.
pub struct Declaration {
    /// All but its schema.
    pub(super) tool: Tool,
    pub(super) object: Object,
}

impl Declaration {
    /// Starts a tool whose arguments are `A`.
    #[track_caller]
    pub fn new<A: Arguments>(name: &'static str) -> Self {
        let parse: Arc<Parser> =
            Arc::new(|source| Ok(Box::new(Declared(source.deserialize_map(Read::<A>(PhantomData))?))));
        Self::erased(name, parse, A::HAS_EXPRESSIONS)
    }

    #[track_caller]
    fn erased(name: &'static str, parse: Arc<Parser>, has_expressions: bool) -> Self {
        static NO_SCHEMA: LazyLock<Arc<Schema>> =
            LazyLock::new(|| Arc::new(Schema::of_function(Value::Null, Default::default())));
        let mut tool = Tool::new(name, "", NO_SCHEMA.clone(), parse, Location::caller());
        tool.has_expressions = has_expressions;
        Self { tool, object: Object::new() }
    }

    /// Sets the description to these lines.
    pub fn describe(&mut self, lines: &[&str]) {
        self.tool.description = lines.join("\n").trim().into();
    }

    /// Adds a parameter. `default` is `Some(None)` for a default that cannot be serialized.
    pub fn parameter(&mut self, name: &str, docs: &[&str], property: Property, default: Option<Option<Value>>) {
        self.object.add(name, docs.join("\n").trim(), property, default);
    }

    /// Says that a parameter with a default is read by a function, which may tell `null` from absence.
    pub fn custom_default(&mut self, name: &str) {
        self.object.declared.custom_defaults.push(name.to_owned());
    }

    /// Adds the fields of a parameter.
    pub fn flatten(&mut self, name: &str, property: Property) {
        self.object.flatten(name, property);
    }

    /// Accepts and ignores unknown top-level keys.
    pub fn allow_unknown_fields(&mut self) {
        self.object.open = true;
    }

    /// Gives every call the same claims.
    pub fn fixed_access(&mut self, access: Access) {
        (self.tool.read_only, self.tool.declares_claims) = (access.is_read_only(), true);
        self.tool.access = Rule::Fixed(access);
    }

    /// Leaves the claims to [`Arguments::classify`].
    pub fn classified_access(&mut self, read_only: bool) {
        (self.tool.read_only, self.tool.declares_claims) = (read_only, true);
        self.tool.access = Rule::Declared;
    }

    /// Names the group, and the option that divides it.
    pub fn group(&mut self, name: &'static str, divided_by: Option<&'static str>) {
        let division = divided_by.map(|word| if word == "key" { Division::Key } else { Division::Path });
        self.tool.group = Some(Group { name: name.into(), division });
    }

    /// Leaves approval to [`Arguments::classify`].
    pub fn classified_approval(&mut self) {
        self.tool.approval = Rule::Declared;
    }

    /// Leaves the timeout to [`Arguments::classify`].
    pub fn classified_timeout(&mut self) {
        self.tool.timeout = Rule::Declared;
    }

    /// Returns the tool.
    pub fn finish(mut self) -> Tool {
        let (schema, defect) = self.object.finish();
        (self.tool.schema, self.tool.defect) = (Arc::new(schema), defect);
        self.tool
    }
}

impl fmt::Debug for Declaration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Declaration").field(&self.tool.name()).finish()
    }
}

/// The work of an async tool.
#[inline]
pub fn future(future: impl Future<Output = Returned> + Send + 'static) -> Work {
    Work::Async(Box::pin(future))
}

/// The work of a blocking tool.
#[inline]
pub fn blocking(work: impl FnOnce() -> Returned + Send + 'static) -> Work {
    Work::Blocking(Box::new(work))
}

/// The value of a `check` expression.
pub fn checked<E: Display>(result: Result<(), E>) -> Result<(), String> {
    result.map_err(|error| error.to_string())
}

/// What a `timeout` expression over the arguments may be.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a timeout",
    label = "needs a `Duration`, or an `Option` of one",
    note = "write `Duration::from_secs(seconds)`, or `seconds.map(Duration::from_secs)` for an optional parameter"
)]
pub trait Timeout {
    fn timeout(self) -> Option<Duration>;
}

#[diagnostic::do_not_recommend]
impl<T: Into<Option<Duration>>> Timeout for T {
    fn timeout(self) -> Option<Duration> {
        self.into()
    }
}

/// The value of such an expression.
pub fn timeout(value: impl Timeout) -> Option<Duration> {
    value.timeout()
}
