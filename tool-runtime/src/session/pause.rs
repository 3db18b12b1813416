//! What a checkpoint is to know of the calls of a turn.

use super::Session;
use super::handle::{CallHandle, DEFERRED, LOGGED, Resumed};
use super::wording::{self, Answer};
use crate::call::{Attempt, Call, Entry, Footprint, Outcome, Resolved, Stage, Standing, Status, TurnKey};
use crate::contain::lock;
use crate::order::{Access, Recorded};
use crate::schedule::TurnId;

/// One call of a turn, from which its entry follows once its outcome is known.
#[derive(Clone)]
pub(super) enum Submitted {
    Admitted(CallHandle),
    Unplaced(Box<(Call, Standing)>),
}

/// A call that takes no place in the order: it is refused, has ended before, or still awaits its resolution.
pub(super) struct Unplaced {
    pub(super) call: Call,
    pub(super) standing: Standing,
    pub(super) outcome: Outcome,
    /// The claims that it would have there, if it is pending.
    pub(super) ordering: Option<Access>,
}

impl Unplaced {
    /// A call that ends with `answer`, and with the claims that it had when it was last admitted.
    pub(super) fn new(session: &Session, call: Call, answer: Answer, resumed: Option<&Resumed>) -> Self {
        let (standing, repairs) = resumed.map(|old| (old.standing.clone(), old.repairs.clone())).unwrap_or_default();
        let is_denied = matches!(standing.stage, Stage::Resolved(Resolved::Denied(_)));
        let (status, output) =
            amend(answer, standing.attempt.is_some() && !is_denied, standing.is_edited.then_some(&call));
        let mut outcome = Outcome { repairs, ..Outcome::new(&call, status, output) };
        outcome.output.cap(session.settings().max_result_bytes);
        Self { call, standing, outcome, ordering: None }
    }

    /// A call that is not admitted. It has no claims, unless it may have run with those that it had.
    #[cold]
    pub(super) fn refused(session: &Session, call: Call, refusal: Answer, resumed: Option<&Resumed>) -> Self {
        let mut refused = Self::new(session, call, refusal, resumed);
        refused.standing.footprint.take_if(|_| refused.standing.attempt.is_none());
        refused
    }

    pub(super) fn into_submitted(self) -> Submitted {
        Submitted::Unplaced(Box::new((self.call, self.standing)))
    }
}

impl Submitted {
    pub(super) fn call(&self) -> &Call {
        match self {
            Self::Admitted(call) => &call.0.call,
            Self::Unplaced(unplaced) => &unplaced.0,
        }
    }

    /// Not under the session's lock.
    pub(super) fn entry(&self, outcome: Outcome) -> Entry {
        match self {
            Self::Admitted(call) => call.entry(outcome),
            Self::Unplaced(unplaced) => Entry { standing: unplaced.1.clone(), outcome },
        }
    }
}

impl Session {
    pub(super) fn key_of(&self, turn: TurnId) -> TurnKey {
        self.identity().nth(turn.serial())
    }
}

impl CallHandle {
    /// Whether the call was deferred, and a [`Resolution`](crate::Resolution) has let it go on.
    pub fn is_approved(&self) -> bool {
        self.before().is_some_and(|standing| matches!(standing.stage, Stage::Resolved(_)))
    }

    /// How it stood in the checkpoint that it comes from.
    pub(super) fn before(&self) -> Option<&Standing> {
        self.0.resumed.as_ref().map(|resumed| &resumed.standing)
    }

    /// How it stands, as far as that follows from its admission.
    fn standing(&self) -> Standing {
        let before = self.before().cloned().unwrap_or_default();
        Standing { basis: self.0.share.as_ref().and_then(|share| share.basis.clone()).or(before.basis), ..before }
    }

    /// The answer with which a step defers the call.
    pub(super) fn defer(&self) -> Answer {
        if !self.0.session.0.may_pause {
            return wording::cannot_pause();
        }
        self.set(DEFERRED);
        self.pending()
    }

    /// The answer that leaves the call as it was, unless it has been deferred.
    pub(super) fn pending(&self) -> Answer {
        wording::pending(self.has(DEFERRED), self.attempt().is_some())
    }

    /// What may have come of the call, apart from a start of its tool in this turn.
    fn attempt(&self) -> Option<Attempt> {
        let is_handed_out = self.has(DEFERRED) && self.tool().is_external();
        is_handed_out.then_some(Attempt::HandedOut).or(self.before().and_then(|standing| standing.attempt))
    }

    /// The answer that stands, where a step or the machine has given `answer`.
    #[cold]
    pub(super) fn amend(&self, answer: Answer, is_halted: bool) -> Answer {
        if answer.0 == Status::Pending || answer.0 == Status::Cancelled && is_halted {
            return self.pending();
        }
        let is_edited = self.before().is_some_and(|standing| standing.is_edited);
        amend(answer, self.has(LOGGED) || self.attempt().is_some(), is_edited.then_some(&self.0.call))
    }

    /// Not under the session's lock.
    fn entry(&self, outcome: Outcome) -> Entry {
        let mut standing = self.standing();
        if outcome.status == Status::Pending && (self.has(DEFERRED) || !outcome.repairs.is_empty()) {
            standing.amended = Some(self.0.call.clone());
        }
        if self.has(DEFERRED) {
            (standing.stage, standing.attempt) = (Stage::Awaiting, self.attempt());
        }
        if self.has(DEFERRED) || outcome.status != Status::Pending {
            standing.footprint = Some(self.footprint());
        }
        Entry { standing, outcome }
    }

    /// Its entry while it has no answer: with its tool running, or else as it was. Not under the session's lock.
    pub(super) fn unanswered(&self, is_running: bool) -> Entry {
        let (status, output) = self.pending();
        let repairs = self.0.resumed.as_ref().map(|resumed| resumed.repairs.clone()).unwrap_or_default();
        let outcome = Outcome { repairs, ..Outcome::new(&self.0.call, status, output) };
        let mut standing = self.standing();
        if is_running {
            let may_repeat = self.tool().may_repeat(self.access());
            let is_whole = lock(self.family()).kept.is_none();
            standing.attempt = Some(if may_repeat && is_whole { Attempt::Repeatable } else { Attempt::Final });
            standing.footprint = Some(self.footprint());
            // If it runs again, this attempt must not make it stale.
            standing.basis.iter_mut().for_each(|basis| basis.own.extend(self.fencing_number()));
        }
        Entry { standing, outcome }
    }

    fn footprint(&self) -> Footprint {
        let claims = self.0.session.loosened(self.tool()).unwrap_or_else(|| self.access().clone());
        let held = lock(self.family()).held(self).clone();
        Footprint {
            claims: Recorded::new(&claims),
            held: (held != claims).then(|| Recorded::new(&held)),
            is_read_only: self.access().is_read_only(),
            in_doubt: self.is_in_doubt(),
        }
    }
}

/// Keeps an answer from saying that a call never ran if it `may_have_run`, and has it name the arguments of an
/// `edited` one.
fn amend(answer: Answer, may_have_run: bool, edited: Option<&Call>) -> Answer {
    let answer = if may_have_run && answer.0.never_ran() { wording::not_again(answer) } else { answer };
    match edited {
        Some(call) => wording::edited(answer, call.arguments()),
        None => answer,
    }
}
