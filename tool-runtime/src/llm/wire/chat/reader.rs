//! Reads the chunks of a Chat stream, or its whole message.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::call::Withheld;
use crate::llm::reading::{Draft, Generation, Kind, Piece, Reader, Route, take_arguments, take_text};
use crate::llm::response::Wire;
use crate::llm::wire::{append, count, items, object, openai_usage, string, take};
use crate::llm::{Error, StopReason};

const FUNCTION: Route = Route(&[("arguments", Route::END)]);
const MESSAGE: Route = Route(&[("tool_calls", Route(&[("function", FUNCTION)])), ("function_call", FUNCTION)]);
pub(super) const ROUTE: Route = Route(&[("choices", Route(&[("delta", MESSAGE), ("message", MESSAGE)]))]);

/// The fields of a message in which servers keep reasoning. Some refuse any other field that they
/// have sent themselves.
const ECHOED: [&str; 6] =
    ["extra_content", "reasoning", "reasoning_content", "reasoning_details", "reasoning_opaque", "thinking_blocks"];

/// Each `usize` is the position of a piece.
#[derive(Default)]
pub(super) struct Chunks {
    /// The message's other fields, and its text. Both stand before its calls.
    head: Option<(usize, usize)>,
    by_index: HashMap<u64, usize>,
    by_id: HashMap<String, usize>,
    latest: Option<usize>,
    /// The fragments of the older `function_call`, which counts only if no `tool_calls` come.
    legacy: Vec<Fragment>,
    refused: bool,
    generation: Generation,
    /// A second call has begun under the index of another.
    reuses_index: bool,
}

/// What one event says about a call.
struct Fragment {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
    /// It is about a custom tool, and `arguments` are plain text.
    is_text: bool,
    rest: Wire,
}

impl Fragment {
    /// Returns `None` for one that says nothing, as servers written in Go send.
    fn new(call: Value) -> Option<Self> {
        let mut rest = object(call);
        let index = rest.remove("index").and_then(|index| index.as_u64());
        let mut function = object(rest.remove("function").unwrap_or_default());
        let mut custom = object(rest.remove("custom").unwrap_or_default());
        let (id, text) = (take_text(&mut rest, "id"), take_text(&mut custom, "input"));
        function.extend(rest.remove_entry("arguments").filter(|_| !function.contains_key("arguments")));
        let own = (take_text(&mut function, "name"), take_arguments(&mut function, "arguments"));
        let (name, arguments, is_text) = match take_text(&mut custom, "name") {
            name if name.is_empty() && text.is_empty() => (own.0, own.1, false),
            name => (name, text, true),
        };
        rest.retain(|key, value| key != "type" && !value.is_null());
        let says_nothing = id.is_empty() && name.is_empty() && arguments.is_empty() && rest.is_empty();
        (!says_nothing).then_some(Self { index, id, name, arguments, is_text, rest })
    }
}

