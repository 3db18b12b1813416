//! Lists and calls the tools of an imported server, over one connection.

use std::collections::HashSet;
use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientRequest, ErrorCode, GetExtensions, ListToolsRequest,
    PaginatedRequestParams,
};
use rmcp::service::{PeerRequestOptions, RequestHandle};
use rmcp::transport::streamable_http_client::StreamableHttpError;
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::Value;

use super::content;
use super::watch::{News, Watch};
use crate::call::Output;
use crate::secrets::Secrets;
use crate::session::CallHandle;
use crate::tool::Returned;
use crate::wording::error_text;

/// A list with more is taken to be endless.
const MAX_PAGES: usize = 1000;
const MAX_LIST_BYTES: usize = 64 << 20;

/// How often a server may have a call sent again with a state of its own.
const MAX_ROUNDS: usize = 10;

/// How long a call that was given up keeps its claims, unless its reply comes. A server that heeds a
/// cancel sends none, and one that does not may still be at work.
const TIME_TO_STOP: Duration = Duration::from_secs(5);

/// The errors with which a server refuses a request before it acts on it.
const REFUSALS: [ErrorCode; 4] =
    [ErrorCode::PARSE_ERROR, ErrorCode::INVALID_REQUEST, ErrorCode::METHOD_NOT_FOUND, ErrorCode::INVALID_PARAMS];

pub(super) const GONE: &str = "Not run: the MCP server is gone, so the call was never sent.";

pub(super) struct Remote<'a> {
    pub(super) peer: Peer<RoleClient>,
    pub(super) number: u64,
    pub(super) secrets: &'a Secrets,
    pub(super) news: &'a News,
    /// Is raised to `number` if a call finds the server gone.
    pub(super) lost: &'a AtomicU64,
}

pub(super) fn describe(error: &dyn Error, secrets: &Secrets) -> String {
    secrets.redact(&error_text(error))
}

impl Remote<'_> {
    /// The tools of every page, as plain JSON so that one bad entry does not fail its page.
    pub(super) async fn list(&self) -> Result<Vec<Value>, String> {
        let (mut tools, mut names, mut cursors) = (Vec::new(), HashSet::new(), HashSet::new());
        let (mut cursor, mut bytes) = (None, 0);
        for _ in 0..MAX_PAGES {
            let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
            let page = self.peer.send_request(ClientRequest::ListToolsRequest(request)).await;
            let page = serde_json::to_value(page.map_err(|error| describe(&error, self.secrets))?).unwrap_or_default();
            let (entries, known) = (page["tools"].as_array().ok_or("its list has no `tools`")?, names.len());
            names.extend(entries.iter().map(|entry| entry["name"].to_string()));
            cursor = page["nextCursor"].as_str().map(str::to_owned);
            if !cursors.insert(cursor.clone()) && names.len() == known {
                tracing::warn!(target: "tool_runtime", "an MCP server's list of tools repeats its cursor, and is taken to end there");
                return Ok(tools);
            }
            bytes += page.to_string().len();
            if bytes > MAX_LIST_BYTES {
                return Err(format!("its list of tools is over the limit of {MAX_LIST_BYTES} bytes"));
            }
            tools.extend_from_slice(entries);
            if cursor.is_none() {
                return Ok(tools);
            }
        }
        Err(format!("its list of tools has over {MAX_PAGES} pages"))
    }

    pub(super) async fn call(&self, name: String, arguments: Value, call: &CallHandle) -> Returned {
        let mut request = CallToolRequestParams::new(name);
        request.arguments = if let Value::Object(arguments) = arguments { Some(arguments) } else { None };
        for _ in 0..MAX_ROUNDS {
            let result = self.send(request.clone(), call).await?;
            match (result["resultType"].as_str(), result["requestState"].as_str()) {
                (None | Some("complete"), _) if result["isError"] == true => return Err(content::output(&result)),
                (None | Some("complete"), _) => return Ok(content::output(&result)),
                (_, Some(state)) if result["inputRequests"].as_object().is_none_or(|asked| asked.is_empty()) => {
                    request.request_state = Some(state.to_owned());
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                _ => break,
            }
        }
        Err(unknown(call, "it wants input or time that this client cannot give it"))
    }

    async fn send(&self, request: CallToolRequestParams, call: &CallHandle) -> Result<Value, Output> {
        let (watch, mut request) =
            (Watch::new(call.clone()), ClientRequest::CallToolRequest(CallToolRequest::new(request)));
        request.extensions_mut().insert(watch.clone());
        let reply = async {
            let handle = self.peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await?;
            let claims = (!call.access().is_read_only()).then(|| Box::new(call.hold()) as _);
            Awaited { handle: Some(handle), watch: watch.clone(), claims }.reply().await
        };
        reply.await.map_err(|error| match error {
            ServiceError::McpError(error) if REFUSALS.contains(&error.code) => {
                format!("the MCP server refused the call: {}", self.secrets.redact(&error.message)).into()
            }
            ServiceError::McpError(error) => unknown(call, &self.secrets.redact(&error.message)),
            _ if !watch.was_sent() => {
                self.lost.fetch_max(self.number, Ordering::SeqCst);
                GONE.into()
            }
            ServiceError::TransportSend(error) if could_not_connect(&*error.error) => {
                // The server may be back for the next call, which must not run without this one.
                call.doubt();
                self.news.tell();
                "Not run: the MCP server cannot be reached, so the call was never sent.".into()
            }
            error => unknown(call, &describe(&error, self.secrets)),
        })
    }
}

fn unknown(call: &CallHandle, reason: &str) -> Output {
    call.doubt();
    format!("the MCP server gave no result, so the call may have taken effect: {reason}").into()
}

fn could_not_connect(error: &(dyn Error + 'static)) -> bool {
    matches!(error.downcast_ref::<StreamableHttpError<reqwest::Error>>(), Some(StreamableHttpError::Client(error)) if error.is_connect())
}

/// A request that is cancelled if this is dropped before its reply.
struct Awaited {
    handle: Option<RequestHandle<RoleClient>>,
    watch: Arc<Watch>,
    /// Keeps the claims of a call that may change something.
    claims: Option<Box<dyn Send>>,
}

impl Awaited {
    async fn reply(mut self) -> Result<Value, ServiceError> {
        let reply = (&mut self.handle.as_mut().expect("only a reply or a drop takes it").rx).await;
        self.handle = None;
        Ok(serde_json::to_value(reply.unwrap_or(Err(ServiceError::TransportClosed))?).unwrap_or_default())
    }
}

impl Drop for Awaited {
    fn drop(&mut self) {
        let Some((handle, runtime)) = self.handle.take().zip(tokio::runtime::Handle::try_current().ok()) else {
            return;
        };
        let (watch, claims) = (self.watch.clone(), self.claims.take());
        runtime.spawn(async move {
            let stop = async {
                // It fails only if the server is gone.
                if handle.cancel(None).await.is_ok() && claims.is_some() {
                    watch.over().await;
                }
                drop(claims);
            };
            tokio::time::timeout(TIME_TO_STOP, stop).await
        });
    }
}
