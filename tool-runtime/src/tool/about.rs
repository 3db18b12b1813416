//! What a tool says about itself to people and to MCP clients. None of it decides how a call runs.

use std::sync::Arc;

use serde_json::Value;

use super::Tool;
use super::results::Results;

impl Tool {
    /// A name for people.
    pub fn title(&self) -> Option<&str> {
        self.about.title.as_deref()
    }

    /// Whether the tool may delete or overwrite, and not just add, if it says.
    pub fn destructive_hint(&self) -> Option<bool> {
        self.about.destructive
    }

    /// Whether the tool deals with an open world, as a web search does, if it says.
    pub fn open_world_hint(&self) -> Option<bool> {
        self.about.open_world
    }

    /// The JSON Schema of the tool's results, if it publishes one.
    pub fn output_schema(&self) -> Option<&Value> {
        self.about.results.as_deref().map(Results::schema)
    }

    /// Sets the [title](Self::title).
    #[must_use]
    pub fn with_title(mut self, title: impl AsRef<str>) -> Self {
        self.about.title = Some(title.as_ref().into());
        self
    }

    /// Sets the [hint](Self::destructive_hint).
    #[must_use]
    pub fn destructive(mut self, destructive: bool) -> Self {
        self.about.destructive = Some(destructive);
        self
    }

    /// Sets the [hint](Self::open_world_hint).
    #[must_use]
    pub fn open_world(mut self, open_world: bool) -> Self {
        self.about.open_world = Some(open_world);
        self
    }

    /// Sets the [output schema](Self::output_schema). A registry refuses one that is not valid.
    #[must_use]
    pub fn with_output_schema(mut self, schema: Value) -> Self {
        self.about.results = Some(Arc::new(Results::given(schema)));
        self
    }
}
