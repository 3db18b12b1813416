//! Arguments as models send them, and schemas as providers take them.

#[path = "../data/mod.rs"]
mod data;
mod dialects;
mod errors;
mod one_value;
mod property;
mod public;
mod repairs;
mod support;
