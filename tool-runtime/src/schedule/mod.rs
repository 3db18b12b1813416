//! The machine that decides what becomes of each call of a session.
//!
//! It owns order, limits, skipping, cancellation and the order of context updates. Its methods
//! are its inputs, and after each the caller takes the [`Action`]s that follow from it. It has no
//! runtime, clock or lock, runs no user's code, and knows a call by its number and its claims.
//! So every interleaving of its inputs can be tried, which `check/` does.

mod action;
#[cfg(test)]
mod check;
mod inputs;
mod machine;
mod phase;
mod places;
mod transitions;
mod turn;
mod updates;

pub(crate) use action::Action;
pub(crate) use machine::{Begun, Claims, Ending, Machine, Settings};
pub(crate) use phase::Step;
pub(crate) use places::Limits;
pub(crate) use turn::{Position, Reason, TurnId};
