//! What the machine asks its session to do.

use super::turn::{Reason, TurnId};
use crate::order::Ticket;

/// To be carried out in order. `C` and `U` are as in [`Machine`](super::Machine).
#[derive(Clone, Debug)]
pub(crate) enum Action<C, U> {
    /// The call is due: have the runtime of its turn [begin](super::Machine::begin) it.
    Start(Ticket, TurnId),
    /// The call has its answer without running, and is gone.
    Withdraw(C, Reason),
    /// Tell the approver or the tool that has the call to stop. The call still ends as usual.
    Interrupt(Ticket),
    /// Ask the domain for the call's claims, unless the call is gone. They are to be given up when it leaves.
    Ask(Ticket),
    /// Give those claims up now, since the call has no place.
    GiveWay(Ticket),
    /// Change the context.
    Apply(U),
    /// Change the context for the update's own turn, whose message may yet break off.
    Preview(U),
    /// Drop the update, whose message broke off.
    Discard(U),
    /// The turn was dropped, and now it is gone. No later action names it.
    Forget(TurnId),
}
