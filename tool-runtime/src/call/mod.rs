//! A call and what comes of it, as plain data.

mod outcome;
mod output;
mod request;

pub use outcome::{Outcome, Status};
pub(crate) use output::error_text;
pub use output::{Image, Output};
pub use request::Call;
pub(crate) use request::{INPUT, Withheld};
