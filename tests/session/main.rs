//! Sessions: who waits for whom, and what comes of a call whatever happens.

mod approval;
mod checker;
mod context;
#[path = "../data/mod.rs"]
mod data;
mod events;
mod faults;
mod file_system;
mod limits;
mod narrowing;
mod nesting;
mod ordering;
mod own_limits;
mod pause_property;
mod pausing;
mod pictures;
mod property;
mod reentry;
mod resolutions;
mod runtimes;
#[path = "../spans/mod.rs"]
mod spans;
mod support;
mod updates;
mod variants;
mod views;
