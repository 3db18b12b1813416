//! A tool's function bound to the arguments of one call.

use std::fmt;
use std::time::Duration;

use super::state::State;
use crate::arguments::Defaults;
use crate::call::Output;
use crate::contain::{BoxFuture, contain};
use crate::order::Access;
// The one import that points down the floors: a tool is started with the handle of its call.
pub(super) use crate::session::CallHandle;

/// Validated arguments, bound to the function that takes them.
pub(crate) trait Invocation: Send {
    /// Evaluates the attribute's expressions.
    fn classify(self: Box<Self>, state: State<'_>, verdict: &mut Verdict) -> Box<dyn Invocation>;

    /// Prepares the function's work, none of which runs yet.
    fn start(self: Box<Self>, call: &CallHandle) -> Work;
}

/// What a tool gives back: its result, or the account of its failure.
pub(crate) type Returned = Result<Output, Output>;

/// The body of a call.
pub enum Work {
    /// Polled on the runtime.
    Async(BoxFuture<'static, Returned>),
    /// Run on the blocking pool.
    Blocking(Box<dyn FnOnce() -> Returned + Send>),
}

/// What is decided about a call from its arguments. Where a rule panics, doubt means waiting.
#[derive(Debug)]
pub struct Verdict {
    pub(crate) access: Access,
    pub(crate) approval: bool,
    pub(crate) timeout: Option<Duration>,
    pub(crate) objections: Vec<String>,
    pub(crate) defaults: Defaults,
}

impl Verdict {
    #[inline]
    pub(super) fn new(access: Access, approval: bool, timeout: Option<Duration>) -> Self {
        Self { access, approval, timeout, objections: Vec::new(), defaults: Defaults::default() }
    }

    /// Decides the claims.
    pub fn access(&mut self, rule: impl FnOnce() -> Access) {
        self.access = contain(rule).unwrap_or_else(|_| Access::exclusive());
    }

    /// Decides whether the call needs approval.
    pub fn approval(&mut self, rule: impl FnOnce() -> bool) {
        self.approval = contain(rule).unwrap_or(true);
    }

    /// Decides the timeout.
    pub fn timeout(&mut self, rule: impl FnOnce() -> Option<Duration>) {
        match contain(rule) {
            Ok(timeout) => self.timeout = timeout,
            Err(panic) => self.objections.push(format!("they give no timeout: {panic}")),
        }
    }

    /// Applies a check that the schema cannot express.
    pub fn check(&mut self, rule: impl FnOnce() -> Result<(), String>) {
        let checked =
            contain(rule).unwrap_or_else(|panic| Err(format!("the check of the arguments panicked: {panic}")));
        self.objections.extend(checked.err());
    }
}

impl fmt::Debug for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if matches!(self, Self::Async(_)) { "Async" } else { "Blocking" })
    }
}
