//! Decides whether a call may take a place in the order, and with which claims.

use std::sync::Arc;

use super::hook::Guards;
use super::wording::{self, Answer};
use super::{CallHandle, Session};
use crate::arguments::{self, Repair, RepairKind};
use crate::call::{Call, Status};
use crate::contain::{contain, discard};
use crate::order::Access;
use crate::registry::Registry;
use crate::tool::{Invocation, Tool};

/// What is left to do for a call that has not started.
pub(super) struct Job {
    pub(super) invocation: Box<dyn Invocation>,
    pub(super) needs_approval: bool,
    pub(super) guards: Guards,
}

pub(super) struct Admitted {
    pub(super) tool: usize,
    pub(super) access: Access,
    pub(super) job: Job,
    pub(super) repairs: Vec<Repair>,
}

impl Session {
    /// Resolves, validates and classifies `call`, and leaves its repaired form in it.
    #[inline]
    pub(super) fn admit(
        &self,
        call: &mut Call,
        offered: Option<&Registry>,
        caller: Option<&CallHandle>,
    ) -> Result<Admitted, Answer> {
        let config = self.config();
        if let Some(reason) = call.withheld {
            return Err(wording::withheld(reason));
        }
        let mut repairs = Vec::new();
        let mut position = self.resolve(offered.unwrap_or(&config.registry), &call.name, &mut repairs)?;
        if let Some(offered) = offered {
            position = self.resolve(&config.registry, offered.at(position).name(), &mut repairs)?;
        }
        let tool = config.registry.at(position);
        if call.name != tool.name() {
            call.name = tool.name().into();
        }

        // A `Deserialize` impl is user code.
        let accept = || arguments::accept(&tool.schema, &mut call.arguments, config.rules, &mut repairs, &*tool.parse);
        let invocation = contain(accept)
            .unwrap_or_else(|panic| Err(format!("- reading them panicked: {panic}")))
            .map_err(|problems| wording::invalid(call, &problems))?;
        let (invocation, mut verdict) = tool.classify(invocation, &call.arguments, &config.state);
        verdict.access.resolve(&config.roots);
        if tool.group.is_none() {
            verdict.access.reconcile(|group| config.registry.division(group));
        }
        tool.contexts.iter().for_each(|context| verdict.access.claim_context(context.id, context.name));

        let refusal = match verdict.objections.is_empty() {
            true => self.forbids(tool, &verdict.access, caller).map(|reason| wording::denied(&reason)),
            false => Some(wording::invalid(call, &format!("- {}", verdict.objections.join("\n- ")))),
        };
        if let Some(refusal) = refusal {
            discard(invocation);
            return Err(refusal);
        }
        let job = Job { invocation, needs_approval: verdict.approval, guards: Guards::default() };
        Ok(Admitted { tool: position, access: verdict.access, job, repairs })
    }

    /// The position in `registry` of the tool that `name` means.
    #[inline]
    fn resolve(&self, registry: &Registry, name: &str, repairs: &mut Vec<Repair>) -> Result<usize, Answer> {
        if let Some(position) = registry.position(name) {
            return Ok(position);
        }
        let guess = self.config().rules.repairs.then(|| registry.guess(name)).flatten();
        let position = guess.ok_or_else(|| (Status::UnknownTool, registry.unknown(name).into()))?;
        repairs.push(Repair::new(RepairKind::Name, String::new()));
        Ok(position)
    }

    /// Why nesting forbids a call: it could deadlock, or escape the claims of its parent.
    #[inline]
    fn forbids(&self, tool: &Tool, access: &Access, caller: Option<&CallHandle>) -> Option<String> {
        let mut callers = std::iter::successors(caller, |call| call.0.caller.as_ref());
        if let Some(holder) = callers.find(|call| Arc::ptr_eq(&call.0.session.0, &self.0) && !call.is_released()) {
            return Some(format!(
                "`{}` called back into its own session, where `{}` could wait for it forever; use `call.session()`",
                holder.tool().name(),
                tool.name(),
            ));
        }
        let parent = self.parent()?;
        let (name, held) = (parent.tool().name(), parent.access());
        let mut claims = crate::order::Marks::default();
        claims.insert(held, ());
        if let Some(claim) = access.claims().iter().find(|claim| !claims.covers(claim)) {
            return Some(format!(
                "`{}` needs to {claim}, but it runs under `{name}`, which holds: {held}",
                tool.name()
            ));
        }
        (held.is_read_only() && !access.is_read_only())
            .then(|| format!("`{}` is not read-only, but it runs under `{name}`, which is", tool.name()))
    }
}
