//! A model for tests.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use super::{Conversation, Delta, Error, Model, Request, Response};
use crate::call::Call;
use crate::contain::lock;

/// A [`Model`] that answers each request with the next line of a script.
///
/// Clones share the script, so a test can keep one to see what the model was shown. A request
/// past the end of the script is an error. The [module](super) has an example.
#[derive(Clone, Debug, Default)]
pub struct ScriptedModel(Arc<Mutex<Script>>);

#[derive(Debug, Default)]
struct Script {
    lines: VecDeque<Result<Response, Error>>,
    seen: Vec<Conversation>,
}

impl ScriptedModel {
    /// A model with an empty script.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a message of calls.
    #[must_use]
    pub fn calls(self, calls: impl IntoIterator<Item = Call>) -> Self {
        self.then(Ok(Response::new("", calls)))
    }

    /// Adds a message of text.
    #[must_use]
    pub fn text(self, text: impl Into<String>) -> Self {
        self.then(Ok(Response::new(text, [])))
    }

    /// Adds any response, or an error.
    #[must_use]
    pub fn then(self, line: Result<Response, Error>) -> Self {
        lock(&self.0).lines.push_back(line);
        self
    }

    /// The conversation as each request so far showed it.
    pub fn seen(&self) -> Vec<Conversation> {
        lock(&self.0).seen.clone()
    }
}

impl Model for ScriptedModel {
    async fn respond(&self, request: Request<'_>, _: &mut (dyn FnMut(Delta) + Send)) -> Result<Response, Error> {
        let mut script = lock(&self.0);
        script.seen.push(request.conversation.clone());
        let number = script.seen.len();
        script
            .lines
            .pop_front()
            .unwrap_or_else(|| Err(Error::Other(format!("the script has no line for request {number}").into())))
    }
}
