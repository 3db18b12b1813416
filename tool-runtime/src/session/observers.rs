//! Those who watch one call: the subscribers to its events, and its `tracing` span.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::{Duration, Instant};

use tracing::Span;
use tracing::dispatcher::DefaultGuard;
use tracing::field::Empty;
use tracing::level_filters::LevelFilter;
use tracing::span::Entered;

use super::event::{Event, EventKind, Listener, Subject};
use crate::call::{Call, Outcome, Status};
use crate::wording::clip;

/// `None` where nobody is watching, so that such a call reads no clock and builds no event.
#[derive(Clone)]
pub(super) struct Observers(Option<Arc<Observed>>);

/// Those who had subscribed when a call was submitted, and what they are told about it.
type Audience = (Vec<Arc<dyn Listener>>, Arc<Subject>);

struct Observed {
    /// The call's own span, or where that is filtered out, the one in which it was submitted.
    span: Span,
    is_own_span: bool,
    trace_content: bool,
    audience: Option<Audience>,
    queued: Instant,
    /// When it was first known to wait for another session.
    contended: OnceLock<Instant>,
    started: OnceLock<Instant>,
    /// Set before `Ended` is posted, so that no event follows that one.
    ended: AtomicBool,
}

/// The end of a call, to be recorded in its span outside the session's lock.
pub(super) struct SpanEnd {
    observed: Arc<Observed>,
    status: Status,
    waited: Duration,
    result: Option<String>,
}

fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

impl Observers {
    pub(super) const NONE: Self = Self(None);

    /// Whether anything could be listening to `tracing`.
    #[inline]
    pub(super) fn is_tracing() -> bool {
        LevelFilter::current() != LevelFilter::OFF
    }

    /// The call's span goes `under` that one if it is enabled, and else under the current one.
    pub(super) fn new(
        call: &Call,
        parent: Option<u64>,
        index: usize,
        under: Option<&Span>,
        listeners: Vec<Arc<dyn Listener>>,
        trace_content: bool,
    ) -> Self {
        let outer = under.filter(|span| span.id().is_some()).cloned().unwrap_or_else(Span::current);
        let own = tracing::info_span!(
            target: "tool_runtime",
            parent: outer.id(),
            "execute_tool",
            otel.name = format!("execute_tool {}", clip(&call.name, 128).escape_debug()),
            otel.status_code = Empty,
            gen_ai.operation.name = "execute_tool",
            "gen_ai.tool.type" = "function",
            gen_ai.tool.name = &*clip(&call.name, 128),
            gen_ai.tool.call.id = &*clip(&call.id, 128),
            gen_ai.tool.call.arguments = trace_content.then_some(call.arguments()),
            gen_ai.tool.call.result = Empty,
            "error.type" = Empty,
            tool_runtime.waited_seconds = Empty,
            tool_runtime.contended_seconds = Empty,
        );
        let is_own_span = !own.is_disabled();
        let span = if is_own_span { own } else { outer };
        if span.is_disabled() && listeners.is_empty() {
            return Self(None);
        }
        let audience =
            (!listeners.is_empty()).then(|| (listeners, Arc::new(Subject { parent, index, call: call.clone() })));
        let (queued, [contended, started], ended) = (now(), Default::default(), AtomicBool::new(false));
        Self(Some(Arc::new(Observed { span, is_own_span, trace_content, audience, queued, contended, started, ended })))
    }

    /// Runs `code` inside the call's span, on whichever thread this is.
    #[inline(always)]
    pub(super) fn in_span<T>(&self, code: impl FnOnce() -> T) -> T {
        // The subscriber that made the span may not be this thread's.
        let _entered = self.0.as_deref().and_then(|observed| observed.enter());
        code()
    }

    /// Posts the call's first event, and returns the readers to wake.
    #[inline]
    pub(super) fn queued(&self, number: u64, kind: impl FnOnce() -> EventKind) -> Option<Vec<Waker>> {
        self.0.as_ref().map(|observed| observed.post(number, observed.queued, kind))
    }

