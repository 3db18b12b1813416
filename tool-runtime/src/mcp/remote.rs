//! The connection to an imported server.

use std::collections::HashSet;
use std::error::Error;

use data_encoding::BASE64;
use rmcp::model::{
    CallToolRequestParams, ClientConfig, ClientRequest, Implementation, ListToolsRequest, PaginatedRequestParams,
    ProtocolVersion,
};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::IntoTransport;
use rmcp::{RoleClient, ServiceError};
use serde_json::Value;

use crate::call::{Output, error_text};
use crate::secrets::Secrets;
use crate::session::CallHandle;
use crate::tool::Returned;

/// A list with more pages is taken to be endless.
const MAX_PAGES: usize = 1000;

/// Dropping it closes the connection, and ends a child process.
pub(super) struct Remote {
    service: RunningService<RoleClient, ClientConfig>,
    secrets: Secrets,
    /// A child process that breaks the connection has stopped. Another server may still be at work.
    is_child: bool,
}

fn describe(error: &dyn Error, secrets: &Secrets) -> String {
    secrets.redact(&error_text(error.to_string(), error.source()))
}

impl Remote {
    pub(super) async fn connect<E: Error + Send + Sync + 'static, A>(
        transport: impl IntoTransport<RoleClient, E, A>,
        secrets: Secrets,
        is_child: bool,
    ) -> Result<Self, String> {
        let mut client = ClientConfig::default();
        client.client_info = Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
        let lifecycle = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::LATEST],
            legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
        };
        let service =
            client.serve_with_lifecycle(transport, lifecycle).await.map_err(|error| describe(&error, &secrets))?;
        Ok(Self { service, secrets, is_child })
    }

    /// The tools of every page, as plain JSON so that one bad entry does not fail its page.
    pub(super) async fn list(&self) -> Result<Vec<Value>, String> {
        let (mut tools, mut cursor, mut seen) = (Vec::new(), None, HashSet::new());
        while seen.len() < MAX_PAGES && seen.insert(cursor.clone()) {
            let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
            let page = self.service.send_request(ClientRequest::ListToolsRequest(request)).await;
            let page = serde_json::to_value(page.map_err(|error| describe(&error, &self.secrets))?).unwrap_or_default();
            tools.extend_from_slice(page["tools"].as_array().ok_or("its list has no `tools`")?);
            cursor = page["nextCursor"].as_str().map(str::to_owned);
            if cursor.is_none() {
                return Ok(tools);
            }
        }
        Err(format!("its list of tools repeats a cursor or has over {MAX_PAGES} pages"))
    }

    pub(super) async fn call(&self, name: String, arguments: Value, call: &CallHandle) -> Returned {
        let mut request = CallToolRequestParams::new(name);
        request.arguments = if let Value::Object(arguments) = arguments { Some(arguments) } else { None };
        let result = self.service.call_tool(request).await.map_err(|error| match error {
            ServiceError::McpError(error) => {
                format!("the MCP server refused the call: {}", self.secrets.redact(&error.message))
            }
            error => {
                if !self.is_child {
                    call.doubt();
                }
                format!(
                    "the MCP server gave no result, so the call may have taken effect: {}",
                    describe(&error, &self.secrets)
                )
            }
        })?;
        let output = output(&serde_json::to_value(&result).unwrap_or_default());
        if result.is_error == Some(true) { Err(output) } else { Ok(output) }
    }
}

/// What cannot be shown to a model is named in the text.
fn output(result: &Value) -> Output {
    let (mut output, mut lines) = (Output::default(), Vec::new());
    for block in result["content"].as_array().into_iter().flatten() {
        let inner = block.get("resource").unwrap_or(block);
        let media_type = inner["mimeType"].as_str().unwrap_or("no stated type");
        let data = inner["data"].as_str().or(inner["blob"].as_str());
        let image =
            data.filter(|_| media_type.starts_with("image/")).and_then(|data| BASE64.decode(data.as_bytes()).ok());
        match (inner["text"].as_str(), image, data) {
            (Some(text), ..) => lines.push(text.to_owned()),
            (_, Some(image), _) => output = output.with_image(media_type, image),
            (_, _, Some(_)) => lines.push(format!("[content of {media_type} was left out]")),
            _ => lines.push(block.to_string()),
        }
    }
    // A server should repeat its structured content as text, but need not.
    if let Some(structured) = result.get("structuredContent").filter(|_| lines.is_empty()) {
        lines.push(structured.to_string());
    }
    output.set_text(lines.join("\n"));
    output
}
