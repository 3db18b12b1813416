//! Where a model or a host differs from its format.

/// A way in which a model or a host differs from its [`Format`](super::Format).
///
/// Set one with `Client::quirk`, or in [`Request::quirks`](super::Request::quirks). It changes what is
/// sent, and never the conversation. A provider's refusal that one would cure names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Quirk {
    /// Chat: the limit on tokens goes in `max_tokens`. DeepSeek and Ollama ignore the newer field.
    MaxTokens,
    /// Each call's id goes back as nine letters and digits, as Mistral demands.
    ShortIds,
    /// Chat: a few words of the assistant stand between a result and a user's message, as Mistral demands.
    NoUserAfterTool,
    /// Chat: each message with calls has a `reasoning_content`, even an empty one, as DeepSeek demands
    /// while it thinks.
    ReasoningContent,
    /// Gemini: the images of results follow them, as its models before version 3 demand. Those are also
    /// known by their names.
    ImagesAfterResults,
    /// Anthropic: the provider drops thinking that a change of the system prompt, the tools or earlier
    /// messages has made stale. Outside a `Client`, also send the header
    /// `anthropic-beta: thinking-binding-controls-2026-08-01`.
    DropStaleThinking,
    /// No reasoning, signature or other part that is a provider's own goes back.
    NoReasoning,
    /// Chat and Responses: a [freeform](crate::Tool::is_freeform) tool goes out as a function of one string. Few
    /// servers but OpenAI's own have custom tools.
    NoCustomTools,
    /// The model or its host takes no PDF, as in Azure's Chat. A prompt with one is refused, and one that is in the
    /// history already is named in its place.
    NoPdf,
    /// The schema of a [typed reply](super::Agent::ask_for) goes in the system prompt. Some hosts have no structured
    /// output, and on others it keeps the model from calling tools.
    ReplySchemaInPrompt,
    /// Anthropic: the host is Vertex, which wants the model in the path and the API's version in the body. The base URL
    /// ends with `/publishers/anthropic`.
    Vertex,
}
