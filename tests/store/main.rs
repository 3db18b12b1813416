//! Journals: what is saved and when, on each back end, and what a crash leaves.

mod crashes;
mod holders;
mod journals;
mod postgres;
mod process;
mod saved;
mod server;
mod sqlite;
mod support;
mod tools;
