//! Puts a [`Tool`] together from the parts that `#[tool]` generates.

use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::Value;

use super::object::{Object, Property};
use crate::arguments::Defaults;
use crate::order::{Access, Division};
use crate::session::CallHandle;
use crate::tool::{Group, Invocation, Parser, Returned, Rule, State, Tool, Type, Verdict, Work};

/// The struct of a function's arguments.
pub trait Arguments: Sized + Send + 'static {
    /// Whether [`Self::classify`] or [`Self::take_defaults`] does anything.
    const HAS_EXPRESSIONS: bool = false;

    /// Reads the members of the top-level object.
    fn read<'de, M: MapAccess<'de>>(map: M) -> Result<Self, M::Error>;

    /// Evaluates the attribute's expressions, and hands the arguments back.
    #[must_use]
    fn classify(self, _: &State, _: &mut Verdict) -> Self {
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
    fn classify(mut self: Box<Self>, state: &State, verdict: &mut Verdict) -> Box<dyn Invocation> {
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
    name: &'static str,
    description: String,
    parse: Arc<Parser>,
    has_expressions: bool,
    location: &'static Location<'static>,
    pub(super) object: Object,
    access: Rule<Access>,
    read_only: bool,
    group: Option<Group>,
    approval: Rule<bool>,
    timeout: Option<Duration>,
    pub(super) state: Vec<Type>,
    pub(super) contexts: Vec<Type>,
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
        Self {
            name,
            description: String::new(),
            parse,
            has_expressions,
            location: Location::caller(),
            object: Object::new(),
            access: Rule::Fixed(Access::exclusive()),
            read_only: false,
            group: None,
            approval: Rule::Fixed(false),
            timeout: None,
            state: Vec::new(),
            contexts: Vec::new(),
        }
    }

    /// Sets the description to these lines.
    pub fn describe(&mut self, lines: &[&str]) {
        lines.join("\n").trim().clone_into(&mut self.description);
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
        self.read_only = access.is_read_only();
        self.access = Rule::Fixed(access);
    }

    /// Leaves the claims to [`Arguments::classify`].
    pub fn classified_access(&mut self, read_only: bool) {
        self.read_only = read_only;
        self.access = Rule::Declared;
    }

    /// Names the group, and the option that divides it.
    pub fn group(&mut self, name: &'static str, divided_by: Option<&'static str>) {
        self.group = Some(Group {
            name,
            division: divided_by.map(|word| if word == "key" { Division::Key } else { Division::Path }),
        });
    }

    /// Leaves approval to [`Arguments::classify`].
    pub fn classified_approval(&mut self) {
        self.approval = Rule::Declared;
    }

    /// Sets the timeout.
    pub fn timeout(&mut self, timeout: Duration) {
        self.timeout = Some(timeout);
    }

    /// Returns the tool.
    pub fn finish(self) -> Tool {
        let (schema, defect) = self.object.finish();
        let mut tool = Tool::new(self.name, &self.description, schema, self.parse, self.location);
        (tool.access, tool.read_only, tool.group) = (self.access, self.read_only, self.group);
        (tool.approval, tool.timeout, tool.defect) = (self.approval, self.timeout, defect);
        (tool.state, tool.contexts, tool.has_expressions) = (self.state, self.contexts, self.has_expressions);
        tool
    }
}

impl fmt::Debug for Declaration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Declaration").field(&self.name).finish()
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
