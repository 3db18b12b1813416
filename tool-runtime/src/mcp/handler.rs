//! Answers an MCP client's requests from a session.

use std::pin::pin;
use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;

use super::arrival::Place;
use crate::call::{Call, Outcome, Status};
use crate::llm::dialect;
use crate::session::{Event, EventKind, Session};
use crate::tool::Tool;

#[derive(Clone, Debug)]
pub(super) struct Handler {
    pub(super) session: Session,
    pub(super) name: String,
    pub(super) version: String,
    pub(super) instructions: Option<String>,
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
        let arguments = Value::from(request.arguments.unwrap_or_default()).to_string();
        let call = Call::new(context.id.to_string(), request.name, arguments);
        let place = context.extensions.remove::<Arc<Place>>();
        if let Some(place) = &place {
            place.reached().await;
        }
        let mut turn = self.session.turn();
        let canceller = turn.canceller();
        if context.ct.is_cancelled() {
            canceller.cancel();
        }
        let mut events = context.meta.get_progress_token().map(|_| turn.events());
        turn.submit(call);
        drop(place);

        let mut finish = pin!(turn.finish());
        let mut cancelled = false;
        let mut outcomes = loop {
            tokio::select! {
                biased;
                () = context.ct.cancelled(), if !cancelled => {
                    cancelled = true;
                    canceller.cancel();
                }
                Some(event) = async { events.as_mut()?.recv().await } => report(&event, &context).await,
                outcomes = &mut finish => break outcomes,
            }
        };
        for event in events.iter_mut().flat_map(|events| events.drain()).collect::<Vec<_>>() {
            report(&event, &context).await;
        }
        result(&outcomes.remove(0)).map(Into::into)
    }
}

fn listed(tool: &Tool) -> rmcp::model::Tool {
    rmcp::model::Tool::new(tool.name().to_owned(), tool.description().to_owned(), dialect::mcp(tool))
        .annotate(ToolAnnotations::new().read_only(tool.is_read_only()))
}

async fn report(event: &Event, context: &RequestContext<RoleServer>) {
    if let (EventKind::Progress { done, total, message }, Some(token)) =
        (event.kind(), context.meta.get_progress_token())
    {
        let mut progress = ProgressNotificationParam::new(token, *done);
        (progress.total, progress.message) = (*total, Some(message.clone()).filter(|message| !message.is_empty()));
        // A client that has gone away needs no progress.
        let _ = context.peer.notify_progress(progress).await;
    }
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
