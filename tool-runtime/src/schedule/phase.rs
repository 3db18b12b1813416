//! Where a call stands. `ARCHITECTURE.md` has the table of transitions.

/// The phase of a call that is in the order. In each but `Queued`, no earlier call conflicts with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Phase {
    /// Waits for earlier calls.
    Queued,
    /// Waits for the end of its turn's message, because it is not read-only.
    Held,
    /// Waits for its domain. It has a place only if it has given way once, and so it never does again.
    Asking { has_place: bool },
    /// Waits for a place under the limits. The number says when it began to.
    Limited(u64),
    /// Waits for its runtime to begin the step.
    Due(Step),
    /// The approver or the tool has it.
    Busy(Step),
    /// Has its outcome, and keeps its claims for work that cannot be stopped.
    Lingering(Step),
}

/// The two things that a session does with a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Step {
    Approval,
    /// With its hooks.
    Tool,
}

impl Phase {
    /// Whether the call counts against the limits.
    #[inline]
    pub(super) fn has_place(self) -> bool {
        match self {
            Self::Due(step) | Self::Busy(step) | Self::Lingering(step) => step == Step::Tool,
            Self::Asking { has_place } => has_place,
            Self::Queued | Self::Held | Self::Limited(_) => false,
        }
    }
}
