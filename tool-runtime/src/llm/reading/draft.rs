//! A message while it arrives, and which of its calls may run.

use std::collections::{HashMap, VecDeque};

use serde_json::Value;

use super::ending::Ending;
use super::piece::{Kind, Piece};
use crate::call::{Call, Withheld};
use crate::llm::outlet::Outlet;
use crate::llm::response::{Origin, Part, Wire};
use crate::llm::{Delta, Error, Format, Request, Response, StopReason, Usage};
use crate::registry::Registry;
use crate::surrogates;
use crate::tool::Tool;

/// Follows the events of one response. A body that is not streamed is one event.
pub(in crate::llm) trait Reader: Send + Sync {
    /// `event` is an object, and no error.
    fn read(&mut self, event: Value, draft: &mut Draft) -> Result<(), Error>;

    /// Whether a `[DONE]` at this point ends the message.
    fn done(&self) -> bool {
        false
    }

    /// Called once no more events come.
    fn finish(&mut self, _: &mut Draft) {}
}

pub(in crate::llm) struct Draft {
    format: Format,
    registry: Registry,
    pub(in crate::llm) pieces: Vec<Piece>,
    /// The positions in `pieces` of those that are calls.
    calls: Vec<usize>,
    /// The provider's own index of the latest call that had one.
    latest_index: Option<u64>,
    /// Set once the provider has said why the message ended.
    stop_reason: Option<StopReason>,
    /// It has said that the message ended for its calls.
    expects_calls: bool,
    /// The format's last event has come.
    pub(in crate::llm) ended: bool,
    pub(in crate::llm) usage: Usage,
    pub(in crate::llm) origin: Origin,
    /// The provider's names for the response and for the model.
    names: [String; 2],
    /// Some event had half of a UTF-16 pair, so any text may hold stand-ins.
    pub(super) has_halves: bool,
    /// How many of `calls` have been handed out.
    handed_out: usize,
    /// What has yet to be handed out. Neighbours differ in whether they are reasoning.
    new: Vec<(bool, String)>,
    previews: bool,
    /// Some reasoning has come in fragments.
    streams_reasoning: bool,
    outlet: Outlet,
}

/// What readers tell it.
impl Draft {
    /// Adds a piece that is no call, and returns its position.
    pub(in crate::llm) fn open(&mut self, kind: Kind, wire: Wire) -> usize {
        self.pieces.push(Piece::new(kind, wire));
        self.pieces.len() - 1
    }

    /// Adds a call, which has this `index` in the stream, and returns its position.
    pub(in crate::llm) fn open_call(&mut self, index: Option<u64>) -> Result<usize, Error> {
        self.outlet.admit(self.calls.len() + 1)?;
        if index.is_some() && index < self.latest_index {
            return Err(Error::garbled("a call came after one with a higher index"));
        }
        self.latest_index = index.or(self.latest_index);
        self.calls.push(self.pieces.len());
        Ok(self.open(Kind::Call, Wire::new()))
    }

    pub(in crate::llm) fn calls(&self) -> &[usize] {
        &self.calls
    }

    pub(in crate::llm) fn push_text(&mut self, piece: usize, text: &str) {
        self.pieces[piece].text += text;
        self.push_new(false, text);
    }

    /// Has reasoning previewed. A `whole` copy of it counts unless some has come in fragments.
    pub(in crate::llm) fn push_reasoning(&mut self, text: &str, whole: bool) {
        self.streams_reasoning |= !whole && !text.is_empty();
        if self.previews && !(whole && self.streams_reasoning) {
            self.push_new(true, text);
        }
    }

    fn push_new(&mut self, is_reasoning: bool, text: &str) {
        match self.new.last_mut() {
            _ if text.is_empty() => {}
            Some((kind, earlier)) if *kind == is_reasoning => *earlier += text,
            _ => self.new.push((is_reasoning, text.to_owned())),
        }
    }

    /// Adds what a `whole` copy of a piece's text has beyond its fragments.
    pub(in crate::llm) fn complete_text(&mut self, piece: usize, whole: &str) {
        self.push_text(piece, whole.strip_prefix(&self.pieces[piece].text).unwrap_or_default());
    }

