//! Reads the chunks of a Gemini stream, or its whole response.

use serde_json::Value;

use super::partial::Partial;
use crate::call::Withheld;
use crate::llm::reading::{Draft, Generation, Kind, Reader, Route, take_arguments, take_text};
use crate::llm::response::{CONTINUATION, Wire};
use crate::llm::wire::{append, count, items, object, string, take};
use crate::llm::{Error, StopReason, Usage};

const CALL: Route = Route(&[("args", Route::END), ("partialArgs", Route(&[("numberValue", Route::END)]))]);
pub(super) const ROUTE: Route =
    Route(&[("candidates", Route(&[("content", Route(&[("parts", Route(&[("functionCall", CALL)]))]))]))]);

#[derive(Default)]
pub(super) struct Chunks {
    /// The piece of a call of which more is to come, and its arguments so far.
    open: Option<(usize, Partial)>,
    /// How many pieces there were at the latest `finishReason`.
    finished: usize,
    generation: Generation,
}

/// Whether an enum of the API has a value, where absence has several spellings.
fn is_set(word: &str) -> bool {
    !word.is_empty() && !word.ends_with("UNSPECIFIED")
}

impl Reader for Chunks {
    fn read(&mut self, mut event: Value, draft: &mut Draft) -> Result<(), Error> {
        draft.name(&event["responseId"], &event["modelVersion"]);
        if let Some(usage) = event.get("usageMetadata").filter(|usage| usage["promptTokenCount"].is_u64()) {
            let reasoning_tokens = count(&usage["thoughtsTokenCount"]);
            draft.usage = Usage {
                input_tokens: count(&usage["promptTokenCount"])
                    .saturating_add(count(&usage["toolUsePromptTokenCount"])),
                cached_input_tokens: count(&usage["cachedContentTokenCount"]),
                cache_write_tokens: 0,
                output_tokens: count(&usage["candidatesTokenCount"]).saturating_add(reasoning_tokens),
                reasoning_tokens,
            };
        }
        if is_set(string(&event["promptFeedback"]["blockReason"])) {
            draft.stop(Some(StopReason::Refusal));
        }
        let mut candidates = items(take(&mut event, "/candidates")).into_iter();
        let Some(mut candidate) = candidates.find(|candidate| count(&candidate["index"]) == 0) else { return Ok(()) };
        let parts = items(take(&mut candidate, "/content/parts"));
        let has_calls = parts.iter().any(|part| part["functionCall"].is_object());
        self.generation.note(string(&event["responseId"]), has_calls, true);
        if self.generation.is_mixed(true) {
            return Err(Error::garbled("chunks with another `responseId` went on with the message"));
        }
        for part in parts {
            // `STOP` can come in the middle of a stream, and is void if more follows.
            draft.stop(None);
            match object(part) {
                part if part.get("functionCall").is_some_and(Value::is_object) => self.call(part, draft)?,
                part => read_part(part, draft),
            }
        }
        let word = string(&candidate["finishReason"]);
        if is_set(word) {
            self.finished = draft.pieces.len();
            draft.end_with(word, candidate["finishMessage"].as_str())?;
        }
        if draft.stop_reason() == Some(StopReason::Paused) {
            let token = candidate.get(CONTINUATION).map(|token| (CONTINUATION.to_owned(), token.clone()));
            draft.origin.wire.extend(token);
        }
        Ok(())
    }

    fn finish(&mut self, draft: &mut Draft) {
        self.close(Some(Withheld::CutOff), draft);
        if draft.stop_reason() != Some(StopReason::Paused) {
            draft.origin.wire.clear();
        } else if draft.origin.wire.is_empty() {
            // It cannot go on without its token.
            draft.stop(Some(StopReason::Length));
        }
    }
}

impl Chunks {
    fn call(&mut self, mut part: Wire, draft: &mut Draft) -> Result<(), Error> {
        let mut function = object(part.remove("functionCall").unwrap_or_default());
        let [id, name] = ["id", "name"].map(|key| take_text(&mut function, key));
        let (arguments, values) = (take_arguments(&mut function, "args"), items(function.remove("partialArgs")));
        let goes_on = function.remove("willContinue").is_some_and(|more| more == true);
        let continues = |(piece, _): &(usize, _)| {
            let call = &draft.pieces[*piece];
            name.is_empty() || name == call.name && id == call.id && (!values.is_empty() || !id.is_empty())
        };
        if !self.open.as_ref().is_some_and(continues) {
            match (name.is_empty(), values.is_empty() && arguments.is_empty()) {
                (true, true) => return Ok(()),
                (true, false) => return Err(Error::garbled("arguments came for a call that had not started")),
                _ => self.close(Some(Withheld::CutOff), draft),
            }
            // Pieces do not say whose they are, so neither copy can be trusted to have had its own.
            if goes_on && !id.is_empty() && draft.calls().iter().any(|&call| draft.pieces[call].id == id) {
                return Err(Error::garbled("a call started twice"));
            }
            let signature = part.get("thoughtSignature");
            let is_signed_alike =
                |&call: &usize| signature.is_some() && draft.pieces[call].wire.get("thoughtSignature") == signature;
            let original = draft.calls().iter().copied().find(is_signed_alike);
            let piece = draft.open_call(None)?;
            if id.is_empty() {
                draft.pieces[piece].may_repeat = original.map_or(0..self.finished, |call| call..call + 1);
            }
            self.open = Some((piece, Partial::default()));
        }
        let (piece, partial) = self.open.as_mut().expect("the call is open by now");
        values.into_iter().try_for_each(|value| partial.add(object(value)))?;
        let call = &mut draft.pieces[*piece];
        call.state(&id, &name, &arguments);
        call.wire.extend(part);
        function.extend((!id.is_empty()).then(|| ("id".to_owned(), id.into())));
        if let Value::Object(sent) = call.wire.entry("functionCall").or_insert_with(|| Wire::new().into()) {
            sent.extend(function);
        }
        if !goes_on {
            self.close(None, draft);
        }
        Ok(())
    }

    /// Ends the open call, if there is one.
    fn close(&mut self, withheld: Option<Withheld>, draft: &mut Draft) {
        let Some((piece, partial)) = self.open.take() else { return };
        let (call, (arguments, is_whole)) = (&mut draft.pieces[piece], partial.finish());
        call.state("", "", &arguments);
        call.closed = true;
        call.withheld = call.withheld.or(withheld).or((!is_whole).then_some(Withheld::Damaged));
    }
}

fn read_part(mut part: Wire, draft: &mut Draft) {
    if !part.get("text").is_some_and(Value::is_string) {
        draft.open(Kind::Opaque, part);
        return;
    }
    // Fragments of text join, but a signature stays on the very part that carried it.
    let thought = part.get("thought").is_some_and(|thought| thought == true);
    let kind = if thought { Kind::Opaque } else { Kind::Text };
    let is_plain = |part: &Wire| part.keys().all(|key| key == "text" || key == "thought");
    let text = take_text(&mut part, "text");
    let last = draft.pieces.len().checked_sub(1);
    let index = match last.filter(|&last| draft.pieces[last].kind == kind && is_plain(&draft.pieces[last].wire)) {
        Some(last) if is_plain(&part) => last,
        _ if is_plain(&part) && text.is_empty() => return,
        _ => draft.open(kind, part),
    };
    if thought {
        draft.push_reasoning(&text, false);
        append(&mut draft.pieces[index].wire, "text", text.into());
    } else {
        draft.push_text(index, &text);
    }
}
