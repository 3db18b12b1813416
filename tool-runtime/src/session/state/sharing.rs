//! The calls of a session that are in its domain.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::State;
use crate::call::{Mark, Status};
use crate::contain::lock;
use crate::numbers::random;
use crate::order::{Access, Recorded, Ticket};
use crate::schedule::TurnId;
use crate::session::arbiter::{Arbiter, Release, Request, Seat, Verdict};
use crate::session::effect::Effect;
use crate::session::handle::{CallHandle, DEFERRED, Resumed};
use crate::session::seen::Seen;
use crate::session::settings::Settings;
use crate::session::share::{Grant, Share};
use crate::session::wording::{self, Answer};

/// A child session has none, since its calls run under their parent's claims.
pub(super) struct Sharing {
    domain: Arc<dyn Arbiter>,
    author: u64,
    /// By the calls' numbers. Each is in the machine, and is asking or has been granted.
    seats: HashMap<u64, Seated>,
    /// Present if the session refuses stale writes.
    seen: Option<Seen>,
}

struct Seated {
    seat: Arc<dyn Seat>,
    /// Set with the call's outcome, if its tool has run: the turn whose log must be saved before the seat is given up.
    ran_in: Option<TurnId>,
}

impl Sharing {
    pub(super) fn new(settings: &Settings) -> Option<Box<Self>> {
        let (domain, seen) = (settings.domain.clone()?, settings.refuses_stale_writes.then(Seen::new));
        Some(Box::new(Self { domain, author: random(), seats: HashMap::default(), seen }))
    }
}

impl State {
    /// The part of a call that is being submitted to `turn`, if it needs the domain.
    #[inline(always)]
    pub(in crate::session) fn share(
        &self,
        turn: TurnId,
        access: &Access,
        resumed: Option<&Resumed>,
    ) -> Option<Box<Share>> {
        #[inline(never)]
        fn share(sharing: &Sharing, turn: TurnId, access: &Access, resumed: Option<&Resumed>) -> Option<Box<Share>> {
            let access = sharing.domain.part_of(access)?;
            let seen = sharing.seen.as_ref().filter(|_| !access.is_read_only());
            let before = resumed.and_then(|resumed| resumed.standing.basis.as_ref());
            let basis = seen.map(|seen| seen.basis(&access, turn.serial(), before));
            Some(Box::new(Share { access, basis, grant: Mutex::new(None) }))
        }
        share(self.sharing.as_ref()?, turn, access, resumed)
    }

    pub(super) fn ask(&mut self, ticket: Ticket) {
        let Some(sharing) = self.sharing.as_mut().filter(|_| self.machine.is_asking(ticket)) else { return };
        let call = self.machine.data(ticket).call.clone();
        let Share { access, basis, .. } = call.share();
        let inherited =
            sharing.seen.as_ref().filter(|_| !access.is_read_only()).map(Seen::inherited).unwrap_or_default();
        let seen = basis.as_ref().map(|basis| basis.seen.clone()).unwrap_or_default();
        let request = Request { access: access.clone(), author: sharing.author, inherited, seen };
        let (seat, verdict) = sharing.domain.ask(call.clone(), request);
        sharing.seats.insert(ticket.number(), Seated { seat, ran_in: None });
        verdict.into_iter().for_each(|verdict| self.hear(&call, verdict));
    }

    /// The call may have left since the verdict was given.
    pub(in crate::session) fn hear(&mut self, call: &CallHandle, verdict: Verdict) {
        let (ticket, share) = (call.0.ticket, call.share());
        match (verdict, self.machine.is_asking(ticket)) {
            (Verdict::Contended, true) => self.wake(call.0.observers.contended(ticket.number())),
            (Verdict::Granted(grant), true) => {
                *lock(&share.grant) = Some(grant);
                self.machine.grant(ticket);
            }
            (Verdict::Stale(index), true) => {
                let seen = &share.basis.as_ref().expect("a stale call has a basis").seen[index];
                self.turn_away(call, wording::stale(&seen.claims.access(&[])));
            }
            // That may be news of a seat which it has given way from.
            (Verdict::Lost(_), _) if !self.has_lost(call) => {}
            (Verdict::Lost(reason), true) => self.turn_away(call, wording::unreachable(&reason)),
            (Verdict::Lost(_), false) => self.effects.push(Effect::Interrupt(call.clone())),
            (_, false) => {}
        }
    }

