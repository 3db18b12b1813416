//! A call and what comes of it, as plain data.

mod checkpoint;
mod key;
mod mark;
mod outcome;
mod output;
mod request;
mod resolution;
mod saved;
mod standing;

pub use checkpoint::Checkpoint;
pub(crate) use key::TurnKey;
pub(crate) use mark::{Basis, Mark};
pub(crate) use outcome::{Answer, cancelled, denied, interrupted, pending};
pub use outcome::{Outcome, Status};
pub use output::{Image, Output};
pub use request::Call;
pub(crate) use request::{INPUT, Withheld};
pub(crate) use resolution::Resolved;
pub use resolution::{Resolution, ResolveError};
pub(crate) use saved::{SavedEntry, SavedOutcome};
pub(crate) use standing::{Attempt, Entry, Footprint, Stage, Standing};
