//! What a session shares with its views and its child sessions.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::arbiter::Arbiter;
use super::contexts::Contexts;
use super::hook::{DynHook, Judge};
use super::subscription::Subscribers;
use crate::arguments::Rules;
use crate::order::Root;
use crate::schedule::Limits;
use crate::tool::Values;

/// How much the calls of a session may overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Execution {
    /// A call waits for the earlier calls that it conflicts with.
    #[default]
    Scheduled,
    /// A call waits for every earlier call.
    Sequential,
    /// Like `Scheduled`, but a tool that declares nothing waits, and is waited for, as if it were `"independent"`.
    ///
    /// Such tools may then race. One that says `"exclusive"` still runs alone.
    Parallel,
}

pub(super) struct Settings {
    pub(super) state: Values,
    pub(super) contexts: Contexts,
    pub(super) roots: Vec<Root>,
    /// Each child session counts its own calls against these.
    pub(super) limits: Limits,
    pub(super) max_call_depth: usize,
    pub(super) timeout: Option<Duration>,
    pub(super) grace_period: Duration,
    pub(super) skip_after_failure: bool,
    pub(super) rules: Rules,
    pub(super) max_result_bytes: usize,
    /// In the order in which they are asked.
    pub(super) policies: Vec<Box<Judge>>,
    /// Present if any tool may need approval.
    pub(super) approver: Option<Box<Judge>>,
    /// Outermost first.
    pub(super) hooks: Vec<Box<dyn DynHook>>,
    pub(super) domain: Option<Arc<dyn Arbiter>>,
    /// Only with a `domain`.
    pub(super) refuses_stale_writes: bool,
    pub(super) trace_content: bool,
    pub(super) subscribers: Subscribers,
    calls: AtomicU64,
}

impl Settings {
    pub(super) fn new() -> Self {
        Self {
            state: Values::default(),
            contexts: Contexts::default(),
            roots: Vec::new(),
            limits: Limits { total: usize::MAX, groups: Vec::new() },
            max_call_depth: 128,
            timeout: None,
            grace_period: Duration::from_secs(1),
            skip_after_failure: false,
            rules: Rules::default(),
            max_result_bytes: 256 << 10,
            policies: Vec::new(),
            approver: None,
            hooks: Vec::new(),
            domain: None,
            refuses_stale_writes: false,
            trace_content: false,
            subscribers: Subscribers::default(),
            calls: AtomicU64::new(0),
        }
    }

    /// The number of the next call, counted across child sessions.
    #[inline]
    pub(super) fn next_number(&self) -> u64 {
        self.calls.fetch_add(1, Ordering::Relaxed) + 1
    }
}
