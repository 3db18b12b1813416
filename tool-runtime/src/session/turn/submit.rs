//! Adds a call to its turn.

use std::sync::Arc;

use super::{DEEPEST_IN_PLACE, Turn, depth_under};
use crate::call::Call;
use crate::session::admit::{Admitted, Job};
use crate::session::effect::Effect;
use crate::session::event::{EventKind, Listener};
use crate::session::handle::{CallHandle, Inner, Resumed, Signals};
use crate::session::lanes::Starter;
use crate::session::log::Change;
use crate::session::observers::Observers;
use crate::session::pause::{Submitted, Unplaced};
use crate::session::wording;

/// How many of the calls ahead a `Queued` event names. Naming all would be quadratic.
const BEHIND: usize = 32;

impl Turn {
    pub(super) fn place(&mut self, mut call: Call, starter: &mut Starter) {
        let caller = self.session.caller();
        match self.session.admit(&mut call, caller.as_ref()) {
            Ok(admitted) => self.enter(call, admitted, caller, None, starter),
            Err(refusal) => self.count(Unplaced::refused(&self.session, call, refusal, None), true),
        }
    }

    /// Gives an admitted call its place in the order.
    #[inline(always)]
    pub(in crate::session) fn enter(
        &mut self,
        call: Call,
        admitted: Admitted,
        caller: Option<CallHandle>,
        resumed: Option<Box<Resumed>>,
        starter: &mut Starter,
    ) {
        let Admitted { tool, needs_approval, access, stand_in, timeout, invocation, repairs, defaults } = admitted;
        let session = &self.session;
        if !self.streaming || access.is_read_only() {
            self.expect_runtime();
        }
        let (observers, stream) = (self.observers(&call), self.stream.clone());
        let depth = depth_under(caller.as_ref());
        (self.submitted, self.has_work) = (self.submitted + 1, true);
        let mut nowhere = Starter::NOWHERE;
        session.drive(if depth <= DEEPEST_IN_PLACE { starter } else { &mut nowhere }, |state| {
            // Checked under the lock, since the parent may be narrowing.
            if let Some((bounds, parent)) = state.bounds.as_ref().zip(session.as_child())
                && let Some(why) = parent.forbids(bounds, session.registry().at(tool), &access)
            {
                let refused = Unplaced::refused(session, call, wording::denied(&why), resumed.as_deref());
                state.count(session, self.id, &refused, Some(&observers));
                if let Some(calls) = &mut self.calls {
                    calls.push(refused.into_submitted());
                }
                return state.effects.push(Effect::Drop(Box::new((invocation, observers, caller))));
            }
            // Taken under the lock, so that the numbers rise along the order.
            let number = session.settings().next_number();
            let behind = || state.machine.ahead_of(stand_in.as_deref().unwrap_or(&access), BEHIND);
            if let Some(wakers) =
                observers.queued(number, || EventKind::Queued { access: access.clone(), behind: behind() })
            {
                state.wake(wakers);
            }
            let (ticket, position) = state.reserve(self.id, number, &call, repairs);
            let is_unusual = resumed.is_some() || session.registry().at(tool).is_external();
            let is_answered = resumed.as_ref().is_some_and(|resumed| resumed.standing.is_answered());
            let asks = needs_approval || !session.settings().policies.is_empty() && !is_answered;
            // A call that somebody else has answered has had its effect.
            let share = if is_answered { None } else { state.share(self.id, &access, resumed.as_deref()) };
            let (session, signals) = (session.clone(), Signals::new(needs_approval));
            let inner = Inner {
                session,
                ticket,
                position,
                call,
                defaults,
                tool: tool as u32,
                access,
                timeout,
                observers,
                stream,
                caller,
                depth,
                resumed,
                share,
                signals,
            };
            let call = CallHandle(Arc::new(inner));
            if let Some(calls) = &mut self.calls {
                calls.push(Submitted::Admitted(call.clone()));
            }
            if is_unusual && call.0.share.as_ref().is_some_and(|share| share.basis.is_some()) {
                state.log(self.id, || Change::Admitted(call.clone()), None);
            }
            state.submit(call, stand_in, asks, Job { invocation, extras: is_unusual.then(Box::default) });
        });
    }

    #[inline(always)]
    fn observers(&self, call: &Call) -> Observers {
        let settings = self.session.settings();
        if !Observers::is_tracing() && !settings.subscribers.any() && self.session.0.listeners.is_empty() {
            return Observers::NONE;
        }
        self.find_observers(call)
    }

    fn find_observers(&self, call: &Call) -> Observers {
        let settings = self.session.settings();
        let mailboxes = settings.subscribers.mailboxes().into_iter().map(|mailbox| mailbox as Arc<dyn Listener>);
        let listeners = mailboxes.chain(self.session.0.listeners.iter().cloned()).collect();
        let parent = self.session.parent_number();
        Observers::new(call, parent, self.submitted, self.span.as_deref(), listeners, settings.trace_content)
    }

    /// Adds a call that takes no place in the order. Nobody is told of it unless its outcome `is_new`.
    #[cold]
    pub(in crate::session) fn count(&mut self, unplaced: Unplaced, is_new: bool) {
        let observers = is_new.then(|| self.observers(&unplaced.call));
        self.submitted += 1;
        self.session.feed(|state| state.count(&self.session, self.id, &unplaced, observers.as_ref()));
        if let Some(calls) = &mut self.calls {
            calls.push(unplaced.into_submitted());
        }
    }
}
