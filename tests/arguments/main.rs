//! Arguments as models send them, and schemas as providers take them.

#[path = "../data/mod.rs"]
mod data;
mod dialects;
mod errors;
mod foreign_schemas;
mod one_value;
mod property;
mod public;
mod repairs;
#[path = "../rules/mod.rs"]
mod rules;
mod search;
mod support;
