//! Decides whether a call may take a place in the order, and with which claims.

use std::time::Duration;

use super::Session;
use super::handle::CallHandle;
use super::hold::Guards;
use super::log::Gate;
use super::settings::Execution;
use super::wording::{self, Answer};
use crate::arguments::{self, Defaults, Repair, RepairKind};
use crate::call::{Call, Status};
use crate::contain::{contain, discard};
use crate::order::Access;
use crate::registry::Named;
use crate::tool::{Invocation, Tool};

/// What is left to do for a call that has not started.
pub(super) struct Job {
    pub(super) invocation: Box<dyn Invocation>,
    /// Absent if nothing but the hooks stands around the tool. Boxed, since that is so for most calls.
    pub(super) extras: Option<Box<Extras>>,
}

#[derive(Default)]
pub(super) struct Extras {
    /// Those of the policies and the approver.
    pub(super) guards: Guards,
    pub(super) gate: Gate,
}

pub(super) struct Admitted {
    pub(super) tool: usize,
    pub(super) needs_approval: bool,
    pub(super) access: Access,
    /// The claims with which it takes its place in the order instead. Boxed, since few calls have any.
    pub(super) stand_in: Option<Box<Access>>,
    pub(super) timeout: Option<Duration>,
    pub(super) invocation: Box<dyn Invocation>,
    pub(super) repairs: Vec<Repair>,
    pub(super) defaults: Defaults,
}

impl Admitted {
    /// The claims with which it takes its place in the order.
    pub(super) fn ordering(&self) -> &Access {
        self.stand_in.as_deref().unwrap_or(&self.access)
    }
}

impl Session {
    /// Resolves, validates and classifies `call`, and leaves its repaired form in it.
    #[inline(always)]
    pub(super) fn admit(&self, call: &mut Call, caller: Option<&CallHandle>) -> Result<Admitted, Answer> {
        let settings = self.settings();
        if let Some(reason) = call.withheld {
            return Err(wording::withheld(reason));
        }
        let mut repairs = Vec::new();
        let Named { position, is_exact } =
            self.registry().find(&call.name).map_or_else(|| self.guess(&call.name, &mut repairs), Ok)?;
        let tool = self.registry().at(position);
        if !is_exact {
            call.name = tool.name().into();
        }

        // A `Deserialize` impl is user code.
        let accept =
            || arguments::accept(&tool.schema, &mut call.arguments, settings.rules, &mut repairs, &*tool.parse);
        let invocation = contain(accept)
            .unwrap_or_else(|panic| Err(format!("- reading them panicked: {panic}")))
            .map_err(|problems| wording::invalid(call, &problems))?;
        let (invocation, mut verdict) = tool.classify(invocation, &call.arguments, &settings.state);
        let writes_contexts = !tool.contexts.is_empty() && !verdict.access.is_read_only();
        self.complete(tool, &mut verdict.access, tool.group.is_none(), writes_contexts);

        let refusal = match verdict.objections.is_empty() {
            true => {
                caller.and_then(|caller| self.forbids(tool, &verdict.access, caller)).map(|why| wording::denied(&why))
            }
            false => Some(wording::invalid(call, &format!("- {}", verdict.objections.join("\n- ")))),
        };
        if let Some(refusal) = refusal {
            discard(invocation);
            return Err(refusal);
        }
        Ok(Admitted {
            tool: position,
            needs_approval: verdict.approval,
            stand_in: self.stand_in(tool).map(Box::new),
            timeout: verdict.timeout.or(settings.timeout),
            access: verdict.access,
            invocation,
            repairs,
            defaults: verdict.defaults,
        })
    }

    /// Turns the claims that a tool has made into those that the order takes. Claims `by_hand` may divide a group
    /// otherwise than it is declared.
    #[inline(always)]
    pub(super) fn complete(&self, tool: &Tool, access: &mut Access, by_hand: bool, writes_contexts: bool) {
        access.resolve(&self.settings().roots);
        if by_hand {
            access.reconcile(|group| self.0.inherited.division(group));
        }
        tool.contexts.iter().for_each(|context| access.claim_context(context.id, context.name, writes_contexts));
    }

    /// The claims with which a call of `tool` takes its place in the order, if not its own.
    #[inline(always)]
    fn stand_in(&self, tool: &Tool) -> Option<Access> {
        match self.0.execution {
            Execution::Sequential => Some(Access::exclusive()),
            Execution::Parallel if !tool.declares_claims => {
                let mut access = Access::independent();
                self.complete(tool, &mut access, false, true);
                Some(access)
            }
            Execution::Scheduled | Execution::Parallel => None,
        }
    }

    /// The claims on which a call of `tool` conflicts with others, if not its own. That a call is sequential
    /// does not make it touch any more.
    pub(super) fn loosened(&self, tool: &Tool) -> Option<Access> {
        self.stand_in(tool).filter(|_| self.0.execution == Execution::Parallel)
    }

    #[cold]
    fn guess(&self, name: &str, repairs: &mut Vec<Repair>) -> Result<Named, Answer> {
        let registry = self.registry();
        let guess = self.settings().rules.repairs.then(|| registry.guess(name)).flatten();
        let position = guess.ok_or_else(|| (Status::UnknownTool, registry.unknown(name).into()))?;
        repairs.push(Repair::new(RepairKind::Name, String::new()));
        Ok(Named { position, is_exact: false })
    }
}
