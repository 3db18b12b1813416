//! How a call ended.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use smol_str::SmolStr;

use super::mark::Mark;
use super::output::{Image, Output};
use super::request::Call;
use crate::arguments::Repair;

/// How a call ended: it ran, it was cut short, or it never ran. In a paused turn, it may not have ended yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// It ran and succeeded.
    Ok,
    /// It ran and returned an error.
    Failed,
    /// It was cut short by its timeout, and may have taken effect.
    TimedOut,
    /// It was cut short by a panic, and may have taken effect.
    Panicked,
    /// It was cut short by a cancellation, and may have taken effect.
    Interrupted,
    /// It never ran, because its arguments were refused.
    Invalid,
    /// It never ran, because no tool has its name.
    UnknownTool,
    /// It never ran, because the approver, a hook or the claims of its parent forbade it.
    Denied,
    /// It never ran, because its turn was cancelled.
    Cancelled,
    /// It never ran, because an earlier call that it depends on went wrong.
    Skipped,
    /// It has not ended: it was [deferred](crate::Decision::defer), or must wait for a call that was.
    Pending,
    /// It never ran, because it would [overwrite](crate::SessionBuilder::refuse_stale_writes) what the model has not seen.
    Stale,
}

impl Status {
    /// Whether the call was cut short, so that its effect is unknown.
    pub fn is_cut_short(self) -> bool {
        matches!(self, Self::TimedOut | Self::Panicked | Self::Interrupted)
    }

    pub(crate) fn never_ran(self) -> bool {
        !matches!(self, Self::Ok | Self::Failed) && !self.is_cut_short()
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ok => "ok",
            Self::Failed => "failed",
            Self::TimedOut => "timed out",
            Self::Panicked => "panicked",
            Self::Interrupted => "interrupted",
            Self::Invalid => "invalid",
            Self::UnknownTool => "unknown tool",
            Self::Denied => "denied",
            Self::Cancelled => "cancelled",
            Self::Skipped => "skipped",
            Self::Pending => "pending",
            Self::Stale => "stale",
        })
    }
}

/// A status with its text. The text starts with "Not run" exactly if the call is known to have had no effect.
pub(crate) type Answer = (Status, Output);

pub(crate) fn cancelled() -> Answer {
    (Status::Cancelled, "Not run: the call was cancelled before it started.".into())
}

pub(crate) fn denied(reason: &str) -> Answer {
    (Status::Denied, format!("Not run: the call was denied: {reason}").into())
}

/// For a call whose end nobody saw.
pub(crate) fn interrupted() -> Answer {
    let text =
        "Cut short, and may have taken effect: the call was interrupted. Check the state before you send it again.";
    (Status::Interrupted, text.into())
}

pub(crate) fn pending(is_awaiting: bool, may_have_run: bool) -> Answer {
    let text = match (may_have_run, is_awaiting) {
        (true, _) => "No result yet, and may have taken effect: the call has not ended.",
        (false, true) => "Not run yet: the call awaits a decision.",
        (false, false) => "Not run yet: the call waits for its turn.",
    };
    (Status::Pending, text.into())
}

/// The one result of a call, ready to be sent to the model whatever its status.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub(crate) id: SmolStr,
    pub(crate) name: SmolStr,
    pub(crate) status: Status,
    pub(crate) output: Output,
    pub(crate) repairs: Box<[Repair]>,
    /// Present if it has run in a domain, for a session that refuses stale writes.
    pub(crate) mark: Option<Arc<Mark>>,
}

impl Outcome {
    #[inline(always)]
    pub(crate) fn new(call: &Call, status: Status, output: impl Into<Output>) -> Self {
        Self {
            id: call.id.clone(),
            name: call.name.clone(),
            status,
            output: output.into(),
            repairs: Box::default(),
            mark: None,
        }
    }

    /// Ends the call if it is pending, since its turn will not go on.
    pub(crate) fn cancel(&mut self) {
        if self.status == Status::Pending {
            (self.status, self.output) = if self.text().starts_with("Not run") { cancelled() } else { interrupted() };
        }
    }

    pub(crate) fn marked(&self) -> Option<(Status, &Mark)> {
        Some((self.status, self.mark.as_deref()?))
    }

    /// The id of the call.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The name of the tool, or the name that was sent if no tool has it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How the call ended.
    #[inline]
    pub fn status(&self) -> Status {
        self.status
    }

    /// The tool's result or error, or an account of why there is none.
    #[inline]
    pub fn text(&self) -> &str {
        self.output.text()
    }

    /// The images of the result.
    pub fn images(&self) -> &[Image] {
        self.output.images()
    }

    /// Whether the result was cut to its [cap](crate::SessionBuilder::max_result_bytes), so that a JSON result no
    /// longer parses. The text then ends with a note that says so.
    pub fn is_truncated(&self) -> bool {
        self.output.is_truncated()
    }

    /// What was repaired to make the call valid.
    pub fn repairs(&self) -> &[Repair] {
        &self.repairs
    }
}
