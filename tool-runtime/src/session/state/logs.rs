//! The turns of a session that are logged.

use std::sync::Arc;

use super::State;
use crate::call::Outcome;
use crate::order::Access;
use crate::schedule::TurnId;
use crate::session::admit::Job;
use crate::session::effect::Effect;
use crate::session::handle::CallHandle;
use crate::session::log::{Change, Gate, Log};

impl State {
    /// Sends the turn's changes to `log` from now on, and returns its outcomes until now.
    pub(in crate::session) fn keep_log(&mut self, turn: TurnId, log: Arc<Log>) -> Vec<Outcome> {
        self.logs.push((turn, log));
        self.turns[turn.slot()].outcomes.clone()
    }

    /// The caller has the log too, so its changes are not dropped here.
    pub(in crate::session) fn drop_log(&mut self, turn: TurnId) {
        self.logs.retain(|(other, _)| *other != turn);
        if self.logs.is_empty() {
            self.logs = Vec::new();
        }
    }

    /// Queues a change that has freed `claims`. Returns whether the turn is logged.
    pub(in crate::session) fn log(
        &mut self,
        turn: TurnId,
        change: impl FnOnce() -> Change,
        claims: Option<&Access>,
    ) -> bool {
        let Some(log) = self.log_of(turn) else { return false };
        self.effects.extend(log.push(change(), claims).map(Effect::Wake));
        true
    }

    pub(super) fn log_of(&self, turn: TurnId) -> Option<&Arc<Log>> {
        self.logs.iter().find(|(other, _)| *other == turn).map(|(_, log)| log)
    }

    /// Has a call that is about to start wait for what must be saved before.
    #[cold]
    pub(super) fn gate(&self, call: &CallHandle, job: &mut Job) {
        let turn = call.0.position.turn;
        let others = self.logs.iter().filter(|(other, _)| *other != turn);
        let others = others.filter_map(|(_, log)| log.saved_for(call.access())).collect();
        let gate = Gate { own: self.log_of(turn).cloned(), others };
        if !gate.is_open() {
            job.extras.get_or_insert_default().gate = gate;
        }
    }
}
