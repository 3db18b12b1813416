//! What generated code calls. None of it is public API.
//!
//! The macros emit as little as they can: a struct of the arguments, how to fill it and how to
//! call the function. Each user type is named only as `<T as Trait>::item`, so that all uses of
//! a wrong type give the same diagnostic, which the compiler then reports once.

mod declaration;
mod object;
mod parameter;
mod returns;

pub use std::default::Default;
pub use std::option::Option::{self, None, Some};
pub use std::result::Result::{self, Err, Ok};
pub use std::time::Duration;

pub use inventory::submit;
pub use serde::de::{Deserialize, Deserializer, MapAccess};

pub use crate::arguments::Defaults;
pub use crate::registry::Registration;
pub use crate::tool::{State, Verdict, Work};
pub use declaration::{Arguments, Declaration, blocking, checked, future, timeout};
pub use object::{Given, Property};
pub use parameter::{
    CallParameter, ContextParameter, Lend, Parameter, Rest, StateParameter, freeform, lend, next_key, required, skip,
};
pub use returns::{Probe, never, probe, probe_result};