    fn turn_away(&mut self, call: &CallHandle, answer: Answer) {
        let job = self.machine.data(call.0.ticket).job.take();
        self.machine.turn_away(call.0.ticket);
        self.end(call, answer, false);
        self.effects.push(Effect::Withdrawn(call.clone(), job));
    }

    pub(in crate::session) fn is_seated(&self, call: &CallHandle) -> bool {
        self.seated(call).is_some()
    }

    pub(in crate::session) fn has_lost(&self, call: &CallHandle) -> bool {
        self.seated(call).is_some_and(|seated| seated.seat.is_lost())
    }

    fn seated(&self, call: &CallHandle) -> Option<&Seated> {
        self.sharing.as_ref()?.seats.get(&call.0.ticket.number())
    }

    /// Notes the outcome that a call with a share has just been given.
    #[inline(never)]
    pub(super) fn mark(&mut self, call: &CallHandle) {
        let outcome = &mut self.turns[call.0.position.turn.slot()].outcomes[call.0.position.index];
        let (share, Some(Sharing { seats, seen, .. })) = (call.share(), self.sharing.as_deref_mut()) else { return };
        let is_handed_out = call.has(DEFERRED) && call.tool().is_external();
        let has_run = (is_handed_out || !outcome.status.never_ran()) && self.machine.is_running(call.0.ticket);
        seats
            .entry(call.0.ticket.number())
            .and_modify(|seated| seated.ran_in = has_run.then_some(call.0.position.turn));
        if let Some((seen, Grant { domain, number })) = seen.as_mut().zip(share.grant()).filter(|_| has_run) {
            outcome.mark = Some(Arc::new(Mark { domain, number, claims: Recorded::new(&share.access) }));
            share.basis.iter().for_each(|_| seen.own(number, false));
        }
    }

    /// Has a running call keep just `access` in the domain.
    pub(in crate::session) fn narrow_share(&mut self, call: &CallHandle, access: &Access) {
        let Some(sharing) = &mut self.sharing else { return };
        let (kept, number) = (sharing.domain.part_of(access), call.0.ticket.number());
        let Some(seat) = sharing.seats.get(&number).map(|seated| seated.seat.clone()) else { return };
        if kept.is_none() {
            sharing.seats.remove(&number);
        }
        self.release_once_saved(call.0.position.turn, Release { seat, kept });
    }

    /// Takes the call with this `ticket` out of the domain, if it is in it.
    #[inline(never)]
    pub(super) fn leave_domain(&mut self, ticket: Ticket) {
        let Some(Sharing { seats, .. }) = self.sharing.as_deref_mut() else { return };
        let Some(Seated { seat, ran_in }) = seats.remove(&ticket.number()) else { return };
        if seats.is_empty() {
            seats.shrink_to(1);
        }
        match ran_in {
            Some(turn) => self.release_once_saved(turn, Release { seat, kept: None }),
            None => self.effects.extend(seat.release(None, false).into_iter().map(Effect::Tell)),
        }
    }

    /// No call of another session starts on an outcome or a narrowing that a crash could yet undo.
    fn release_once_saved(&mut self, turn: TurnId, release: Release) {
        let left = match self.log_of(turn) {
            Some(log) => log.release_once_saved(release),
            None => Some(release),
        };
        self.effects.extend(left.into_iter().flat_map(Effect::of_release));
    }

    /// Has the model see outcomes with these marks, before the next turn that opens.
    pub(in crate::session) fn hand_over<'a>(&mut self, marks: impl Iterator<Item = (Status, &'a Mark)>) {
        if let Some(seen) = self.sharing.as_mut().and_then(|sharing| sharing.seen.as_mut()) {
            marks.for_each(|(status, mark)| seen.note(status, mark, self.machine.turns_opened()));
        }
    }

    /// Takes the writes with these numbers for the model's own.
    pub(in crate::session) fn inherit(&mut self, numbers: impl Iterator<Item = u64>) {
        if let Some(seen) = self.sharing.as_mut().and_then(|sharing| sharing.seen.as_mut()) {
            numbers.for_each(|number| seen.own(number, true));
        }
    }
}
