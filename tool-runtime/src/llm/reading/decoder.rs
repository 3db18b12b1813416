//! From the bytes of a response to its events.

use std::fmt;
use std::num::NonZeroUsize;

use serde_json::Value;
use sse_core::{SseDecoder, SseEvent};

use super::draft::{Draft, Reader};
use crate::llm::{Delta, Error, Format, Request, Response};
use crate::surrogates;
use crate::wording::clip;

/// Reads the body of one response, however its bytes are split.
///
/// The body may be server-sent events or plain JSON, whichever was asked for. It is held in
/// memory, so bound its size. Once `push` has failed, drop the decoder and the streaming turn.
pub struct Decoder {
    format: Format,
    reader: Box<dyn Reader>,
    draft: Draft,
    /// `None` for plain JSON, and until the kind of body is known.
    events: Option<SseDecoder>,
    /// A JSON body, or the start of a stream for an error message.
    start: Vec<u8>,
}

impl Decoder {
    pub(in crate::llm) fn new(format: Format, request: &Request<'_>) -> Self {
        let (reader, draft) = ((format.codec().reader)(), Draft::new(format, request));
        Self { format, reader, draft, events: None, start: Vec::new() }
    }

    /// Reads the next bytes, and hands `on_delta` the text and the calls that they complete.
    ///
    /// # Errors
    ///
    /// If the provider reports an error, the bytes are not in this format, the stream is garbled, or
    /// the message has more than [`Request::max_calls`] calls.
    pub fn push(&mut self, bytes: &[u8], mut on_delta: impl FnMut(Delta)) -> Result<(), Error> {
        if self.events.is_some() {
            self.start.extend(bytes.iter().take(200_usize.saturating_sub(self.start.len())));
            return self.stream(bytes, &mut on_delta);
        }
        // White space comes before a slow JSON body, to keep the connection open.
        let blank = |byte: &&u8| byte.is_ascii_whitespace() || "\u{feff}".as_bytes().contains(byte);
        let skipped = if self.start.is_empty() { bytes.iter().take_while(blank).count() } else { 0 };
        if matches!(self.start.first().or(bytes.get(skipped)), None | Some(b'{' | b'[')) {
            self.start.extend(&bytes[skipped..]);
            return Ok(());
        }
        self.events = Some(SseDecoder::with_limit(NonZeroUsize::MAX));
        self.push(&bytes[skipped..], on_delta)
    }

    /// Ends the body. `on_delta` gets all the text and calls that it has not had yet.
    ///
    /// # Errors
    ///
    /// As for [`Decoder::push`], or if the body ended before its message did.
    pub fn finish(mut self, mut on_delta: impl FnMut(Delta)) -> Result<Response, Error> {
        let start = std::mem::take(&mut self.start);
        let start = String::from_utf8_lossy(&start);
        let read = match self.events {
            // Some servers leave out the blank line after their last event.
            Some(_) => self.stream(b"\n\n", &mut on_delta).map_err(|error| match error {
                Error::InvalidResponse { .. } => Error::EndedEarly,
                error => error,
            }),
            None => self.data(&start, false),
        };
        read?;
        self.reader.finish(&mut self.draft);
        let is_stream = start.starts_with(':')
            || ["data:", "event:", "id:", "retry:"]
                .iter()
                .any(|field| start.starts_with(&field[..field.len().min(start.len())]));
        if !self.draft.is_complete() && !is_stream {
            let expected = self.format;
            return Err(Error::invalid_response(format!("expected the format {expected}, got: {}", clip(&start, 200))));
        }
        self.draft.finish(on_delta)
    }

    /// Whether the stream has had its last event.
    #[cfg(feature = "http")]
    pub(in crate::llm) fn has_ended(&self) -> bool {
        self.draft.ended
    }

    fn stream(&mut self, mut bytes: &[u8], on_delta: &mut impl FnMut(Delta)) -> Result<(), Error> {
        while let Some(event) = self.events.as_mut().and_then(|events| events.next(&mut bytes)) {
            match event.map_err(|error| Error::invalid_response(error.to_string()))? {
                SseEvent::Message(message) if !self.draft.ended => {
                    // Some gateways pass a comment on as data. No line of JSON starts as one does.
                    let lines = message.data.split('\n').filter(|line| !line.trim_start().starts_with(':'));
                    let data = Vec::from_iter(lines).join("\n");
                    if !data.trim().is_empty() {
                        self.data(&data, message.event == "error")?;
                    }
                }
                _ => {}
            }
        }
        self.draft.hand_out(on_delta);
        Ok(())
    }

    fn data(&mut self, data: &str, is_error: bool) -> Result<(), Error> {
        if data.trim() == "[DONE]" {
            self.draft.ended = self.reader.done();
            return Ok(());
        }
        let json = surrogates::replace(data, surrogates::stand_in);
        self.draft.has_halves |= json.len() != data.len();
        let events = match self.format.codec().route.parse(&json) {
            Ok(Value::Array(events)) => events,
            Ok(event) => vec![event],
            Err(_) if is_error => vec![data.into()],
            Err(error) if error.is_eof() && self.events.is_none() => return Err(Error::EndedEarly),
            Err(error) => {
                return Err(Error::invalid_response(format!("{error} in: {}", clip(data, 200))));
            }
        };
        events.into_iter().try_for_each(|event| match &event["error"] {
            Value::Null if is_error || event["type"] == "error" || event["object"] == "error" => {
                Err(Error::reported(None, &event))
            }
            Value::Null if !event.is_object() => Ok(()),
            Value::Null => self.reader.read(event, &mut self.draft),
            error => Err(Error::reported(None, error)),
        })
    }
}

impl fmt::Debug for Decoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decoder").field("format", &self.format).finish_non_exhaustive()
    }
}
