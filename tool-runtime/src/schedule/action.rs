//! What the machine asks its session to do.

use super::turn::{Position, TurnId};
use crate::order::Ticket;

/// To be carried out in order. `U` is an update of a context, which the machine only passes on.
#[derive(Clone, Debug)]
pub(crate) enum Action<U> {
    /// The call is due: have the runtime of its turn [begin](super::Machine::begin) it.
    Start(Ticket, TurnId),
    /// The call has ended without running, and is gone.
    Withdraw(Position, Reason),
    /// Tell the approver or the tool that has the call to stop. The call still ends as usual.
    Interrupt(Position),
    /// Change the context.
    Apply(U),
    /// Change the context for the update's own turn, whose message may yet break off.
    Preview(U),
    /// Drop the update, whose message broke off.
    Discard(U),
    /// The turn was dropped, and now it is gone. No later action names it.
    Forget(TurnId),
}

/// Why a call never ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Cancelled,
    /// It depends on the call at this index of its turn, which went wrong.
    Skipped(usize),
}
