//! From the bytes of a response to its message, in terms that all formats share.
//!
//! A call runs on positive evidence alone: that it is whole, that it is the only copy, and that its
//! message ended well. A format's [`Reader`] says what its events show, and the [`Draft`] decides.

mod decoder;
mod draft;
mod ending;
mod event;
mod fragments;
mod generation;
mod piece;

pub use decoder::Decoder;
pub(super) use draft::{Draft, Reader};
pub(super) use event::{Route, restore, take_arguments, take_text};
pub(super) use generation::Generation;
pub(super) use piece::{Kind, Piece};
