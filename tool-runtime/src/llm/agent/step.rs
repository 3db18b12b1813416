//! One step: a request, and then its calls.

use std::future::pending;
use std::pin::pin;

use tracing::{Instrument, Span};

use super::run::Run;
use super::typed::CORRECTION;
use super::{Agent, Reply};
use crate::call::Withheld;
use crate::llm::outlet::Outlet;
use crate::llm::{Delta, Error, Message, ReplySchema, Request, Response, Role, ToolChoice};
use crate::session::{Session, Turn};

impl Agent {
    /// Takes the next step of `run`.
    pub(super) async fn advance(&mut self, run: &mut Run, reply: Option<&ReplySchema>) -> Result<Option<Reply>, Error> {
        let (parent, span) = (self.session.parent(), run.span.clone());
        let stepping = Stepping(self);
        let agent = &mut *stepping.0;
        let step = async {
            let mut cancelled = pin!(async {
                let orphaned = async {
                    let Some(parent) = parent else { return pending().await };
                    parent.cancelled().await;
                };
                tokio::select! { () = &mut run.cancelled => {}, () = orphaned => {} }
            });
            agent.save().await?;
            let was_paused = agent.go_on(cancelled.as_mut()).await?;
            if !was_paused && Reply::of(agent.conversation(), run.usage).is_none() {
                let (response, turn) = tokio::select! {
                    biased;
                    () = &mut cancelled => return Err(Error::Cancelled),
                    responded = agent.respond(&span, reply) => responded?,
                };
                run.usage += response.usage;
                agent.take(&response, turn, cancelled.as_mut()).await?;
            }
            Ok(Reply::of(agent.conversation(), run.usage))
        };
        step.instrument(span.clone()).await
    }

    /// The session for the next turn: with the tools that are on offer now, and knowing what the model has seen.
    pub(super) fn view(&self) -> Result<Session, Error> {
        // All of it each time: the session or the history may be another, and a dropped turn hands nothing over.
        self.session.recall(self.history.conversation.messages().iter().flat_map(Message::outcomes));
        let offered = match &self.search {
            Some(search) => search.offer(&self.registry, &self.history.conversation, &self.tool_choice),
            None => Ok(self.registry.clone()),
        };
        Ok(self.session.offering(offered.map_err(|error| Error::invalid_request(error.to_string()))?))
    }

    /// Gets the next message, with all its calls in a streaming turn.
    async fn respond(&mut self, span: &Span, reply: Option<&ReplySchema>) -> Result<(Response, Turn), Error> {
        let view = self.view()?;
        let mut request = Request::new(&self.history.conversation, view.registry());
        request.system = self.system.as_deref();
        request.parallel_tool_calls = self.parallel_tool_calls;
        request.max_calls = self.max_calls;
        request.reply = reply;
        let last = self.history.conversation.messages().iter().rfind(|message| !message.is_continued());
        // A correction is no prompt, or a forced call would have its effect again.
        let prompted = last.is_none_or(|last| last.role == Role::User && !last.text().starts_with(CORRECTION));
        if prompted || self.tool_choice == ToolChoice::None {
            request.tool_choice = self.tool_choice.clone();
        }
        request.previews = self.reporter.feed.is_heard();

        let (mut turn, mut outlet) = (self.reporter.open(&view).under(span), Outlet::new(&request));
        let mut take = |mut delta| {
            if let Delta::Call(call) = &mut delta {
                call.withheld = call.withheld.or((self.tool_choice == ToolChoice::None).then_some(Withheld::Unwanted));
            }
            self.reporter.piece(&delta);
            if !matches!(delta, Delta::Reasoning(_) | Delta::Arguments { .. }) {
                (self.on_delta)(&delta);
            }
            match delta {
                Delta::Text(_) | Delta::Reasoning(_) | Delta::Arguments { .. } => {}
                Delta::Call(call) => turn.submit(call),
                Delta::Restart => turn = self.reporter.open(&view).under(span),
            }
        };
        let mut on_delta = |delta| match delta {
            Delta::Call(_) if outlet.is_full() => {}
            delta => take(outlet.pass(delta)),
        };
        let mut response = self.model.respond(request, &mut on_delta).await?;
        outlet.admit(response.calls.len())?;
        outlet.finish(&mut response).into_iter().for_each(take);
        Ok((response, turn))
    }
}

/// Brings the readers of events up to date, however a step ends.
struct Stepping<'a>(&'a mut Agent);

impl Drop for Stepping<'_> {
    fn drop(&mut self) {
        self.0.reporter.settle(&self.0.history.conversation);
    }
}
