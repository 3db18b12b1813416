//! What one call leaves for observers: its events and its `tracing` span.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use tokio::sync::mpsc::UnboundedSender;
use tracing::Span;
use tracing::field::Empty;

use super::Session;
use super::event::{Event, EventKind, Subject};
use crate::arguments::clip;
use crate::call::{Call, Outcome, Status};

/// `None` where nobody is watching, so that such a call reads no clock and builds no event.
pub(super) struct Trail(Option<Box<Watched>>);

struct Watched {
    span: Span,
    trace_content: bool,
    /// The listeners, and what they are told about the call.
    audience: Option<(Vec<UnboundedSender<Event>>, Arc<Subject>)>,
    queued: Instant,
    started: OnceLock<Instant>,
}

fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

impl Trail {
    #[inline]
    pub(super) fn new(
        session: &Session,
        number: u64,
        call: &Call,
        parent: Option<&Span>,
        extra: Option<&UnboundedSender<Event>>,
    ) -> Self {
        let config = session.config();
        let span = tracing::info_span!(
            target: "tool_runtime",
            parent: parent.and_then(Span::id).or_else(|| Span::current().id()),
            "execute_tool",
            otel.name = format!("execute_tool {}", clip(&call.name, 128).escape_debug()),
            otel.status_code = Empty,
            gen_ai.operation.name = "execute_tool",
            "gen_ai.tool.type" = "function",
            gen_ai.tool.name = &*clip(&call.name, 128),
            gen_ai.tool.call.id = &*clip(&call.id, 128),
            gen_ai.tool.call.arguments = config.trace_content.then_some(call.arguments()),
            gen_ai.tool.call.result = Empty,
            "error.type" = Empty,
            tool_runtime.waited_seconds = Empty,
        );
        let mut listeners = config.listeners.current();
        listeners.extend(extra.cloned());
        if span.is_disabled() && listeners.is_empty() {
            return Self(None);
        }
        let audience = (!listeners.is_empty()).then(|| {
            let parent = session.parent().map(|parent| parent.0.number);
            (listeners, Arc::new(Subject { number, parent, call: call.clone() }))
        });
        let trace_content = config.trace_content;
        Self(Some(Box::new(Watched { span, trace_content, audience, queued: now(), started: OnceLock::new() })))
    }

    /// Runs `code` inside the call's span, on whichever thread this is.
    #[inline]
    pub(super) fn in_span<T>(&self, code: impl FnOnce() -> T) -> T {
        let Some(Watched { span, .. }) = self.0.as_deref() else { return code() };
        match span.with_subscriber(|(_, dispatch)| dispatch.clone()) {
            Some(dispatch) => tracing::dispatcher::with_default(&dispatch, || span.in_scope(code)),
            None => code(),
        }
    }

    #[inline]
    pub(super) fn emit(&self, kind: impl FnOnce() -> EventKind) {
        if let Some(watched) = &self.0 {
            watched.emit(now(), kind);
        }
    }

    #[inline]
    pub(super) fn started(&self, after: Option<u64>) {
        if let Some(watched) = &self.0 {
            watched.emit(*watched.started.get_or_init(now), || EventKind::Started { after });
        }
    }

    #[inline]
    pub(super) fn ended(&self, outcome: &Outcome) {
        if let Some(watched) = &self.0 {
            watched.ended(outcome);
        }
    }
}

impl Watched {
    fn emit(&self, time: Instant, kind: impl FnOnce() -> EventKind) {
        if let Some((listeners, subject)) = &self.audience {
            let event = Event { subject: subject.clone(), time, kind: kind() };
            // A listener that has gone away needs no event.
            listeners.iter().for_each(|listener| drop(listener.send(event.clone())));
        }
    }

    fn ended(&self, outcome: &Outcome) {
        let ended = now();
        let started = self.started.get().copied().unwrap_or(ended);
        let (waited, ran) = (started - self.queued, ended - started);
        self.span.record("tool_runtime.waited_seconds", waited.as_secs_f64());
        if self.trace_content {
            self.span.record("gen_ai.tool.call.result", outcome.text());
        }
        if outcome.status != Status::Ok {
            self.span.record("otel.status_code", "ERROR");
            self.span.record("error.type", outcome.status.to_string().replace(' ', "_"));
        }
        self.emit(ended, || EventKind::Ended { outcome: outcome.clone(), waited, ran });
    }
}
