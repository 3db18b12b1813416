//! A running call gives up some of its claims.

use super::bounds::Bounds;
use super::effect::{self, Effect};
use super::event::EventKind;
use super::handle::{CallHandle, Family};
use super::log::Change;
use super::state::State;
use crate::contain::lock;
use crate::order::Access;
use crate::terminal::escaped;

/// Why [`CallHandle::narrow`] was refused. The call keeps all its claims.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the call cannot narrow its claims: {}", escaped(.0, ""))]
pub struct NarrowError(String);

impl CallHandle {
    /// Keeps just `claims`, and frees the calls that waited for the rest.
    ///
    /// The tool must not touch what it has given up, and its [child session](Self::session) no longer
    /// may. The contexts that it takes, and whether it is read-only, stay as they were.
    ///
    /// ```
    /// use tool_runtime::{CallHandle, Claim, NarrowError, tool};
    ///
    /// /// Try an idea on a copy of the files.
    /// #[tool(access = [Claim::read("fs"), Claim::write("forks").key(name)])]
    /// async fn fork(#[call] call: &CallHandle, name: &str) -> Result<(), NarrowError> {
    ///     // Copy the files here. From then on, others may change them.
    ///     call.narrow(Claim::write("forks").key(name))?;
    ///     Ok(())
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// If the call does not hold all of `claims`, is not running, or has an unfinished child call
    /// that claims more.
    pub fn narrow(&self, claims: impl Into<Access>) -> Result<(), NarrowError> {
        let mut access = claims.into();
        self.tool().regroup(&mut access);
        self.0.session.complete(self.tool(), &mut access, true, !self.access().is_read_only());
        // What the child session has queued must be in place before those who are freed can look.
        effect::run(self.confine(&mut lock(self.family()), access).map_err(NarrowError)?);
        // Another thread may have narrowed further meanwhile, and the machine must never widen.
        let family = lock(self.family());
        let ((), effects) = self.0.session.feed_only(|state| self.keep(state, family.held(self)));
        drop(family);
        effect::run(effects);
        Ok(())
    }

    /// Makes `access` the bounds of the call's child session, present or future.
    fn confine(&self, family: &mut Family, access: Access) -> Result<Vec<Effect>, String> {
        let held = Bounds::new(family.held(self));
        if let Some(claim) = held.exceeded_by(&access) {
            return Err(format!("it would {claim}, but it holds: {}", held.account(claim)));
        }
        if !self.0.session.peek(|state| state.machine.is_running(self.0.ticket)) {
            return Err("its tool is not running".to_owned());
        }
        let confine = |state: &mut State| state.confine(Bounds::new(&access));
        let (confined, effects) = family.child.as_ref().map_or((Ok(()), Vec::new()), |child| child.feed_only(confine));
        confined?;
        family.kept = Some(access);
        Ok(effects)
    }

    fn keep(&self, state: &mut State, access: &Access) {
        let Self(call) = self;
        if state.machine.is_running(call.ticket) {
            state.wake(call.observers.post(call.ticket.number(), || EventKind::Narrowed { access: access.clone() }));
            state.log(call.position.turn, || Change::Narrowed(self.clone()), Some(self.access()));
            state.narrow_share(self, access);
            state.machine.narrow(call.ticket, access.clone());
        }
    }
}
