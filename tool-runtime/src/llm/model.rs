//! What an agent asks of a model.

use std::sync::Arc;

use super::{Conversation, Error, Message, Quirk, ReplySchema, Response};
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

    /// Who serves the model, such as `anthropic`, for the `gen_ai.provider.name` of an agent's span.
    fn provider_name(&self) -> Option<&str> {
        None
    }

    /// Refuses a user's message whose [attachments](Message::attachments) the model cannot take. An agent asks this
    /// before it adds the message to its conversation.
    ///
    /// # Errors
    ///
    /// By default, never.
    fn check_prompt(&self, prompt: &Message) -> Result<(), Error> {
        let _ = prompt;
        Ok(())
    }
}

impl<M: Model> Model for Arc<M> {
    fn respond(
        &self,
        request: Request<'_>,
        on_delta: &mut (dyn FnMut(Delta) + Send),
    ) -> impl Future<Output = Result<Response, Error>> + Send {
        M::respond(self, request, on_delta)
    }

    fn provider_name(&self) -> Option<&str> {
        M::provider_name(self)
    }

    fn check_prompt(&self, prompt: &Message) -> Result<(), Error> {
        M::check_prompt(self, prompt)
    }
}

/// A [`Model`] as a trait object.
pub(super) trait DynModel: Send + Sync {
    fn respond<'a>(
        &'a self,
        request: Request<'a>,
        on_delta: &'a mut (dyn FnMut(Delta) + Send),
    ) -> BoxFuture<'a, Result<Response, Error>>;

    fn provider(&self) -> Option<&str>;

    fn check(&self, prompt: &Message) -> Result<(), Error>;
}

impl<M: Model> DynModel for M {
    fn respond<'a>(
        &'a self,
        request: Request<'a>,
        on_delta: &'a mut (dyn FnMut(Delta) + Send),
    ) -> BoxFuture<'a, Result<Response, Error>> {
        Box::pin(Model::respond(self, request, on_delta))
    }

    fn provider(&self) -> Option<&str> {
        self.provider_name()
    }

    fn check(&self, prompt: &Message) -> Result<(), Error> {
        self.check_prompt(prompt)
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
    /// The most tokens to generate. Anthropic demands a limit, and gets 8,192 for `None`, which
    /// includes thinking and is too little for a hard task.
    pub max_tokens: Option<u32>,
    /// Whether to offer the tools as [`Format::strict_tools`](super::Format::strict_tools) does.
    pub strict: bool,
    /// Whether to ask for a stream.
    pub stream: bool,
    /// Whether to have the start of the request cached, where that takes asking. Anthropic gets marks on
    /// the tools, the system prompt and the latest messages. Responses gets the system prompt as a
    /// message, since some models never cache `instructions`.
    pub cache: bool,
    /// Whether OpenAI may keep the response, which in Responses it does for `None`. Nothing here needs it to.
    pub store: Option<bool>,
    /// The name of the server. Reasoning and signatures from a server with a name go back to that name alone.
    pub provider: Option<&'a str>,
    /// Where the model or its host differs from the format.
    pub quirks: &'a [Quirk],
    /// The most images to send, the latest first. Others are named in their place. `None` is the format's limit.
    pub max_images: Option<usize>,
    /// A message with more calls is an error. The default is 1,024.
    pub max_calls: usize,
    /// What a message without calls must be the JSON of.
    pub reply: Option<&'a ReplySchema>,
    /// Whether [`Delta::Reasoning`] and [`Delta::Arguments`] are wanted. It changes nothing that is sent.
    pub previews: bool,
}

impl<'a> Request<'a> {
    pub(super) const MAX_CALLS: usize = 1024;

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
            cache: false,
            store: None,
            provider: None,
            quirks: &[],
            max_images: None,
            max_calls: Self::MAX_CALLS,
            reply: None,
            previews: false,
        }
    }

    pub(super) fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }

    /// Whether Anthropic is to drop stale thinking. Without reasoning, there is none.
    pub(super) fn drops_stale_thinking(&self) -> bool {
        self.has(Quirk::DropStaleThinking) && !self.has(Quirk::NoReasoning)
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
    /// More of the reasoning that the provider shows, if the request asks for [previews](Request::previews).
    Reasoning(String),
    /// More of the JSON of a call that is not whole yet, if the request asks for [previews](Request::previews). It is
    /// for showing: what runs is the [`Delta::Call`].
    Arguments {
        /// The call's position among those of the message.
        index: usize,
        /// Its tool.
        name: String,
        /// What is new.
        text: String,
    },
}