impl Reader for Chunks {
    fn read(&mut self, mut event: Value, draft: &mut Draft) -> Result<(), Error> {
        draft.name(&event["id"], &event["model"]);
        if let Some(usage) = [&event["usage"], &event["x_groq"]["usage"]].into_iter().find(|usage| usage.is_object()) {
            draft.usage = openai_usage(usage, "prompt", "completion");
        }
        let mut choices = items(take(&mut event, "/choices")).into_iter();
        let Some(mut choice) = choices.find(|choice| count(&choice["index"]) == 0) else { return Ok(()) };
        if !choice["error"].is_null() {
            return Err(Error::reported(None, &choice["error"]));
        }
        let [delta, whole] = ["/delta", "/message"].map(|key| take(&mut choice, key).filter(Value::is_object));
        let is_whole = delta.is_none() && whole.is_some();
        let mut delta = object(delta.unwrap_or_default());
        let fragments = Vec::from_iter(items(delta.remove("tool_calls")).into_iter().filter_map(Fragment::new));
        let has_text = delta.get("content").is_some_and(|text| !text.is_null() && text != "");
        let is_foreign = self.generation.note(string(&event["id"]), !fragments.is_empty(), has_text);

        self.fields(delta, false, draft);
        for fragment in fragments {
            // A reason that has been given is void if more of a call follows.
            draft.stop(None);
            self.call(fragment, draft)?;
        }
        if let Some(mut whole) = whole.map(object) {
            let calls = items(whole.remove("tool_calls"));
            self.fields(whole, true, draft);
            self.whole_calls(Vec::from_iter(calls.into_iter().filter_map(Fragment::new)), draft)?;
        }
        if self.generation.is_mixed(self.reuses_index) {
            return Err(Error::garbled("chunks with another `id` went on with the message"));
        }
        match string(&choice["finish_reason"]) {
            "" if !is_whole => return Ok(()),
            "" => draft.stop(Some(StopReason::End)),
            word => draft.end_with(word, None)?,
        }
        draft.also_end_with(string(&choice["native_finish_reason"]))?;
        if self.refused {
            draft.stop(Some(StopReason::Refusal));
        } else if is_foreign {
            // The good end of another generation does not vouch for the calls of this one.
            draft.stop(None);
        }
        self.legacy_call(draft)
    }

    fn done(&self) -> bool {
        self.head.is_some()
    }
}

impl Chunks {
    /// All but the `tool_calls` of a delta, or of a `whole` copy of the message so far.
    fn fields(&mut self, mut fields: Wire, whole: bool, draft: &mut Draft) {
        let (others, piece) = *self
            .head
            .get_or_insert_with(|| (draft.open(Kind::Opaque, Wire::new()), draft.open(Kind::Text, Wire::new())));
        let (mut text, mut chunks) = (String::new(), Vec::new());
        match fields.remove("content") {
            Some(Value::String(content)) => text = content,
            content => items(content).into_iter().for_each(|chunk| match chunk["text"].as_str() {
                Some(more) if chunk["type"] == "text" => text += more,
                _ => chunks.push(chunk),
            }),
        }
        draft.push_reasoning(&reasoning(&fields, &chunks), whole);
        let refusal = take_text(&mut fields, "refusal");
        self.refused |= !refusal.is_empty();
        if whole {
            draft.complete_text(piece, &(text + &refusal))
        } else {
            draft.push_text(piece, &(text + &refusal))
        }

        if let Some(fragment) =
            fields.remove("function_call").and_then(|call| Fragment::new(json!({ "function": call })))
        {
            self.legacy.drain(..if whole { self.legacy.len() } else { 0 });
            self.legacy.push(fragment);
        }
        fields.retain(|key, value| ECHOED.contains(&key.as_str()) && !value.is_null());
        let wire = &mut draft.pieces[others].wire;
        for (key, value) in fields.into_iter().chain((!chunks.is_empty()).then(|| ("content".into(), chunks.into()))) {
            match value {
                value if whole => drop(wire.insert(key, value)),
                Value::Array(details) if key != "content" => {
                    details.into_iter().for_each(|detail| append_detail(wire, &key, detail));
                }
                value => append(wire, &key, value),
            }
        }
    }

