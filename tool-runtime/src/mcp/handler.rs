//! Answers an MCP client's requests from a session.

use std::sync::{Arc, Mutex};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, SubscriptionFilter,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;

use super::arrival::Place;
use super::entry::listed;
use super::message::UNREADABLE;
use super::progress::Progress;
use crate::call::{Call, Outcome, Status};
use crate::contain::lock;
use crate::registry::Registry;
use crate::session::{Events, Session};

/// How many calls of all clients may be running or queued. Further ones are refused.
const MAX_CALLS: usize = 1024;

#[derive(Debug)]
pub(super) struct Handler {
    /// The view whose tools are served. It can change for as long as a sender is left.
    view: watch::Receiver<Session>,
    pub(super) name: String,
    pub(super) version: String,
    pub(super) instructions: Option<String>,
    calls: Arc<Semaphore>,
    /// The one task that tells a client of an older protocol about changes, which ends with its connection.
    notifier: Mutex<JoinSet<()>>,
}

impl Handler {
    pub(super) fn new(view: watch::Receiver<Session>) -> Self {
        let (name, version) = (env!("CARGO_PKG_NAME").to_owned(), env!("CARGO_PKG_VERSION").to_owned());
        let calls = Arc::new(Semaphore::new(MAX_CALLS));
        Self { view, name, version, instructions: None, calls, notifier: Mutex::default() }
    }

    /// The handler of one connection, whose client hears of each change from now on.
    pub(super) fn for_connection(&self) -> Self {
        let (mut view, calls) = (self.view.clone(), self.calls.clone());
        view.mark_unchanged();
        let (name, version, instructions) = (self.name.clone(), self.version.clone(), self.instructions.clone());
        Self { view, name, version, instructions, calls, notifier: Mutex::default() }
    }

    pub(super) fn session(&self) -> Session {
        self.view.borrow().clone()
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let tools = ServerCapabilities::builder().enable_tools();
        let can_change = self.view.has_changed().is_ok();
        let mut info = ServerConfig::new(if can_change { tools.enable_tool_list_changed() } else { tools }.build());
        info.server_info = Implementation::new(&self.name, &self.version);
        info.instructions.clone_from(&self.instructions);
        info
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let (mut view, mut notifier) = (self.view.clone(), JoinSet::new());
        notifier.spawn(async move {
            while view.changed().await.is_ok() && context.peer.notify_tool_list_changed().await.is_ok() {}
        });
        *lock(&self.notifier) = notifier;
    }

    fn accepted_subscription_filter(&self, _: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(SubscriptionFilter::builder().tools_list_changed().build())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let mut view = self.view.clone();
        let notify =
            async { while view.changed().await.is_ok() && context.sink().notify_tool_list_changed().await.is_ok() {} };
        context.request_context().ct.run_until_cancelled(notify).await;
        Ok(())
    }

    fn get_tool(&self, name: &str) -> Option<rmcp::model::Tool> {
        self.session().registry().get(name).map(listed)
    }

    async fn list_tools(
        &self,
        page: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        if page.is_some_and(|page| page.cursor.is_some()) {
            return Err(ErrorData::invalid_params("this server's list has one page, and takes no cursor", None));
        }
        Ok(ListToolsResult::with_all_items(self.session().registry().iter().map(listed).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        mut context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = request.arguments.unwrap_or_default();
        if let Some(reason) = arguments.get(UNREADABLE).and_then(Value::as_str) {
            return Ok(not_run(&format!("the arguments are not valid JSON: {reason}")));
        }
        let call = Call::new(context.id.to_string(), request.name, Value::from(arguments).to_string());
        let place = context.extensions.remove::<Arc<Place>>();
        let reached = async { Some(place.as_ref()?.reached().await) };
        let Some(_slot) = context.ct.run_until_cancelled(reached).await else {
            return Ok(not_run("the call was cancelled before it started"));
        };
        let Ok(_room) = self.calls.try_acquire() else {
            return Ok(not_run(&format!("the server has {MAX_CALLS} calls already; send it again later")));
        };
        let session = self.session();
        let mut view = session.without_pauses();
        let mut progress = None;
        if let Some(token) = context.meta.get_progress_token() {
            let (events, listener) = Events::of_children(view.parent_number());
            (progress, view) = (Some(Progress::new(events, token)), view.heard_by(listener));
        }
        let mut turn = view.turn();
        let canceller = turn.canceller();
        turn.submit(call);
        drop(place);

        // Nothing here waits for the client, so one that reads no more can still cancel.
        let report = context.ct.run_until_cancelled(async {
            if let Some(progress) = progress {
                progress.forward(&context.peer).await;
            }
        });
        let cancel = async {
            context.ct.cancelled().await;
            canceller.cancel();
            std::future::pending().await
        };
        let (outcomes, _) =
            tokio::select! { ended = async { tokio::join!(turn.finish(), report) } => ended, never = cancel => never };
        result(&outcomes[0], session.registry()).map(Into::into)
    }
}

fn not_run(reason: &str) -> CallToolResponse {
    CallToolResult::error(vec![ContentBlock::text(format!("Not run: {reason}."))]).into()
}

fn result(outcome: &Outcome, registry: &Registry) -> Result<CallToolResult, ErrorData> {
    let text = (!outcome.text().is_empty() || outcome.images().is_empty()).then(|| ContentBlock::text(outcome.text()));
    let images = outcome.images().iter().map(|image| ContentBlock::image(image.base64(), image.media_type()));
    let mut content = Vec::from_iter(text.into_iter().chain(images));
    let structured = match (outcome.status(), registry.get(outcome.name()).and_then(|tool| tool.about.results.as_ref()))
    {
        (Status::Ok, None) => None,
        (Status::Ok, Some(results)) => {
            let Some(structured) = results.structured(&outcome.output) else {
                // A client throws away a success that does not fit the schema, and shows an error.
                let why = if outcome.is_truncated() { "was cut, and so does not fit" } else { "does not fit" };
                let note = format!("The call succeeded, but its result {why} the tool's output schema:");
                content.insert(0, ContentBlock::text(note));
                return Ok(CallToolResult::error(content));
            };
            Some(structured)
        }
        (Status::UnknownTool, _) => return Err(ErrorData::invalid_params(outcome.text().to_owned(), None)),
        _ => return Ok(CallToolResult::error(content)),
    };
    let mut result = CallToolResult::success(content);
    result.structured_content = structured;
    Ok(result)
}
