//! The settings that cure a provider's refusal, found by its words.

use super::Quirk;

pub(super) struct Remedy {
    /// Alternatives, each of phrases that must all occur, in lower case.
    signs: &'static [&'static [&'static str]],
    pub(super) hint: &'static str,
    /// A client sends the request once more with this. It is for refusals that no user could foresee, and
    /// that would otherwise end a conversation for good.
    #[cfg_attr(not(feature = "http"), expect(dead_code))]
    pub(super) fallback: Option<Quirk>,
}

const fn hint(signs: &'static [&'static [&'static str]], hint: &'static str) -> Remedy {
    Remedy { signs, hint, fallback: None }
}

/// The earliest that fits is taken.
static REMEDIES: [Remedy; 16] = [
    Remedy {
        signs: &[&["bound to a different conversation"]],
        hint: "set `Quirk::DropStaleThinking`, or else `Quirk::NoReasoning`",
        fallback: Some(Quirk::DropStaleThinking),
    },
    Remedy {
        signs: &[
            &["signature", "invalid"],
            &["signature", "not valid"],
            &["signature", "corrupt"],
            &["encrypted content"],
            &["item with id", "not found"],
            &["block_binding"],
        ],
        hint: "the history may hold another server's reasoning: name each server with `Client::provider`, or set \
               `Quirk::NoReasoning`",
        fallback: Some(Quirk::NoReasoning),
    },
    hint(
        &[&["reasoning_content"]],
        "set `Quirk::ReasoningContent` if the server needs that field, or `Quirk::NoReasoning` if it refuses it",
    ),
    hint(
        &[&["response_format"], &["output_config"], &["text.format"], &["json mode"], &["response mime type"]],
        "if the model has no structured output, or none beside tools, set `Quirk::ReplySchemaInPrompt`",
    ),
    hint(
        &[&["custom tool"], &["'custom'"], &["`custom`"], &["tool type"], &["tools", "type", "function", "should be"]],
        "if the server has no custom tools, set `Quirk::NoCustomTools`",
    ),
    hint(
        &[&["tool_choice"], &["forc", "tool"]],
        "if this model cannot be forced to call, use `ToolChoice::Auto` and ask for the call in the prompt",
    ),
    hint(
        &[&["tools", "reasoning"], &["/v1/responses"]],
        "use `Format::OpenAiResponses`, or turn reasoning off with `.body_field(\"reasoning_effort\", \"none\")`",
    ),
    hint(&[&["max_completion_tokens"]], "if the server knows only `max_tokens`, set `Quirk::MaxTokens`"),
    hint(&[&["role", "user", "after", "tool"]], "set `Quirk::NoUserAfterTool`"),
    hint(&[&["tool call id", "9"]], "set `Quirk::ShortIds`"),
    hint(
        &[&["tools", "too long"], &["tools", "maximum"], &["too many tools"]],
        "offer fewer tools, with `Agent::offer`, `Agent::tool_search` or `Registry::filter`",
    ),
    hint(&[&["multimodal function response"]], "set `Quirk::ImagesAfterResults`"),
    hint(&[&["pdf"], &["file_data"], &["unsupported content"]], "if the model cannot take the PDF, set `Quirk::NoPdf`"),
    hint(&[&["image"]], "if the model takes fewer images, or none, set `Client::max_images`"),
    hint(&[&["cache_control"]], "set `Client::cache(false)`"),
    hint(&[&["strict"], &["schema", "too complex"]], "set `Client::strict(false)`"),
];

pub(super) fn find(message: &str) -> Option<&'static Remedy> {
    let message = message.to_lowercase();
    REMEDIES.iter().find(|remedy| remedy.signs.iter().any(|all| all.iter().all(|phrase| message.contains(phrase))))
}
