//! A part of a message while it arrives.

use std::ops::Range;

use super::fragments::Arguments;
use crate::call::{Call, Withheld};
use crate::llm::response::Wire;

#[derive(Clone, Copy, PartialEq)]
pub(in crate::llm) enum Kind {
    Text,
    Call,
    Opaque,
}

pub(in crate::llm) struct Piece {
    pub(in crate::llm) kind: Kind,
    pub(in crate::llm) wire: Wire,
    /// Grows through [`Draft::push_text`](super::Draft::push_text) alone, which also has it handed out.
    pub(super) text: String,
    /// As the provider sent it, even if that is empty or repeated.
    pub(in crate::llm) id: String,
    pub(in crate::llm) name: String,
    /// Those of a call, or of one that the provider runs itself.
    pub(in crate::llm) arguments: Arguments,
    /// The provider has ended the piece, which it may also do for one that it cut off.
    pub(in crate::llm) closed: bool,
    /// Why a call must not run. An opaque piece with any reason is left out, since a provider refuses
    /// half of its own part.
    pub(in crate::llm) withheld: Option<Withheld>,
    /// The earlier pieces of which this call could be a second copy, although no id says so.
    pub(in crate::llm) may_repeat: Range<usize>,
}

impl Piece {
    pub(super) fn new(kind: Kind, wire: Wire) -> Self {
        let (text, id, name, arguments, may_repeat) = Default::default();
        Self { kind, wire, text, id, name, arguments, closed: false, withheld: None, may_repeat }
    }

    /// Takes in what an event states in whole about a call. What it leaves empty stays as it was, and a
    /// call about which two events disagree does not run.
    pub(in crate::llm) fn state(&mut self, id: &str, name: &str, arguments: &str) {
        if self.id.is_empty() {
            id.clone_into(&mut self.id);
        }
        if !self.arguments.set(arguments) || !name.is_empty() && !name.starts_with(&self.name) {
            self.withhold(Withheld::Damaged);
        }
        if !name.is_empty() {
            name.clone_into(&mut self.name);
        }
    }

    /// Like [`Self::state`], for a freeform call.
    pub(in crate::llm) fn state_text(&mut self, id: &str, name: &str, text: &str) {
        self.arguments.push_text("");
        self.state(
            id,
            name,
            if text.is_empty() { String::new() } else { Call::freeform("", "", text).arguments }.as_str(),
        );
    }

    /// The earliest reason stands.
    pub(in crate::llm) fn withhold(&mut self, reason: Withheld) {
        self.withheld.get_or_insert(reason);
    }
}
