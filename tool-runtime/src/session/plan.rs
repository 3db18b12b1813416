//! A dry run: who would wait for whom.

use std::fmt;

use super::Session;
use crate::call::{Call, Outcome};
use crate::contain::discard;
use crate::order::{Access, Order};
use crate::terminal;

/// What a session would do with a list of calls. It displays as a table.
#[derive(Clone, Debug)]
pub struct Plan(Vec<PlannedCall>);

/// One call of a [`Plan`].
#[derive(Clone, Debug)]
pub struct PlannedCall {
    call: Call,
    access: Result<Access, Outcome>,
    /// The claims with which it takes its place.
    #[cfg_attr(not(feature = "testing"), expect(dead_code))]
    pub(crate) ordering: Access,
    waits_for: Vec<(usize, String)>,
}

impl Session {
    /// Validates and classifies `calls` and puts them in an empty order, without running any.
    ///
    /// Each call lists all the earlier ones that it conflicts with, so a plan of `n` writers of
    /// one resource has `n²/2` entries. Concurrency limits are not shown.
    ///
    /// ```standalone_crate
    /// # use tool_runtime::{Call, Registry, Session, tool};
    /// /// Store a value.
    /// #[tool(group = "store", key = key)]
    /// async fn put(key: &str) {}
    ///
    /// let session = Session::builder(&Registry::collect()?).build()?;
    /// let plan = session.plan(["a", "b", "a"].map(|key| Call::new("", "put", format!(r#"{{"key":"{key}"}}"#))));
    /// assert_eq!(plan.calls()[2].waits_for().collect::<Vec<_>>(), [(0, "store/a")]);
    /// println!("{plan}");
    /// # Ok::<_, tool_runtime::BuildError>(())
    /// ```
    pub fn plan(&self, calls: impl IntoIterator<Item = Call>) -> Plan {
        let mut order = Order::new();
        let planned = (0..).zip(calls).map(|(index, mut call)| match self.admit(&mut call, None) {
            Ok(admitted) => {
                let ordering = admitted.ordering().clone();
                discard(admitted.invocation);
                let blockers = order.blockers(&ordering, usize::MAX).into_iter();
                let waits_for =
                    blockers.map(|(ticket, resource)| (ticket.number() as usize, resource.to_string())).collect();
                order.push(index, ordering.clone(), |ordering| ordering);
                PlannedCall { call, access: Ok(admitted.access), ordering, waits_for }
            }
            Err((status, text)) => {
                let access = Err(Outcome::new(&call, status, text));
                PlannedCall { call, access, ordering: Access::independent(), waits_for: Vec::new() }
            }
        });
        Plan(planned.collect())
    }
}

impl Plan {
    /// The calls, in call order.
    pub fn calls(&self) -> &[PlannedCall] {
        &self.0
    }
}

impl PlannedCall {
    /// The call, after any repairs.
    pub fn call(&self) -> &Call {
        &self.call
    }

    /// The call's claims.
    ///
    /// # Errors
    ///
    /// The outcome that the call would get at once, if it would be refused.
    pub fn access(&self) -> Result<&Access, &Outcome> {
        self.access.as_ref()
    }

    /// The earlier calls that it would wait for, each as its index in the plan and the resource
    /// on which the two meet.
    pub fn waits_for(&self) -> impl Iterator<Item = (usize, &str)> {
        self.waits_for.iter().map(|(index, resource)| (*index, resource.as_str()))
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.0.iter().enumerate().map(|(index, planned)| {
            let claims = planned.access().map_or_else(|outcome| format!("({})", outcome.status), Access::to_string);
            let waits = planned.waits_for.chunk_by(|a, b| a.1 == b.1).map(|run| {
                let numbers: Vec<_> = run.iter().map(|(index, _)| format!("#{}", index + 1)).collect();
                format!("{} on {}", numbers.join(", "), terminal::plain(&run[0].1, 60))
            });
            let waits = waits.reduce(|all, next| format!("{all}; {next}")).unwrap_or_else(|| "-".to_owned());
            [
                format!("{}", index + 1),
                terminal::label(planned.call.name(), planned.call.arguments(), 48),
                terminal::plain(&claims, 120),
                waits,
            ]
        });
        terminal::table(f, ["#", "call", "claims", "waits for"], rows)
    }
}
