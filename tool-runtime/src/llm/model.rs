//! What an agent asks of a model.

use std::sync::Arc;

use super::{Conversation, Error, Response};
use crate::call::Call;
use crate::contain::BoxFuture;
use crate::registry::Registry;

/// Something that writes the next message of a conversation.
///
/// ```
/// use tool_runtime::llm::{Delta, Error, Model, Request, Response};
///
/// struct Parrot;
///
/// impl Model for Parrot {
///     async fn respond(&self, request: Request<'_>, _: &mut (dyn FnMut(Delta) + Send)) -> Result<Response, Error> {
///         let last = request.conversation.messages().last();
///         Ok(Response::new(last.map(|message| message.text()).unwrap_or_default(), []))
///     }
/// }
/// ```
pub trait Model: Send + Sync + 'static {
    /// Returns the whole message.
    ///
    /// A model that streams also hands its pieces to `on_delta`, in order, so that text shows and
    /// read-only calls start early. It need not hand over all of them, or any.
    fn respond(
        &self,
        request: Request<'_>,
        on_delta: &mut (dyn FnMut(Delta) + Send),
    ) -> impl Future<Output = Result<Response, Error>> + Send;
}

impl<M: Model> Model for Arc<M> {
    fn respond(
        &self,
        request: Request<'_>,
        on_delta: &mut (dyn FnMut(Delta) + Send),
    ) -> impl Future<Output = Result<Response, Error>> + Send {
        M::respond(self, request, on_delta)
    }
}

/// A [`Model`] as a trait object.
pub(super) trait DynModel: Send + Sync {
    fn respond<'a>(
        &'a self,
        request: Request<'a>,
        on_delta: &'a mut (dyn FnMut(Delta) + Send),
    ) -> BoxFuture<'a, Result<Response, Error>>;
}

impl<M: Model> DynModel for M {
    fn respond<'a>(
        &'a self,
        request: Request<'a>,
        on_delta: &'a mut (dyn FnMut(Delta) + Send),
    ) -> BoxFuture<'a, Result<Response, Error>> {
        Box::pin(Model::respond(self, request, on_delta))
    }
}

/// What a model is shown. Start with [`Request::new`], and set the fields that you need.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request<'a> {
    /// The messages so far.
    pub conversation: &'a Conversation,
    /// The tools on offer.
    pub registry: &'a Registry,
    /// The system prompt.
    pub system: Option<&'a str>,
    /// Whether the model must call a tool.
    pub tool_choice: ToolChoice,
    /// Whether a message may hold several calls. `None` leaves it to the provider, and Gemini has
    /// no such switch.
    pub parallel_tool_calls: Option<bool>,
    /// The most tokens to generate. Anthropic demands a limit, and gets 8,192 for `None`.
    pub max_tokens: Option<u32>,
    /// Whether to offer the tools as [`Format::strict_tools`](super::Format::strict_tools) does.
    pub strict: bool,
    /// Whether to ask for a stream.
    pub stream: bool,
}

impl<'a> Request<'a> {
    /// A request that leaves all else to the provider.
    pub fn new(conversation: &'a Conversation, registry: &'a Registry) -> Self {
        Self {
            conversation,
            registry,
            system: None,
            tool_choice: ToolChoice::Auto,
            parallel_tool_calls: None,
            max_tokens: None,
            strict: false,
            stream: false,
        }
    }
}

/// Whether a model must call a tool.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ToolChoice {
    /// It decides for itself.
    #[default]
    Auto,
    /// It must not.
    None,
    /// It must call some tool.
    Required,
    /// It must call the tool of this name.
    Tool(String),
}

/// A piece of a message that is still arriving.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delta {
    /// More text. Reasoning is not text.
    Text(String),
    /// A whole call, to be submitted to a [streaming turn](crate::Session::streaming_turn).
    Call(Call),
    /// The pieces so far are void, because the request is being retried or the end of the message
    /// took a call back. Drop the streaming turn, and open a new one.
    Restart,
}

/// What has been handed out of one message.
#[derive(Debug, Default)]
pub(super) struct Told {
    text: usize,
    calls: Vec<Call>,
}

impl Told {
    pub(super) fn note(&mut self, delta: &Delta) {
        match delta {
            Delta::Text(text) => self.text += text.len(),
            Delta::Call(call) => self.calls.push(call.clone()),
            Delta::Restart => *self = Self::default(),
        }
    }

    /// The deltas that are still owed, now that the whole message is known.
    pub(super) fn rest(&self, response: &Response) -> Vec<Delta> {
        let (text, calls) = (response.text(), response.calls());
        let stand = self.calls.iter().zip(calls).all(|(told, call)| told.withheld == call.withheld);
        let agreed = text.get(self.text..).zip(calls.strip_prefix(&*self.calls)).filter(|_| stand);
        let restart = agreed.is_none().then_some(Delta::Restart);
        let (text, calls) = agreed.unwrap_or((&text, calls));
        let text = (!text.is_empty()).then(|| Delta::Text(text.to_owned()));
        restart.into_iter().chain(text).chain(calls.iter().cloned().map(Delta::Call)).collect()
    }
}
