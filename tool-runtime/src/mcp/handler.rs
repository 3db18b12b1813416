//! Answers an MCP client's requests from a session.

use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;
use tokio::sync::Semaphore;

use super::arrival::Place;
use super::message::UNREADABLE;
use super::progress::Progress;
use crate::call::{Call, Outcome, Status};
use crate::llm::dialect;
use crate::session::Session;
use crate::tool::Tool;

/// How many calls of all clients may be running or queued. Further ones are refused.
const MAX_CALLS: usize = 1024;

#[derive(Clone, Debug)]
pub(super) struct Handler {
    pub(super) session: Session,
    pub(super) name: String,
    pub(super) version: String,
    pub(super) instructions: Option<String>,
    calls: Arc<Semaphore>,
}

impl Handler {
    pub(super) fn new(session: Session) -> Self {
        let (name, version) = (env!("CARGO_PKG_NAME").to_owned(), env!("CARGO_PKG_VERSION").to_owned());
        Self { session, name, version, instructions: None, calls: Arc::new(Semaphore::new(MAX_CALLS)) }
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let mut info = ServerConfig::new(ServerCapabilities::builder().enable_tools().build());
        info.server_info = Implementation::new(&self.name, &self.version);
        info.instructions.clone_from(&self.instructions);
        info
    }

    fn get_tool(&self, name: &str) -> Option<rmcp::model::Tool> {
        self.session.registry().get(name).map(listed)
    }

    async fn list_tools(
        &self,
        page: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        if page.is_some_and(|page| page.cursor.is_some()) {
            return Err(ErrorData::invalid_params("this server's list has one page, and takes no cursor", None));
        }
        Ok(ListToolsResult::with_all_items(self.session.registry().iter().map(listed).collect()))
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
        let mut turn = self.session.turn();
        let canceller = turn.canceller();
        let progress = context.meta.get_progress_token().map(|token| Progress::new(turn.events(), token));
        turn.submit(call);
        drop(place);

        // Nothing here waits for the client, so one that reads no more can still cancel.
        let report = context.ct.run_until_cancelled(async { Some(progress?.forward(&context.peer).await) });
        let cancel = async {
            context.ct.cancelled().await;
            canceller.cancel();
            std::future::pending().await
        };
        let (outcomes, _) =
            tokio::select! { ended = async { tokio::join!(turn.finish(), report) } => ended, never = cancel => never };
        result(&outcomes[0]).map(Into::into)
    }
}

fn not_run(reason: &str) -> CallToolResponse {
    CallToolResult::error(vec![ContentBlock::text(format!("Not run: {reason}."))]).into()
}

fn listed(tool: &Tool) -> rmcp::model::Tool {
    rmcp::model::Tool::new(tool.name().to_owned(), tool.description().to_owned(), dialect::mcp(tool))
        .annotate(ToolAnnotations::new().read_only(tool.is_read_only()))
}

fn result(outcome: &Outcome) -> Result<CallToolResult, ErrorData> {
    let text = (!outcome.text().is_empty() || outcome.images().is_empty()).then(|| ContentBlock::text(outcome.text()));
    let images = outcome.images().iter().map(|image| ContentBlock::image(image.base64(), image.media_type()));
    let content = text.into_iter().chain(images).collect();
    match outcome.status() {
        Status::Ok => Ok(CallToolResult::success(content)),
        Status::UnknownTool => Err(ErrorData::invalid_params(outcome.text().to_owned(), None)),
        _ => Ok(CallToolResult::error(content)),
    }
}
