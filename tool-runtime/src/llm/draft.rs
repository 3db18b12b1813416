//! A message while it arrives, in terms that all formats share, and when its calls are whole.

use super::conversation::Ids;
use super::model::Told;
use super::response::{Part, Wire};
use super::{Delta, Error, Format, Request, Response, StopReason, Usage};
use crate::arguments::Nesting;
use crate::call::{Call, Withheld};
use crate::registry::Registry;
use crate::tool::Tool;

pub(super) struct Draft {
    format: Format,
    registry: Registry,
    ids: Ids,
    pub(super) pieces: Vec<Piece>,
    /// Set once the provider has said why the message ended.
    pub(super) stop_reason: Option<StopReason>,
    /// The format's last event has come.
    pub(super) ended: bool,
    pub(super) usage: Usage,
    /// The pieces before this one hold no call that is still to be handed out.
    next: usize,
    untold_text: String,
    told: Told,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Text,
    Call,
    Opaque,
}

/// A part in the making.
pub(super) struct Piece {
    pub(super) kind: Kind,
    pub(super) wire: Wire,
    /// The text, or the arguments.
    pub(super) text: String,
    pub(super) id: String,
    pub(super) name: String,
    /// The provider has ended the piece, which it may also do for one that it cut off.
    pub(super) closed: bool,
    /// The provider has said that it cut the piece off.
    pub(super) cut: bool,
    nesting: Nesting,
    /// The last byte of the arguments that is not white space.
    last: Option<u8>,
}

impl Piece {
    pub(super) fn push_arguments(&mut self, fragment: &str) {
        // Some servers open a call with `{}`, and then stream the real arguments.
        if self.text.len() < 8 && self.text.trim() == "{}" && fragment.trim_start().starts_with('{') {
            self.text.clear();
        }
        fragment.bytes().for_each(|byte| _ = self.nesting.step(byte));
        self.last = fragment.trim_ascii_end().bytes().next_back().or(self.last);
        self.text += fragment;
    }

    pub(super) fn set_arguments(&mut self, arguments: &str) {
        (self.text, self.nesting, self.last) = Default::default();
        self.push_arguments(arguments);
    }

    /// Whether the arguments have begun, and all that they opened is closed.
    pub(super) fn is_balanced(&self) -> bool {
        self.nesting.depth == 0 && self.last == Some(b'}')
    }

    fn call(&self) -> Call {
        Call { withheld: self.cut.then_some(Withheld::CutOff), ..Call::new(&self.id, &self.name, &self.text) }
    }
}

impl Draft {
    pub(super) fn new(format: Format, request: &Request<'_>) -> Self {
        Self {
            format,
            registry: request.registry.clone(),
            ids: request.conversation.ids.clone(),
            pieces: Vec::new(),
            stop_reason: None,
            ended: false,
            usage: Usage::default(),
            next: 0,
            untold_text: String::new(),
            told: Told::default(),
        }
    }

    /// Adds a piece, and returns its index.
    pub(super) fn open(&mut self, kind: Kind, wire: Wire) -> usize {
        let (text, id, name, nesting) = Default::default();
        self.pieces.push(Piece { kind, wire, text, id, name, closed: false, cut: false, nesting, last: None });
        self.pieces.len() - 1
    }

    pub(super) fn push_text(&mut self, piece: usize, text: &str) {
        self.pieces[piece].text += text;
        self.untold_text += text;
    }

    /// Whether the provider has given a reason that takes calls back. No later one undoes that.
    pub(super) fn is_stopped_short(&self) -> bool {
        matches!(self.stop_reason, Some(StopReason::Length | StopReason::Refusal))
    }

    pub(super) fn is_complete(&self) -> bool {
        self.ended || self.stop_reason.is_some() && !self.format.codec().needs_last_event
    }

    /// Hands out the new text, and the calls that are now known to be whole.
    pub(super) fn tell(&mut self, on_delta: &mut impl FnMut(Delta)) {
        let mut deltas = Vec::new();
        if !self.untold_text.is_empty() {
            deltas.push(Delta::Text(std::mem::take(&mut self.untold_text)));
        }
        // The reason may take calls back, and `finish` is about to apply it.
        while self.next < self.pieces.len() && !self.is_stopped_short() {
            if self.pieces[self.next].kind == Kind::Call {
                if !self.is_whole(self.next) {
                    break;
                }
                self.pieces[self.next].id = self.ids.take(&self.pieces[self.next].id).into();
                deltas.push(Delta::Call(self.pieces[self.next].call()));
            }
            self.next += 1;
        }
        for delta in deltas {
            self.told.note(&delta);
            on_delta(delta);
        }
    }

    /// Only the last piece can be cut off, and a call's fragments may interleave with the next one's.
    fn is_whole(&self, index: usize) -> bool {
        let piece = &self.pieces[index];
        let tool = || self.registry.get(&piece.name);
        let takes_nothing =
            || tool().is_some_and(|tool| tool.schema()["properties"].as_object().is_some_and(Wire::is_empty));
        let looks_whole = || piece.is_balanced() && (piece.text != "{}" || takes_nothing());
        match (piece.closed, index + 1 < self.pieces.len()) {
            (true, true) => true,
            (true, false) => looks_whole() && tool().is_some_and(Tool::is_read_only),
            (false, true) => looks_whole(),
            (false, false) => false,
        }
    }

    pub(super) fn finish(mut self, on_delta: impl FnMut(Delta)) -> Result<Response, Error> {
        if !self.is_complete() {
            return Err(Error::EndedEarly);
        }
        let stop_reason = self.stop_reason.unwrap_or(StopReason::End);
        let (mut parts, mut calls) = (Vec::new(), Vec::new());
        for (index, mut piece) in self.pieces.into_iter().enumerate() {
            parts.push(match piece.kind {
                Kind::Text if piece.text.is_empty() && piece.wire.is_empty() => continue,
                Kind::Text => Part::Text(piece.text, piece.wire),
                // A provider refuses half of its own part.
                Kind::Opaque if piece.cut || piece.wire.is_empty() => continue,
                Kind::Opaque => Part::Opaque(piece.wire),
                Kind::Call => {
                    if index >= self.next {
                        piece.id = self.ids.take(&piece.id).into();
                    }
                    // An open call with no arguments yet looks like one that takes none.
                    piece.cut |= matches!(self.stop_reason, None | Some(StopReason::Length))
                        && !piece.closed
                        && !piece.is_balanced();
                    calls.push(piece.call());
                    Part::Call(piece.wire)
                }
            });
        }
        let response = Response { format: Some(self.format), parts, calls, stop_reason, usage: self.usage }
            .with_stop_reason(stop_reason);
        self.told.rest(&response).into_iter().for_each(on_delta);
        Ok(response)
    }
}
