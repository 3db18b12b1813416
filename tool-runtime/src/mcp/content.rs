//! An imported tool's result as an output. What cannot be shown to a model is named in the text.

use data_encoding::BASE64_NOPAD;
use serde_json::Value;

use crate::call::Output;

pub(super) fn output(result: &Value) -> Output {
    let content = &result["content"];
    let blocks = content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice);
    let (mut output, mut lines) = (Output::default(), Vec::new());
    for block in blocks.iter().filter(|block| !block.is_null()) {
        let inner = block.get("resource").unwrap_or(block);
        let media_type = inner["mimeType"].as_str();
        let data = inner["data"].as_str().or(inner["blob"].as_str());
        let is_image = block["type"] == "image" || media_type.is_some_and(|kind| kind.starts_with("image/"));
        match (inner["text"].as_str().or(block.as_str()), data.filter(|_| is_image).and_then(decode), data) {
            (Some(text), ..) => lines.push(text.to_owned()),
            (_, Some(image), _) => output = output.with_image(media_type.unwrap_or("image/png"), image),
            (_, _, Some(_)) => {
                lines.push(format!(
                    "[content of {} was left out]",
                    media_type.or(block["type"].as_str()).unwrap_or("no stated type")
                ));
            }
            _ => lines.push(block.to_string()),
        }
    }
    // A server should repeat its structured content as text, but that may be a mere summary.
    let data = result.get("structuredContent").filter(|data| !data.is_null());
    if let Some(data) = data.filter(|data| !is_repeated(data, blocks, &lines)) {
        lines.retain(|line| !line.is_empty());
        lines.push(data.to_string());
    }
    output.set_text(lines.join("\n"));
    output.set_structured(data.cloned());
    output
}

/// Servers differ in padding, and some wrap lines or send a data URL.
fn decode(data: &str) -> Option<Vec<u8>> {
    let bare = data.rsplit(',').next()?.bytes().filter(|byte| !byte.is_ascii_whitespace() && *byte != b'=');
    BASE64_NOPAD.decode(&Vec::from_iter(bare)).ok()
}

/// Whether the blocks, whose texts are `lines`, say all that `data` does.
fn is_repeated(data: &Value, blocks: &[Value], lines: &[String]) -> bool {
    let says = |line: &String, value: &Value| value == line || line.parse::<Value>().is_ok_and(|line| line == *value);
    let is_said = |value: &Value| {
        let as_items = value.as_array().filter(|items| !items.is_empty());
        lines.iter().any(|line| says(line, value))
            || as_items.is_some_and(|items| {
                items == blocks
                    || items.len() == lines.len() && lines.iter().zip(items).all(|(line, item)| says(line, item))
            })
    };
    // What is no object is wrapped in one, as its `result` or `content`.
    let wrapped =
        data.as_object().filter(|members| members.len() == 1).and_then(|all| all.get("result").or(all.get("content")));
    is_said(data) || wrapped.is_some_and(is_said)
}
