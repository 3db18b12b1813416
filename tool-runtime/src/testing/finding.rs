//! What a check can find.

use std::fmt;

use crate::error::BuildError;

/// How far a [`Checker`](super::Checker) looked without finding anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Coverage {
    /// How many schedules agreed with the serial run. It is 0 if no two calls may overlap.
    pub runs: usize,
    /// How many schedules of pairs were left out for [`max_runs`](super::Checker::max_runs).
    pub untried: usize,
}

/// What a [`Checker`](super::Checker) found. Calls are given by their indices in its list.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Finding {
    /// The declarations let two calls overlap or swap, and that changes a result or the state.
    #[error("a declaration is false: {account}\nreproduce with `.seed({seed})`")]
    #[non_exhaustive]
    Race {
        /// The two calls, in call order.
        pair: (usize, usize),
        /// The calls, the schedule, what differed and a declaration to try, worded for a person.
        account: String,
        /// The checker's seed.
        seed: u64,
    },
    /// Two serial runs differ, so no schedule can be blamed.
    #[error(
        "the tools differ even between two serial runs, so nothing can be said about their declarations\n\
         {difference}\nadvice: make the state afresh for each run, and keep clocks, random values and temporary \
         paths out of the results and the observation"
    )]
    #[non_exhaustive]
    Unstable {
        /// What differed.
        difference: String,
    },
    /// A call never ran or never ended in a serial run, so it would test nothing.
    #[error("call #{} cannot be checked: {reason}", call + 1)]
    #[non_exhaustive]
    Unusable {
        /// The call.
        call: usize,
        /// What became of it.
        reason: String,
    },
    /// No schedule showed a race, but a group was surely meant otherwise: two differ in case alone, or a root has
    /// no tool.
    #[error("{account}")]
    #[non_exhaustive]
    Group {
        /// One line for each such group.
        account: String,
    },
    /// The session could not be built.
    #[error(transparent)]
    Build(#[from] BuildError),
}

impl fmt::Debug for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