    /// For each call that a whole copy of the message lists by its id, the piece that the stream made of it.
    pub(in crate::llm) fn pair(&self, ids: &[&str]) -> Result<Vec<Option<usize>>, Error> {
        let mut by_id = HashMap::<_, VecDeque<_>>::new();
        self.calls.iter().for_each(|&call| by_id.entry(self.pieces[call].id.as_str()).or_default().push_back(call));
        let mut pairs = Vec::from_iter(ids.iter().map(|id| by_id.get_mut(id)?.pop_front()));
        // Some servers make up new ids for the copy.
        let mut left = Vec::from_iter(by_id.into_values().flatten());
        left.sort_unstable_by(|a, b| b.cmp(a));
        pairs.iter_mut().filter(|pair| pair.is_none()).for_each(|pair| *pair = left.pop());
        match ids.is_empty() || left.is_empty() && pairs.is_sorted_by_key(|pair| pair.unwrap_or(usize::MAX)) {
            true => Ok(pairs),
            false => Err(Error::garbled("the end of the message lists other calls than its stream had")),
        }
    }

    /// Takes the provider's word for why the message ended. One that is unknown is never taken for a good end.
    pub(in crate::llm) fn end_with(&mut self, word: &str, details: Option<&str>) -> Result<(), Error> {
        match Ending::of(word).unwrap_or(Ending::Stop(StopReason::Refusal)) {
            Ending::Stop(reason) => self.stop(Some(reason)),
            Ending::Calls => {
                self.expects_calls = true;
                self.stop(Some(StopReason::End));
            }
            Ending::Fault { retryable } => return Err(Error::ended_badly(word, details, retryable)),
        }
        Ok(())
    }

    /// Like [`Self::end_with`], for a second word that counts only if it is known.
    pub(in crate::llm) fn also_end_with(&mut self, word: &str) -> Result<(), Error> {
        Ending::of(word).map_or(Ok(()), |_| self.end_with(word, None))
    }

    /// Sets the stop reason, unless one has been given that takes calls back.
    pub(in crate::llm) fn stop(&mut self, reason: Option<StopReason>) {
        if !self.is_stopped_short() {
            self.stop_reason = reason;
        }
    }

    pub(in crate::llm) fn stop_reason(&self) -> Option<StopReason> {
        self.stop_reason
    }

    /// Notes the `id` of the response and its `model`, where an event has them.
    pub(in crate::llm) fn name(&mut self, id: &Value, model: &Value) {
        for (own, given) in self.names.iter_mut().zip([id, model]).filter(|(own, _)| own.is_empty()) {
            given.as_str().unwrap_or_default().clone_into(own);
        }
    }

    /// Whether `id` is not that with which the response began.
    pub(in crate::llm) fn is_other_response(&self, id: &Value) -> bool {
        !self.names[0].is_empty() && id.as_str().is_some_and(|id| !id.is_empty() && id != self.names[0])
    }
}

/// What it decides.
impl Draft {
    pub(super) fn new(format: Format, request: &Request<'_>) -> Self {
        Self {
            format,
            registry: request.registry.clone(),
            pieces: Vec::new(),
            calls: Vec::new(),
            latest_index: None,
            stop_reason: None,
            expects_calls: false,
            ended: false,
            usage: Usage::default(),
            origin: Origin { format: Some(format), provider: request.provider.map(Into::into), wire: Wire::new() },
            names: Default::default(),
            has_halves: false,
            handed_out: 0,
            new: Vec::new(),
            previews: request.previews,
            streams_reasoning: false,
            outlet: Outlet::new(request),
        }
    }

    fn is_stopped_short(&self) -> bool {
        matches!(self.stop_reason, Some(StopReason::Length | StopReason::Refusal))
    }

    pub(super) fn is_complete(&self) -> bool {
        self.ended || self.stop_reason.is_some() && !self.format.codec().needs_last_event
    }

    /// Hands out the new text, and the calls that are now known to be whole.
    pub(super) fn hand_out(&mut self, on_delta: &mut impl FnMut(Delta)) {
        self.hand_out_words(on_delta);
        // The reason may take calls back, and `finish` is about to apply it.
        while let Some(&call) = self.calls.get(self.handed_out).filter(|_| !self.is_stopped_short())
            && self.is_whole(call)
        {
            on_delta(self.outlet.pass(Delta::Call(self.call(call))));
            self.handed_out += 1;
        }
        for index in (self.handed_out..self.calls.len()).take_while(|_| self.previews) {
            let Piece { name, arguments, .. } = &mut self.pieces[self.calls[index]];
            if let Some(text) = (!name.is_empty()).then(|| arguments.preview()).filter(|text| !text.is_empty()) {
                let (name, text) = (name.clone(), text.to_owned());
                on_delta(Delta::Arguments { index, name, text: self.joined(text) });
            }
        }
    }