    /// Returns the readers to wake.
    pub(super) fn contended(&self, number: u64) -> Vec<Waker> {
        self.0.iter().for_each(|observed| _ = observed.contended.set(now()));
        self.post(number, || EventKind::Contended {})
    }

    /// Not under the session's lock.
    #[inline]
    pub(super) fn started(&self, number: u64, after: Option<u64>) {
        if let Some(observed) = &self.0 {
            let time = *observed.started.get_or_init(now);
            observed.post(number, time, || EventKind::Started { after }).into_iter().for_each(Waker::wake);
        }
    }

    /// Posts an event of a running call, and returns the readers to wake.
    pub(super) fn post(&self, number: u64, kind: impl FnOnce() -> EventKind) -> Vec<Waker> {
        self.0.as_ref().map_or_else(Vec::new, |observed| observed.post(number, now(), kind))
    }

    #[inline]
    pub(super) fn any(&self) -> bool {
        self.0.is_some()
    }

    /// Posts the call's last events. Returns the readers to wake, and what is left to do for the span.
    pub(super) fn ended(&self, number: u64, outcome: &Outcome, is_deferred: bool) -> (Vec<Waker>, Option<SpanEnd>) {
        let Some(observed) = &self.0 else { return (Vec::new(), None) };
        let early = is_deferred.then(|| observed.post(number, now(), || EventKind::Deferred {}));
        let (mut wakers, span) = observed.end(number, outcome);
        wakers.extend(early.into_iter().flatten());
        (wakers, span)
    }
}

impl Observed {
    fn enter(&self) -> Option<(Entered<'_>, DefaultGuard)> {
        let subscriber = self.span.with_subscriber(|(_, dispatch)| tracing::dispatcher::set_default(dispatch))?;
        Some((self.span.enter(), subscriber))
    }

    fn post(&self, number: u64, time: Instant, kind: impl FnOnce() -> EventKind) -> Vec<Waker> {
        let Some((listeners, subject)) = &self.audience else { return Vec::new() };
        let event = Event { number, subject: subject.clone(), time, kind: kind() };
        let is_last = matches!(event.kind, EventKind::Ended { .. });
        let is_late = || !is_last && self.ended.load(Ordering::Relaxed);
        let copies = std::iter::repeat_n(event, listeners.len());
        let mut readers = Vec::new();
        listeners.iter().zip(copies).for_each(|(listener, event)| listener.post(event, &is_late, &mut readers));
        readers
    }

    fn end(self: &Arc<Self>, number: u64, outcome: &Outcome) -> (Vec<Waker>, Option<SpanEnd>) {
        let ended = now();
        let started = self.started.get().copied().unwrap_or(ended);
        let (waited, ran) = (started - self.queued, ended - started);
        // Each listener's lock orders this before any look at it that comes after `Ended`.
        self.ended.store(true, Ordering::Relaxed);
        let wakers = self.post(number, ended, || EventKind::Ended { outcome: outcome.clone(), waited, ran });
        let span = self.is_own_span.then(|| {
            let result = self.trace_content.then(|| outcome.text().to_owned());
            SpanEnd { observed: self.clone(), status: outcome.status, waited, result }
        });
        (wakers, span)
    }
}

impl SpanEnd {
    pub(super) fn record(self) {
        let span = &self.observed.span;
        span.record("tool_runtime.waited_seconds", self.waited.as_secs_f64());
        if let Some(&since) = self.observed.contended.get() {
            let waited = self.waited.saturating_sub(since - self.observed.queued);
            span.record("tool_runtime.contended_seconds", waited.as_secs_f64());
        }
        if let Some(result) = self.result {
            span.record("gen_ai.tool.call.result", result);
        }
        if !matches!(self.status, Status::Ok | Status::Pending) {
            span.record("otel.status_code", "ERROR");
            span.record("error.type", self.status.to_string().replace(' ', "_"));
        }
    }
}
