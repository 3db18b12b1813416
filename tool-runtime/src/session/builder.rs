//! Sets up a session.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::Session;
use super::arbiter::Arbiter;
use super::handle::CallHandle;
use super::hook::{Decision, Hook};
use super::needs;
use super::settings::{Execution, Settings};
use crate::arguments::Rules;
use crate::call::Output;
use crate::error::BuildError;
use crate::order::Root;
use crate::registry::Registry;

/// Sets up a [`Session`].
#[must_use]
pub struct SessionBuilder {
    registry: Registry,
    execution: Execution,
    settings: Settings,
    roots: Vec<(String, PathBuf)>,
}

impl SessionBuilder {
    pub(super) fn new(registry: Registry) -> Self {
        Self { registry, execution: Execution::default(), settings: Settings::new(), roots: Vec::new() }
    }

    /// Provides the value that `#[state] &T` parameters borrow, in place of any earlier `T`.
    pub fn state<T: Send + Sync + 'static>(self, value: T) -> Self {
        self.state_arc(Arc::new(value))
    }

    /// Like [`state`](Self::state), for a value that is shared already. `T` may be a `dyn Trait`.
    pub fn state_arc<T: ?Sized + Send + Sync + 'static>(mut self, value: Arc<T>) -> Self {
        self.settings.state.insert(value);
        self
    }

    /// Provides the first value of the context that `#[context] Snapshot<T>` parameters see.
    pub fn context<T: Clone + Send + Sync + 'static>(mut self, value: T) -> Self {
        self.settings.contexts.insert(value);
        self
    }

    /// Names the directory that the relative paths of `group` start from, so that an absolute
    /// path under it claims the same node. It does not confine the tools.
    pub fn root(mut self, group: impl Into<String>, directory: impl AsRef<Path>) -> Self {
        self.roots.push((group.into(), directory.as_ref().to_owned()));
        self
    }

    /// Sets how much calls may overlap. The default is [`Execution::Scheduled`].
    pub fn execution(mut self, execution: Execution) -> Self {
        self.execution = execution;
        self
    }

    /// Limits how many calls run at once. A call that is queued or awaits approval does not
    /// count, and each child session counts its own calls. There is no limit by default.
    pub fn max_concurrency(mut self, limit: usize) -> Self {
        self.settings.limits.total = limit;
        self
    }

    /// Like [`max_concurrency`](Self::max_concurrency), for the calls with a claim in `group`.
    /// A full group does not hold up other groups.
    pub fn max_group_concurrency(mut self, group: impl AsRef<str>, limit: usize) -> Self {
        self.settings.limits.groups.retain(|(name, _)| **name != *group.as_ref());
        self.settings.limits.groups.push((group.as_ref().into(), limit));
        self
    }

    /// Limits how deep calls nest, as those of a sub-agent do in the call that runs it. A call past the
    /// limit is denied. The session's own calls are the first level, and the default is 128.
    pub fn max_call_depth(mut self, limit: usize) -> Self {
        self.settings.max_call_depth = limit;
        self
    }

    /// Limits the running time of tools without a timeout of their own. There is none by default.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = Some(timeout);
        self
    }

    /// Sets how long a running call may go on after it was cancelled. The default is 1 second.
    pub fn grace_period(mut self, period: Duration) -> Self {
        self.settings.grace_period = period;
        self
    }

    /// Skips the later calls of a turn that conflict with any call that did not succeed. An
    /// invalid call then counts as exclusive. By default, only a writer cut short has this effect.
    pub fn skip_after_failure(mut self, skip: bool) -> Self {
        self.settings.skip_after_failure = skip;
        self
    }

    /// Sets whether invalid calls get the [repairs](crate::RepairKind). They do by default.
    pub fn repairs(mut self, repair: bool) -> Self {
        self.settings.rules.repairs = repair;
        self
    }

    /// Limits the size of a call's arguments. The default is 16 MiB.
    pub fn max_argument_bytes(mut self, limit: usize) -> Self {
        self.settings.rules.max_bytes = limit;
        self
    }

    /// Limits how deep arrays and objects nest in a call's arguments, whose own braces are the
    /// first level. The default is 64, and the most is 120.
    pub fn max_argument_depth(mut self, limit: usize) -> Self {
        self.settings.rules.max_depth = limit;
        self
    }

    /// Caps each result or error, text and images together. What is left out is stated at the
    /// end of the text. The default is 256 KiB, and the least is 200.
    pub fn max_result_bytes(mut self, limit: usize) -> Self {
        self.settings.max_result_bytes = limit;
        self
    }

    /// Adds a rule that every valid call must pass before the approver or a hook is asked, so that nobody is asked
    /// about a call that would be refused anyway.
    ///
    /// Policies are asked in the order given, once the call's claims are free. One that panics denies the call.
    ///
    /// ```standalone_crate
    /// # use tool_runtime::{Decision, Registry, Session, tool};
    /// # /// Pay money back.
    /// # #[tool(group = "payments", approval)]
    /// # async fn refund(cents: u64) {}
    /// let session = Session::builder(&Registry::collect()?)
    ///     .policy(|call| async move {
    ///         if call.access().is_read_only() { Decision::allow() } else { Decision::deny("the account is frozen") }
    ///     })
    ///     .approver(|_| async { Decision::allow() })
    ///     .build()?;
    /// # Ok::<_, tool_runtime::BuildError>(())
    /// ```
    pub fn policy<F, Fut>(mut self, policy: F) -> Self
    where
        F: Fn(CallHandle) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Decision> + Send + 'static,
    {
        self.settings.policies.push(Box::new(move |call| Box::pin(policy(call))));
        self
    }

    /// Sets who decides about the calls that need approval.
    ///
    /// It is asked once the call's claims are free, and the call holds them meanwhile. Calls that
    /// do not conflict may be asked about at the same time.
    ///
    /// ```standalone_crate
    /// # use tool_runtime::{Decision, Registry, Session, tool};
    /// /// Pay money back.
    /// #[tool(group = "payments", approval = cents > 5000)]
    /// async fn refund(cents: u64) {}
    ///
    /// let session = Session::builder(&Registry::collect()?)
    ///     .approver(|call| async move {
    ///         match call.arguments()["cents"].as_u64() {
    ///             Some(..=20_000) => Decision::allow(),
    ///             _ => Decision::deny("a manager must make this refund"),
    ///         }
    ///     })
    ///     .build()?;
    /// # Ok::<_, tool_runtime::BuildError>(())
    /// ```
    pub fn approver<F, Fut>(mut self, approver: F) -> Self
    where
        F: Fn(CallHandle) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Decision> + Send + 'static,
    {
        self.settings.approver = Some(Box::new(move |call| Box::pin(approver(call))));
        self
    }

    /// Adds a hook around every call, inside those that were added before.
    pub fn hook(mut self, hook: impl Hook) -> Self {
        self.settings.hooks.push(Box::new(hook));
        self
    }

    /// Records arguments and results in `tracing` spans. They may be private, so this is off by
    /// default.
    pub fn trace_content(mut self, record: bool) -> Self {
        self.settings.trace_content = record;
        self
    }

    pub(crate) fn arbiter(mut self, domain: Arc<dyn Arbiter>) -> Self {
        self.settings.domain = Some(domain);
        self
    }

    /// Has a call end as [`Status::Stale`](crate::Status::Stale), without running, if it writes to a resource of the
    /// [domain](Self::domain) that another session has written at, above or below since the model last saw it. The model is
    /// told to read it again, so give it a tool that can.
    ///
    /// What the model last saw is the session's latest successful call on that very resource, or failing that its latest
    /// read that covers it, among those that were handed over before the write's turn first opened. What was never seen may
    /// be written. Outcomes keep what they saw when they are saved: see [`Session::recall`].
    pub fn refuse_stale_writes(mut self, refuse: bool) -> Self {
        self.settings.refuses_stale_writes = refuse;
        self
    }

    /// Builds the session. It logs a warning for groups that differ in case alone, and for a group of a root or of the
    /// domain that no tool has.
    ///
    /// # Errors
    ///
    /// If tools need state, a context or an approver that was not given, naming each of them, or
    /// if a setting is out of range.
    pub fn build(mut self) -> Result<Session, BuildError> {
        needs::check(&self.settings, &self.registry)?;
        self.check_ranges()?;
        for (group, directory) in &self.roots {
            let directory = std::path::absolute(directory).map_err(|error| BuildError::InvalidSetting {
                setting: "root",
                reason: format!("of the group `{group}` is not a usable path: {error}"),
            })?;
            // No path can be placed under a root with `..` in it, so each claims its whole group.
            self.settings.roots.extend(Root::new(group, &directory));
        }
        let session = Session::new(Arc::new(self.settings), self.registry, self.execution, None);
        needs::warn(|| session.oddities(&[]));
        Ok(session)
    }

    /// Replaces each tool, and lifts all that holds calls back or cuts them short beyond their claims.
    #[cfg(feature = "testing")]
    pub(crate) fn unlimited(
        mut self,
        replace: impl Fn(crate::tool::Tool) -> crate::tool::Tool,
    ) -> Result<Self, BuildError> {
        let tools = self.registry.iter().cloned().map(|mut tool| {
            tool.timeout = crate::tool::Rule::Fixed(None);
            replace(tool)
        });
        self.registry = Registry::builder().tools(tools).build()?;
        (self.settings.timeout, self.settings.domain, self.settings.refuses_stale_writes) = (None, None, false);
        self.settings.limits.groups.clear();
        if self.execution == Execution::Sequential {
            self.execution = Execution::Scheduled;
        }
        Ok(self.max_concurrency(usize::MAX))
    }

    fn check_ranges(&self) -> Result<(), BuildError> {
        let settings = &self.settings;
        if let Some((group, _)) =
            settings.limits.groups.iter().find(|(group, _)| !self.registry.iter().any(|tool| tool.may_claim(group)))
        {
            let reason = format!("names the group `{group}`, which no tool claims");
            return Err(BuildError::InvalidSetting { setting: "max_group_concurrency", reason });
        }
        let groups = settings.limits.groups.iter().map(|&(_, limit)| ("max_group_concurrency", limit, 1, usize::MAX));
        let others = [
            ("max_concurrency", settings.limits.total, 1, usize::MAX),
            ("max_call_depth", settings.max_call_depth, 1, usize::MAX),
            ("max_argument_depth", settings.rules.max_depth, 1, Rules::DEEPEST),
            ("max_result_bytes", settings.max_result_bytes, Output::LEAST_CAP, usize::MAX),
        ];
        groups.chain(others).try_for_each(|(setting, value, least, most)| {
            let reason = match value {
                _ if value < least => format!("must be at least {least}, not {value}"),
                _ if value > most => format!("must be at most {most}, not {value}"),
                _ => return Ok(()),
            };
            Err(BuildError::InvalidSetting { setting, reason })
        })
    }
}

impl fmt::Debug for SessionBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SessionBuilder").field("tools", &self.registry).finish_non_exhaustive()
    }
}