    fn hand_out_words(&mut self, on_delta: &mut impl FnMut(Delta)) {
        let mut new = std::mem::take(&mut self.new);
        if let Some((is_reasoning, last)) = new.last_mut().filter(|_| self.has_halves) {
            self.push_new(*is_reasoning, &last.split_off(surrogates::settled_length(last)));
        }
        for (is_reasoning, text) in new.into_iter().filter(|(_, text)| !text.is_empty()) {
            let text = self.joined(text);
            on_delta(self.outlet.pass(if is_reasoning { Delta::Reasoning(text) } else { Delta::Text(text) }));
        }
    }

    fn takes_nothing(&self, piece: &Piece) -> bool {
        let has_none = |tool: &Tool| tool.schema()["properties"].as_object().is_some_and(Wire::is_empty);
        self.registry.get(&piece.name).is_some_and(has_none)
    }

    /// Only the last piece can be cut off, and a call's fragments may interleave with the next one's.
    fn is_whole(&self, position: usize) -> bool {
        let piece = &self.pieces[position];
        let looks_whole =
            || piece.arguments.is_balanced() && (!piece.arguments.is_empty() || self.takes_nothing(piece));
        match (piece.closed, position + 1 < self.pieces.len()) {
            (true, true) => true,
            (true, false) => looks_whole() && self.registry.get(&piece.name).is_some_and(Tool::is_read_only),
            (false, true) => looks_whole(),
            (false, false) => false,
        }
    }

    fn call(&self, position: usize) -> Call {
        let piece = &self.pieces[position];
        let is_original = |&earlier: &usize| {
            let other = &self.pieces[earlier];
            (piece.may_repeat.contains(&earlier) || !piece.id.is_empty() && piece.id == other.id)
                && (&other.name, other.arguments.text()) == (&piece.name, piece.arguments.text())
                && other.withheld.is_none()
        };
        let is_repeated = self.calls.iter().take_while(|&&earlier| earlier < position).any(is_original);
        // The text of a freeform call that must not run stays open, as any other's broken JSON does.
        let mut arguments =
            piece.withheld.map_or_else(|| piece.arguments.finished(), |_| piece.arguments.text().to_owned());
        let has_half = self.has_halves && !surrogates::join(&mut arguments);
        let withheld =
            piece.withheld.or(has_half.then_some(Withheld::Damaged)).or(is_repeated.then_some(Withheld::Repeated));
        Call { withheld, ..Call::new(&piece.id, &piece.name, arguments) }
    }

    fn joined(&self, mut text: String) -> String {
        if self.has_halves {
            surrogates::join(&mut text);
        }
        text
    }

    fn join_within(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.joined(std::mem::take(text)),
            Value::Array(items) => items.iter_mut().for_each(|item| self.join_within(item)),
            Value::Object(members) => members.values_mut().for_each(|member| self.join_within(member)),
            _ => {}
        }
    }

    pub(super) fn finish(mut self, mut on_delta: impl FnMut(Delta)) -> Result<Response, Error> {
        if !self.is_complete() {
            return Err(Error::EndedEarly);
        }
        if self.expects_calls && self.calls.is_empty() && self.pieces.iter().all(|piece| piece.text.is_empty()) {
            return Err(Error::garbled("the message ended for its calls, but has none"));
        }
        // The text that is still owed follows from the response, but the reasoning does not.
        if self.new.iter().any(|(is_reasoning, _)| *is_reasoning) {
            self.hand_out_words(&mut on_delta);
        }
        for &call in &self.calls {
            let piece = &mut self.pieces[call];
            piece.arguments.settle();
            // An open call with no arguments yet looks like one that takes none.
            if self.stop_reason != Some(StopReason::End) && !piece.closed && !piece.arguments.is_balanced() {
                piece.withhold(Withheld::CutOff);
            }
        }
        let calls = self.calls.iter().map(|&call| self.call(call)).collect();
        let stop_reason = self.stop_reason.unwrap_or(StopReason::End);
        let is_void = self.origin.voids(stop_reason);
        let parts = std::mem::take(&mut self.pieces).into_iter().filter_map(
            |Piece { kind, mut wire, text, withheld, .. }| {
                wire.values_mut().filter(|_| self.has_halves).for_each(|value| self.join_within(value));
                match kind {
                    Kind::Call => Some(Part::Call(wire)),
                    _ if is_void || withheld.is_some() || text.is_empty() && wire.is_empty() => None,
                    Kind::Text => Some(Part::Text(self.joined(text), wire)),
                    Kind::Opaque => Some(Part::Opaque(wire)),
                }
            },
        );
        let parts = parts.collect();
        let Self { origin, usage, names: [id, model], mut outlet, .. } = self;
        let mut response =
            Response { origin, id, model, parts, calls, stop_reason, usage }.with_stop_reason(stop_reason);
        outlet.finish(&mut response).into_iter().for_each(on_delta);
        Ok(response)
    }
}
