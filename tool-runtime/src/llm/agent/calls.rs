//! Sees the calls of a message to their end, or to a pause.

use std::pin::{Pin, pin};

use super::Agent;
use super::history::History;
use crate::call::{Checkpoint, Status};
use crate::llm::{Error, Response, RunEvent};
use crate::session::{Keeper, Logged, Turn};

/// Ends when the run is cancelled, and is not polled after that.
type Cancelled<'a> = Pin<&'a mut (dyn Future<Output = ()> + Send)>;

impl Agent {
    /// Adds a response to the conversation, and runs its calls, which are all in `turn`.
    pub(super) async fn take(
        &mut self,
        response: &Response,
        turn: Turn,
        cancelled: Cancelled<'_>,
    ) -> Result<(), Error> {
        if response.calls.is_empty() {
            self.record(response, None);
            return self.history.save().await;
        }
        if self.history.has_journal() {
            let lost = self.history.hold().await;
            let (logged, checkpoint) = Logged::adopt(turn);
            self.record(response, Some(checkpoint));
            let lost = async {
                match lost {
                    Ok(lost) => lost.await,
                    Err(error) => error,
                }
            };
            return self.run_logged(logged, lost, cancelled).await;
        }
        self.record(response, None);
        let saved = self.history.show();
        if saved.is_err() {
            turn.canceller().cancel();
        }
        self.turn = Some(turn);
        saved.and(self.settle(cancelled).await).and_then(|()| self.paused())
    }

    fn record(&mut self, response: &Response, checkpoint: Option<Checkpoint>) {
        self.history.push_response(response, checkpoint);
        self.reporter.whole(response);
        self.reporter.feed.say(|| RunEvent::Usage { step: response.usage, total: self.history.usage });
    }

    /// Takes up what an earlier run has left: calls that were cut off, or that are pending. Returns whether some were.
    pub(super) async fn go_on(&mut self, mut cancelled: Cancelled<'_>) -> Result<bool, Error> {
        self.settle(cancelled.as_mut()).await?;
        let lost = self.history.hold().await?;
        let Some(checkpoint) = self.history.conversation.checkpoint() else {
            // Another loop may have left calls pending, with nothing to go on from.
            self.history.cancel();
            return self.history.save().await.map(|()| false);
        };
        let logged = Logged::resume(&self.reporter.watched(self.view()?, Some(checkpoint)), checkpoint);
        self.run_logged(logged, lost, cancelled).await.map(|()| true)
    }

    async fn run_logged(
        &mut self,
        logged: Logged,
        lost: impl Future<Output = Error>,
        cancelled: Cancelled<'_>,
    ) -> Result<(), Error> {
        let (canceller, history) = (logged.canceller(), Showing(&mut self.history));
        let (ran, is_cancelled) = {
            let mut run = pin!(logged.run(history.0, lost));
            tokio::select! {
                biased;
                () = cancelled => {
                    canceller.cancel();
                    (run.await, true)
                }
                ran = &mut run => (ran, false),
            }
        };
        if is_cancelled {
            history.0.cancel();
            return ran.and(history.0.save().await).and(Err(Error::Cancelled));
        }
        drop(history);
        ran.and_then(|()| self.paused())
    }

    /// Waits for the turn that is open, if any, and records its outcomes.
    async fn settle(&mut self, cancelled: Cancelled<'_>) -> Result<(), Error> {
        let settling = Settling(self);
        let Some(turn) = &mut settling.0.turn else { return Ok(()) };
        let (outcomes, result) = tokio::select! {
            biased;
            () = cancelled => {
                turn.canceller().cancel();
                (turn.outcomes().await, Err(Error::Cancelled))
            }
            outcomes = turn.outcomes() => (outcomes, Ok(())),
        };
        if outcomes.iter().any(|outcome| outcome.status() == Status::Pending) {
            settling.0.history.change().set_checkpoint(turn.checkpoint_with(outcomes));
        } else {
            settling.0.history.change().set_outcomes(outcomes);
        }
        settling.0.turn = None;
        result.and(settling.0.history.show())
    }

    fn paused(&self) -> Result<(), Error> {
        self.conversation().checkpoint().map_or(Ok(()), |_| Err(Error::Awaiting { calls: self.awaiting().count() }))
    }
}

/// If the agent's future is dropped, cancels the turn and records how its calls stand. The turn is
/// kept, so that the next run can record a call that still finished within its grace period.
struct Settling<'a>(&'a mut Agent);

impl Drop for Settling<'_> {
    fn drop(&mut self) {
        let Agent { turn: Some(turn), history, .. } = &mut self.0 else { return };
        history.change().set_outcomes(turn.abandon());
        drop(Showing(history));
    }
}

/// Shows the listener what it has not seen, even if the agent's future is dropped.
struct Showing<'a>(&'a mut History);

impl Drop for Showing<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking()
            && let Err(error) = self.0.show()
        {
            tracing::error!(target: "tool_runtime", %error, "the conversation of a dropped run was not saved");
        }
    }
}
