//! The answer to a call that was deferred.

use super::output::Output;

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

    /// Approves the call with other `arguments`, as JSON text. The model is told of them.
    ///
    /// They are validated when the call goes on, and bad ones end it as [`Status::Invalid`](crate::Status::Invalid). To let a
    /// person try again, show them to [`Session::plan`](crate::Session::plan) before.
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
    /// No call has that position or id.
    #[error("there is no such call to resolve")]
    UnknownCall,
    /// The call has a resolution, or has ended, as when a button is pressed twice or too late.
    #[error("the call has a resolution already, or has ended")]
    AlreadyResolved,
    /// The call just waits for another, or for its turn to be advanced.
    #[error("the call has not been deferred, so it takes no resolution")]
    NotDeferred,
    /// An [external](crate::Tool::external) call was approved, but there is nothing here to run.
    #[error("the call is external, so it cannot be approved; answer, fail or deny it")]
    External,
}
