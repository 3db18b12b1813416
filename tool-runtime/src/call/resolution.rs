//! The answer to a call that was deferred.

use super::output::Output;
use crate::terminal::plain;

/// What is to become of one [deferred](crate::Decision::defer) call, at the next [advance](crate::Session::advance).
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Resolution {
    pub(super) verdict: Resolved,
    /// Present only with `Approved`.
    pub(super) arguments: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Resolved {
    Approved,
    Denied(String),
    /// With what the tool would have returned.
    Answered(Result<Output, Output>),
}

impl Resolution {
    fn new(verdict: Resolved) -> Self {
        Self { verdict, arguments: None }
    }

    pub(crate) fn is_denial(&self) -> bool {
        matches!(self.verdict, Resolved::Denied(_))
    }

    /// Runs the call. The approver is not asked again, but policies and hooks are.
    pub fn approve() -> Self {
        Self::new(Resolved::Approved)
    }

    /// Ends the call as [`Status::Denied`](crate::Status::Denied). The model sees `reason`.
    pub fn deny(reason: impl Into<String>) -> Self {
        Self::new(Resolved::Denied(reason.into()))
    }

    /// Approves the call with other `arguments`, as JSON text. They are validated, and the model is told of them.
    pub fn edit(arguments: impl Into<String>) -> Self {
        Self { arguments: Some(arguments.into()), ..Self::approve() }
    }

    /// Takes `output` as the tool's result, without running it. Hooks see it as they would the tool's own.
    pub fn answer(output: impl Into<Output>) -> Self {
        Self::new(Resolved::Answered(Ok(output.into().into_stored())))
    }

    /// Like [`Resolution::answer`], for an error: the call ends as [`Status::Failed`](crate::Status::Failed).
    pub fn fail(text: impl Into<String>) -> Self {
        Self::new(Resolved::Answered(Err(Output::new(text).into_stored())))
    }
}

/// Why a [`Resolution`] was refused. Nothing has changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ResolveError {
    /// No call awaits a resolution there: there is none, it has ended or has one, or it just waits for another.
    #[error("the call {} does not await a resolution: {reason}", plain(call, 100))]
    #[non_exhaustive]
    NotAwaiting {
        /// The position or the id that was given.
        call: String,
        /// What is so instead.
        reason: &'static str,
    },
    /// An [external](crate::Tool::external) call was approved, but there is nothing here to run.
    #[error("the call to `{}` is external, so it cannot be approved; answer, fail or deny it", plain(tool, 100))]
    #[non_exhaustive]
    External {
        /// Its tool.
        tool: String,
    },
}
