//! Calls that are made from within calls.

use std::iter::successors;
use std::sync::{Arc, Weak};

use super::Session;
use super::bounds::Bounds;
use super::handle::{CallHandle, Inner};
use crate::order::Access;
use crate::tool::Tool;

/// The call whose child session this is.
pub(super) struct Parent {
    /// That call owns the session.
    call: Weak<Inner>,
    number: u64,
    name: Box<str>,
    pub(super) is_read_only: bool,
}

impl Parent {
    pub(super) fn call(&self) -> Option<CallHandle> {
        self.call.upgrade().map(CallHandle)
    }

    /// Why a call would escape the claims of its parent, which are `bounds` now.
    pub(super) fn forbids(&self, bounds: &Bounds, tool: &Tool, access: &Access) -> Option<String> {
        let (name, only_reads, tool) = (&self.name, tool.is_read_only() || access.is_read_only(), tool.name());
        if let Some(claim) = bounds.exceeded_by(access) {
            let held = bounds.account(claim);
            return Some(format!("`{tool}` needs to {claim}, but it runs under `{name}`, which holds: {held}"));
        }
        (self.is_read_only && !only_reads)
            .then(|| format!("`{tool}` is not read-only, but it runs under `{name}`, which is"))
    }
}

impl Session {
    /// The child session of a call that holds `held`.
    pub(super) fn child_of(call: &CallHandle, held: &Access, closed: bool) -> Self {
        let (number, is_read_only) = (call.0.ticket.number(), call.access().is_read_only());
        let parent = Parent { call: Arc::downgrade(&call.0), number, name: call.tool().name().into(), is_read_only };
        let view = &call.0.session.0;
        let mut child =
            Self::new(view.settings.clone(), view.inherited.clone(), view.execution, Some(Box::new(parent)));
        Arc::make_mut(&mut child.0).listeners.clone_from(&view.listeners);
        child.feed(|state| state.bounds = Some(Box::new(Bounds::new(held))));
        if closed {
            child.close();
        }
        child
    }

    #[inline]
    pub(crate) fn parent_number(&self) -> Option<u64> {
        self.as_child().map(|parent| parent.number)
    }

    /// The call within which a call that is submitted now is made.
    #[inline]
    pub(super) fn caller(&self) -> Option<CallHandle> {
        CallHandle::current().or_else(|| self.parent())
    }

    /// Why nesting forbids a call: it could go on without end, or deadlock.
    pub(super) fn forbids(&self, tool: &Tool, access: &Access, caller: &CallHandle) -> Option<String> {
        let (tool, limit) = (tool.name(), self.settings().max_call_depth);
        if caller.0.depth as usize >= limit {
            return Some(format!("`{tool}` is nested deeper than the limit of {limit} calls"));
        }
        let holds_claims = |call: &&CallHandle| {
            Arc::ptr_eq(&call.0.session.0.shared, &self.0.shared)
                && self.peek(|state| state.machine.turn_of(call.0.ticket).is_some())
        };
        let callers = || successors(Some(caller), |call| call.0.caller.as_ref());
        if let Some(holder) = callers().find(holds_claims) {
            return Some(format!(
                "`{}` called back into its own session, where `{tool}` could wait for it forever; use `call.session()`",
                holder.tool().name(),
            ));
        }
        let domain = self.settings().domain.as_ref().filter(|_| self.as_child().is_none())?;
        domain.part_of(access).map(drop)?;
        let holder = callers().find(|call| call.0.session.peek(|state| state.is_seated(call)))?;
        Some(format!(
            "`{}` holds claims of a domain, so `{tool}` could wait for it forever; use `call.session()`",
            holder.tool().name(),
        ))
    }
}
