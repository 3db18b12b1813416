//! Calls that are made from within calls.

use std::iter::successors;
use std::sync::{Arc, Weak};

use super::Session;
use super::handle::{CallHandle, Inner};
use crate::order::{Access, Claim, Marks};
use crate::tool::Tool;

/// How many of a parent's claims a denial names.
const NAMED: usize = 16;

/// The call whose child session this is, with what each call there is checked against.
pub(super) struct Parent {
    /// That call owns the session.
    call: Weak<Inner>,
    number: u64,
    claims: Marks<()>,
    pub(super) is_read_only: bool,
}

impl Parent {
    pub(super) fn call(&self) -> Option<CallHandle> {
        self.call.upgrade().map(CallHandle)
    }

    /// Why a call would escape the claims of its parent.
    fn forbids(&self, tool: &str, access: &Access) -> Option<String> {
        let call = self.call()?;
        let (name, held) = (call.tool().name(), call.access().claims());
        if let Some(claim) = access.claims().iter().find(|claim| !self.claims.covers(claim)) {
            let named = &held[..held.len().min(NAMED)];
            let more = if held.len() > NAMED { format!(" and {} more", held.len() - NAMED) } else { String::new() };
            let is_other_way = |own: &Claim| {
                own.group() == claim.group() && own.division().zip(claim.division()).is_some_and(|(a, b)| a != b)
            };
            let hint = if named.iter().any(is_other_way) { "; a key and a path never cover each other" } else { "" };
            let named = Access::from(named.to_vec());
            return Some(format!(
                "`{tool}` needs to {claim}, but it runs under `{name}`, which holds: {named}{more}{hint}"
            ));
        }
        (self.is_read_only && !access.is_read_only())
            .then(|| format!("`{tool}` is not read-only, but it runs under `{name}`, which is"))
    }
}

impl Session {
    pub(super) fn child_of(call: &CallHandle, closed: bool) -> Self {
        let mut claims = Marks::default();
        claims.insert(call.access(), ());
        let (number, is_read_only) = (call.0.ticket.number(), call.access().is_read_only());
        let parent = Parent { call: Arc::downgrade(&call.0), number, claims, is_read_only };
        let child = Self::new(call.0.session.0.settings.clone(), Some(Box::new(parent)));
        if closed {
            child.close();
        }
        child
    }

    #[inline]
    pub(super) fn parent_number(&self) -> Option<u64> {
        self.0.parent.as_ref().map(|parent| parent.number)
    }

    /// The call within which a call that is submitted now is made.
    #[inline]
    pub(super) fn caller(&self) -> Option<CallHandle> {
        CallHandle::current().or_else(|| self.parent())
    }

    /// Why nesting forbids a call: it could go on without end, deadlock, or escape the claims of its parent.
    pub(super) fn forbids(&self, tool: &Tool, access: &Access, caller: &CallHandle) -> Option<String> {
        let (tool, limit) = (tool.name(), self.settings().max_call_depth);
        if caller.0.depth >= limit {
            return Some(format!("`{tool}` is nested deeper than the limit of {limit} calls"));
        }
        let holds_claims = |call: &&CallHandle| {
            Arc::ptr_eq(&call.0.session.0, &self.0) && self.feed(|state| state.machine.turn_of(call.0.ticket).is_some())
        };
        if let Some(holder) = successors(Some(caller), |call| call.0.caller.as_ref()).find(holds_claims) {
            return Some(format!(
                "`{}` called back into its own session, where `{tool}` could wait for it forever; use `call.session()`",
                holder.tool().name(),
            ));
        }
        self.0.parent.as_ref()?.forbids(tool, access)
    }
}
