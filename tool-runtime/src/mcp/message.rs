//! Makes messages readable that rmcp would drop, so that nobody waits in vain for a reply.
//!
//! JavaScript writes half of a UTF-16 pair, Python writes `NaN`, and serde_json also refuses `1e999` and
//! deep nesting.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde_json::{Number, Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};

use crate::arguments::Nesting;
use crate::surrogates;

/// The most bytes of one message.
pub(super) const MAX_BYTES: usize = 16 << 20;

/// The one key of the arguments of a call that could not be read. Its value says why.
pub(super) const UNREADABLE: &str = "\0unreadable";

/// What is nested deeper is passed on as a string.
const DEEPEST: usize = 100;

/// The lines of `input`, each [mended](mend) as an `M`. One that is too long stays as it is, for rmcp to refuse.
pub(super) fn mended_lines<M: DeserializeOwned>(input: impl AsyncRead + Send + Unpin + 'static) -> DuplexStream {
    let (mut output, lines) = tokio::io::duplex(64 << 10);
    tokio::spawn(async move {
        let (mut input, mut is_start) = (BufReader::new(input), true);
        loop {
            let mut line = Vec::new();
            if (&mut input).take(MAX_BYTES as u64).read_until(b'\n', &mut line).await? == 0 {
                return std::io::Result::Ok(());
            }
            let is_end = line.ends_with(b"\n");
            output.write_all(&if is_start && is_end { mend::<M>(&line) } else { line.as_slice().into() }).await?;
            is_start = is_end;
        }
    });
    lines
}

/// `message` in a form that reads as an `M`, if it is JSON-RPC at all.
///
/// A result keeps all that it can. A call is never run with other arguments than it was sent.
pub(super) fn mend<M: DeserializeOwned>(message: &[u8]) -> Cow<'_, [u8]> {
    let Err(error) = serde_json::from_slice::<M>(message) else { return message.into() };
    let text = String::from_utf8_lossy(message);
    let text = surrogates::replace(text.trim_start_matches('\u{feff}'), |_| char::REPLACEMENT_CHARACTER);
    let Ok(mut mended @ Value::Object(_)) = serde_json::from_str(&quote_refused(&text)) else { return message.into() };
    let is_sound = serde_json::from_slice::<Value>(message.strip_prefix("\u{feff}".as_bytes()).unwrap_or(message));
    if let (Err(error), Some(params @ Value::Object(_))) = (is_sound, mended.pointer_mut("/params"))
        && params.get("arguments").is_some()
    {
        params["arguments"] = json!({ UNREADABLE: error.to_string() });
    }
    if M::deserialize(&mended).is_err() && !mended["id"].is_null() {
        mended = match mended.get("method") {
            Some(_) => json!({ "jsonrpc": "2.0", "id": mended["id"], "method": "unreadable request" }),
            None => {
                let words = mended["error"]["message"].as_str().or(mended["error"].as_str());
                let message = words.map_or_else(|| format!("its reply cannot be read: {error}"), str::to_owned);
                json!({ "jsonrpc": "2.0", "id": mended["id"], "error": { "code": -32603, "message": message } })
            }
        };
    }
    format!("{mended}\n").into_bytes().into()
}

/// `text` with each number that serde_json refuses, and all that nests too deep, as a string of itself.
fn quote_refused(text: &str) -> String {
    let (mut quoted, mut copied, mut nesting) = (String::new(), 0, Nesting::default());
    // Where the word, or the value that is too deep, starts.
    let mut start = None;
    for (at, byte) in text.bytes().chain([b' ']).enumerate() {
        let was_deep = nesting.depth > DEEPEST;
        let is_word = nesting.step(byte) && (byte.is_ascii_alphanumeric() || b"+-.".contains(&byte));
        if is_word || nesting.depth > DEEPEST {
            start.get_or_insert(at);
        } else if let Some(start) = start.take() {
            let end = at + usize::from(was_deep);
            let part = &text[start..end];
            if !["true", "false", "null"].contains(&part) && part.parse::<Number>().is_err() {
                quoted.extend([&text[copied..start], &Value::from(part).to_string()]);
                copied = end;
            }
        }
    }
    quoted + &text[copied..]
}
