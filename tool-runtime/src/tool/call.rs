//! A model's request to run a tool.

/// One call, as the model sent it.
///
/// ```
/// let call = tool_runtime::Call::new("id-1", "search", r#"{"query":"tokio"}"#);
/// assert_eq!(call.name(), "search");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) arguments: String,
    /// Why the call must not run, however it looks. A decoder sets this, and a session obeys.
    pub(crate) withheld: Option<&'static str>,
}

impl Call {
    /// A call of the tool `name` with JSON text as its `arguments`.
    ///
    /// The id is handed back in the outcome, and need not be unique.
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: impl Into<String>) -> Self {
        Self { id: id.into(), name: name.into(), arguments: arguments.into(), withheld: None }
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
}
