//! A model's request to run a tool.

use smol_str::SmolStr;

/// The one parameter of a freeform tool.
pub(crate) const INPUT: &str = "input";

/// One call, as the model sent it.
///
/// ```
/// let call = tool_runtime::Call::new("id-1", "search", r#"{"query":"tokio"}"#);
/// assert_eq!(call.name(), "search");
/// ```
#[derive(Clone, Debug, Eq)]
pub struct Call {
    pub(crate) id: SmolStr,
    pub(crate) name: SmolStr,
    pub(crate) arguments: String,
    /// Why the call must not run, however it looks. A decoder sets this, and a session obeys.
    pub(crate) withheld: Option<Withheld>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Withheld {
    /// The token limit fell within the call.
    CutOff,
    /// The provider stopped the message that held it.
    Stopped,
    /// Its stream lacked events about it, or had some that are unknown or disagree.
    Damaged,
    /// Its stream had it before.
    Repeated,
    /// The request allowed no calls.
    Unwanted,
    /// It comes from a conversation, where it has its outcome.
    Recorded,
}

impl PartialEq for Call {
    fn eq(&self, other: &Self) -> bool {
        (&self.id, &self.name, &self.arguments) == (&other.id, &other.name, &other.arguments)
    }
}

impl Call {
    /// A call of the tool `name` with JSON text as its `arguments`.
    ///
    /// The id is handed back in the outcome, and need not be unique.
    #[inline]
    pub fn new(id: impl AsRef<str>, name: impl AsRef<str>, arguments: impl Into<String>) -> Self {
        Self { id: small(id.as_ref()), name: small(name.as_ref()), arguments: arguments.into(), withheld: None }
    }

    /// A call of a [freeform](crate::Tool::is_freeform) tool with its `text`. The arguments are `{"input": text}`.
    pub fn freeform(id: impl AsRef<str>, name: impl AsRef<str>, text: impl AsRef<str>) -> Self {
        Self::new(id, name, serde_json::json!({ INPUT: text.as_ref() }).to_string())
    }

    /// The id that pairs the call with its result in a provider's format.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The name of the tool.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The arguments as text, which may not be valid.
    pub fn arguments(&self) -> &str {
        &self.arguments
    }

    /// Whether a session refuses the call however it looks, as it does one that the token limit cut off.
    ///
    /// [`Call::new`] knows nothing of that. Where you store a call or rebuild it, keep this flag with it.
    pub fn is_withheld(&self) -> bool {
        self.withheld.is_some()
    }

    /// Sets whether a session refuses the call. One that had no other reason counts as cut off.
    #[must_use]
    pub fn withheld(self, withheld: bool) -> Self {
        Self { withheld: withheld.then(|| self.withheld.unwrap_or(Withheld::CutOff)), ..self }
    }
}

/// `SmolStr::new`, but with the common case built in place. It holds up to 23 bytes without a heap.
#[inline(always)]
fn small(text: &str) -> SmolStr {
    if text.len() <= 23 { SmolStr::new_inline(text) } else { SmolStr::new(text) }
}
