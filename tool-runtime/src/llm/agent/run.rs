//! What the steps of one run share.

use std::pin::Pin;
use std::sync::Arc;

use tokio::sync::futures::OwnedNotified;
use tracing::Span;
use tracing::field::Empty;

use super::{Agent, Reply};
use crate::llm::events::Feed;
use crate::llm::{Error, RunEnd, RunEvent, Usage};

/// Dropping it ends the run.
pub(super) struct Run {
    pub(super) span: Span,
    pub(super) usage: Usage,
    /// How often the model has been told that its reply does not fit.
    pub(super) corrections: usize,
    /// Made when the run began, so it sees each cancel since then, polled or not.
    pub(super) cancelled: Pin<Box<OwnedNotified>>,
    /// Why it has ended, if it is dropped now.
    end: RunEnd,
    feed: Arc<Feed>,
}

impl Agent {
    /// The run that is between two steps, or a new one.
    pub(super) fn take_run(&mut self) -> Run {
        if let Some(mut run) = self.run.take() {
            run.end = RunEnd::Cancelled;
            return run;
        }
        let run = Run {
            span: tracing::info_span!(
                target: "tool_runtime",
                "invoke_agent",
                otel.status_code = Empty,
                gen_ai.operation.name = "invoke_agent",
                gen_ai.provider.name = self.model.provider().unwrap_or("unknown"),
                gen_ai.usage.input_tokens = Empty,
                gen_ai.usage.cache_read.input_tokens = Empty,
                gen_ai.usage.cache_creation.input_tokens = Empty,
                gen_ai.usage.output_tokens = Empty,
                gen_ai.usage.reasoning.output_tokens = Empty,
                "error.type" = Empty,
            ),
            usage: Usage::default(),
            corrections: 0,
            cancelled: Box::pin(self.cancel.clone().notified_owned()),
            end: RunEnd::Cancelled,
            feed: self.reporter.feed.clone(),
        };
        // Whoever hears of this can cancel the run.
        run.feed.say(|| RunEvent::RunStarted {});
        run
    }

    /// Keeps `run` for the next step, unless it ends with this one.
    pub(super) fn put_run<T>(&mut self, mut run: Run, stepped: Result<Option<T>, Error>) -> Result<Option<T>, Error> {
        match &stepped {
            Ok(None) => self.run.insert(run).end = RunEnd::Stopped,
            Ok(Some(_)) => run.end = RunEnd::Replied,
            Err(error) => {
                let paused = self.conversation().checkpoint().filter(|_| matches!(error, Error::Awaiting { .. }));
                paused.into_iter().flat_map(RunEvent::awaiting).for_each(|call| run.feed.say(|| call));
                run.fail(error);
            }
        }
        stepped
    }

    /// How many steps `resume` may take. One that finishes pending calls, or finds the reply, makes no request.
    pub(super) fn step_limit(&self) -> usize {
        let is_free =
            self.conversation().checkpoint().is_some() || Reply::of(self.conversation(), Usage::default()).is_some();
        self.max_steps.saturating_add(is_free.into())
    }

    /// Ends the run at the limit on steps.
    pub(super) async fn give_up(&mut self) -> Error {
        let mut run = self.take_run();
        let error = self.save().await.err().unwrap_or(Error::StepLimit { steps: self.max_steps });
        run.fail(&error);
        error
    }
}

impl Run {
    fn fail(&mut self, error: &Error) {
        error.record(&self.span);
        self.end = RunEnd::of(error);
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.usage.record(&self.span);
        self.feed.say(|| RunEvent::RunEnded { end: self.end.clone(), usage: self.usage });
    }
}