    fn call(
        &mut self,
        Fragment { index, id, name, arguments, is_text, rest }: Fragment,
        draft: &mut Draft,
    ) -> Result<(), Error> {
        let named = self.by_id.get(&id).copied();
        let candidate = match index {
            Some(index) => self.by_index.get(&index).copied(),
            None => named.or(self.latest),
        };
        let repeats = |piece: usize| {
            let call = &draft.pieces[piece];
            call.arguments.is_balanced() && call.name == name && call.arguments.text() == arguments
        };
        if named == candidate && named.is_some_and(repeats) {
            return Ok(());
        }
        let continued = candidate.filter(|&candidate| {
            let call = &draft.pieces[candidate];
            let other_id = !id.is_empty() && named != Some(candidate) && !call.id.is_empty();
            let starts_over = call.arguments.is_balanced()
                && (!call.arguments.is_empty() || call.name != name)
                && (arguments.trim_start().starts_with('{') || id.is_empty() && call.name != name);
            name.is_empty() || call.name.is_empty() || !other_id && !starts_over
        });
        let piece = continued.map_or_else(|| draft.open_call(index), Ok)?;
        let call = &mut draft.pieces[piece];
        if let Some(earlier) = candidate.filter(|_| continued.is_none() && index.is_some()) {
            self.reuses_index = true;
            call.may_repeat = if id.is_empty() { earlier..earlier + 1 } else { 0..0 };
        }
        self.by_index.extend(index.map(|index| (index, piece)));
        self.latest = Some(piece);
        // A fragment that names the tool again could be a second copy or a second call, and no text shows which.
        let starts_over = !name.is_empty() && (id.is_empty() || call.arguments.is_start_of(&arguments));
        if is_text && !call.arguments.is_empty() && (starts_over || !call.arguments.is_open_text()) {
            call.withhold(Withheld::Damaged);
        }
        if call.id.is_empty() && !id.is_empty() {
            self.by_id.insert(id.clone(), piece);
            call.id = id;
        }
        if call.name != name {
            call.name += &name;
        }
        if is_text {
            call.arguments.push_text(&arguments)
        } else {
            call.arguments.push(&arguments)
        }
        call.wire.extend(rest);
        Ok(())
    }

    fn whole_calls(&mut self, calls: Vec<Fragment>, draft: &mut Draft) -> Result<(), Error> {
        let pairs = draft.pair(&Vec::from_iter(calls.iter().map(|call| call.id.as_str())))?;
        for (Fragment { id, name, arguments, is_text, rest, .. }, streamed) in calls.into_iter().zip(pairs) {
            let piece = streamed.map_or_else(|| draft.open_call(None), Ok)?;
            let state = if is_text { Piece::state_text } else { Piece::state };
            state(&mut draft.pieces[piece], &id, &name, &arguments);
            draft.pieces[piece].wire.extend(rest);
        }
        Ok(())
    }

    /// Once the message has a reason to end.
    fn legacy_call(&mut self, draft: &mut Draft) -> Result<(), Error> {
        let fragments = std::mem::take(&mut self.legacy);
        if draft.calls().is_empty() { fragments.into_iter().try_for_each(|one| self.call(one, draft)) } else { Ok(()) }
    }
}

/// The words of the reasoning in the `fields` of a message, or in the `chunks` of its content. Some servers send the same
/// in several fields.
fn reasoning(fields: &Wire, chunks: &[Value]) -> String {
    fn words(value: &Value) -> String {
        match value {
            Value::Array(blocks) => blocks.iter().map(words).collect(),
            Value::Object(block) => {
                ["text", "summary", "thinking"].iter().filter_map(|&key| block.get(key)).map(words).collect()
            }
            text => string(text).to_owned(),
        }
    }
    let fields = ["reasoning_content", "reasoning", "reasoning_details"].into_iter().filter_map(|key| fields.get(key));
    fields.map(words).find(|words| !words.is_empty()).unwrap_or_else(|| chunks.iter().map(words).collect())
}

/// A block of reasoning streams in fragments, and its signature holds only for the whole.
fn append_detail(wire: &mut Wire, key: &str, detail: Value) {
    let last = wire.get_mut(key).and_then(Value::as_array_mut).and_then(|details| details.last_mut());
    let continues = |last: &&mut Value| {
        last["type"] == detail["type"]
            && last["index"] == detail["index"]
            && last["data"].is_null()
            && string(&last["signature"]).is_empty()
    };
    let Some(Value::Object(last)) = last.filter(continues) else { return append(wire, key, json!([detail])) };
    for (key, value) in object(detail) {
        if ["text", "summary", "thinking"].contains(&key.as_str()) {
            append(last, &key, value);
        } else if !value.is_null() {
            last.insert(key, value);
        }
    }
}
