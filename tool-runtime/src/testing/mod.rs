//! Finds a false declaration before production does.
//!
//! A session gives the results of a serial run only if the declarations are true. A [`Checker`]
//! tries the orders and overlaps that they allow, and compares each with a serial run.
//!
//! ```standalone_crate
//! use std::sync::Mutex;
//! use tool_runtime::testing::Checker;
//! use tool_runtime::{Call, Registry, Session, tool};
//!
//! /// Count a visit.
//! #[tool(concurrency = "read")] // false: it writes
//! async fn visit(#[state] visits: &Mutex<u32>) -> u32 {
//!     let mut visits = visits.lock().unwrap();
//!     *visits += 1;
//!     *visits
//! }
//!
//! let registry = Registry::collect()?;
//! let finding = Checker::new([Call::new("1", "visit", "{}"), Call::new("2", "visit", "{}")])
//!     .check(
//!         async || Session::builder(&registry).state(Mutex::new(0_u32)),
//!         async |session| *session.state::<Mutex<u32>>().unwrap().lock().unwrap(),
//!     )
//!     .unwrap_err();
//! assert!(finding.to_string().contains("`visit` is declared to read"));
//! # Ok::<_, tool_runtime::BuildError>(())
//! ```

mod advice;
mod finding;
mod search;
mod stepper;
mod store;

use std::fmt::Debug;

pub use finding::{Coverage, Finding};
pub use store::check_store;

use crate::call::Call;
use crate::session::{Session, SessionBuilder};

/// Checks the declarations behind a list of calls. The [module](self) has an example.
#[derive(Clone, Debug)]
#[must_use]
pub struct Checker {
    calls: Vec<Call>,
    seed: u64,
    max_runs: usize,
}

impl Checker {
    /// A checker of `calls`, sent as one message.
    pub fn new(calls: impl IntoIterator<Item = Call>) -> Self {
        Self { calls: calls.into_iter().collect(), seed: 0, max_runs: 1000 }
    }

    /// Sets the seed of the random schedules. The same seed tries the same ones, and the default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Limits how many schedules are tried. The default is 1,000.
    pub fn max_runs(self, max_runs: usize) -> Self {
        Self { max_runs, ..self }
    }

    /// Runs the calls under many schedules, and compares each with a serial run.
    ///
    /// For each run, `fresh` sets up a session with new state, and `observe` reads that state at
    /// the end. Runs take place on a thread and a runtime of their own, whose clock is paused, so
    /// this works in any kind of test and sleeps cost nothing. The session's timeouts and
    /// concurrency limits are lifted.
    ///
    /// The checker moves one call at a time, from one suspension to the next. So it cannot break
    /// into a `blocking` tool, or into code without an `.await` that suspends. A call that
    /// [narrows](crate::CallHandle::narrow) is also tried beside those that it frees.
    ///
    /// # Errors
    ///
    /// What was found. Its `Debug` is its message, so `unwrap` prints it.
    pub fn check<T: Debug + PartialEq>(
        &self,
        fresh: impl AsyncFn() -> SessionBuilder + Send,
        observe: impl AsyncFn(Session) -> T + Send,
    ) -> Result<Coverage, Finding> {
        let search = move || {
            let run = |calls: &[Call], schedule: &stepper::Schedule| stepper::run(&fresh, &observe, calls, schedule);
            search::Search { checker: self, run: &run }.all()
        };
        std::thread::scope(|scope| scope.spawn(search).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
