//! What a checkpoint knows of one call.

use std::sync::Arc;

use super::mark::{Basis, Mark};
use super::outcome::{Answer, Outcome, Status, denied, pending};
use super::request::Call;
use super::resolution::Resolved;
use crate::order::Recorded;

/// All that can change about a call of a checkpoint. A journal records each new one whole, and the latest holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) standing: Standing,
    pub(crate) outcome: Outcome,
}

/// The default is that of a call which was never submitted. Once a call has ended, just its `footprint` is kept.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Standing {
    pub(crate) stage: Stage,
    /// The call as it was repaired or edited, if it was.
    pub(crate) amended: Option<Call>,
    pub(crate) is_edited: bool,
    /// Present if it may have had an effect, though it has no outcome.
    pub(crate) attempt: Option<Attempt>,
    /// Present with an `attempt`, and in each stage but `Waiting`. A call that was refused has none.
    pub(crate) footprint: Option<Footprint>,
    /// Present once a writer has been admitted by a session that refuses stale writes.
    pub(crate) basis: Option<Basis>,
    /// The mark of an external call, from when it was handed out. Its answer may be that old.
    pub(crate) mark: Option<Arc<Mark>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Stage {
    /// It needs nothing but the calls before it.
    #[default]
    Waiting,
    Awaiting,
    Resolved(Resolved),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Attempt {
    /// It is external, and somebody else may be running it.
    HandedOut,
    /// It was started, and may be again: it is read-only or idempotent, and has not narrowed.
    Repeatable,
    /// It was started, and must never be again.
    Final,
}

/// The claims of a call when it was last admitted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Footprint {
    /// Those on which it conflicts with other calls.
    pub(crate) claims: Recorded,
    /// Those by which a fault of its own would have others skipped, if they differ.
    pub(crate) held: Option<Recorded>,
    pub(crate) is_read_only: bool,
    /// Its effect is unknown, whatever its status.
    pub(crate) in_doubt: bool,
}

impl Standing {
    /// Whether a resolution has given its result, so that its tool is not to run.
    pub(crate) fn is_answered(&self) -> bool {
        matches!(self.stage, Stage::Resolved(Resolved::Answered(_)))
    }

    /// How the call ends, if its resolution says.
    pub(crate) fn answer(&self) -> Option<Answer> {
        match &self.stage {
            Stage::Resolved(Resolved::Denied(reason)) => Some(denied(reason)),
            Stage::Resolved(Resolved::Answered(Ok(output))) => Some((Status::Ok, output.clone())),
            Stage::Resolved(Resolved::Answered(Err(error))) => Some((Status::Failed, error.clone())),
            Stage::Resolved(Resolved::Approved) | Stage::Waiting | Stage::Awaiting => None,
        }
    }
}

impl Entry {
    /// The entry of `call`, without all that has no meaning for its status. So equal states have equal entries.
    pub(crate) fn new(call: &Call, mut standing: Standing, mut outcome: Outcome) -> Self {
        if outcome.status == Status::Pending {
            standing.amended.take_if(|amended| (&amended.name, &amended.arguments) == (&call.name, &call.arguments));
            standing.amended.iter_mut().for_each(|amended| amended.id.clone_from(&call.id));
            standing.mark = outcome.mark.take().or(standing.mark);
            outcome.name.clone_from(&standing.amended.as_ref().unwrap_or(call).name);
            outcome.output = pending(standing.stage == Stage::Awaiting, standing.attempt.is_some()).1;
        } else {
            standing = Standing { footprint: standing.footprint, ..Standing::default() };
        }
        Self { standing, outcome: Outcome { id: call.id.clone(), output: outcome.output.into_stored(), ..outcome } }
    }
}
