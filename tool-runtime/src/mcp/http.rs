//! Serves streamable HTTP, with a bound on all that a client can make the server hold.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{AUTHORIZATION, CONTENT_LENGTH, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use rmcp::model::ClientJsonRpcMessage;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::session::{SessionId, SessionManager};
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use tokio_io_timeout::TimeoutWriter;

use super::handler::Handler;
use super::message::{MAX_BYTES, mend};
use crate::contain::lock;

/// Further connections wait to be accepted.
const MAX_CONNECTIONS: usize = 1024;
/// With more, the session that was used longest ago is closed.
const MAX_SESSIONS: usize = 1024;
/// How long a client may take to send a request's head, or to read any of a response. It is also how long
/// a reply is kept for a client that lost its connection.
const PATIENCE: Duration = Duration::from_secs(10);
const TIME_FOR_BODY: Duration = Duration::from_secs(60);

struct Endpoint {
    service: StreamableHttpService<Handler, LocalSessionManager>,
    bearer_token: Option<String>,
    sessions: Arc<LocalSessionManager>,
    /// When each session was last used. Some may have ended since.
    used: Mutex<HashMap<SessionId, Instant>>,
}

/// Serves until the future is dropped, which closes the connections.
pub(super) async fn serve(
    mut socket: TcpListener,
    handler: Handler,
    bearer_token: Option<String>,
    config: StreamableHttpServerConfig,
) -> Infallible {
    let _stop = config.cancellation_token.clone().drop_guard();
    let mut sessions = LocalSessionManager::default();
    sessions.session_config.completed_cache_ttl = PATIENCE;
    let sessions = Arc::new(sessions);
    let service = StreamableHttpService::new(move || Ok(handler.for_connection()), sessions.clone(), config);
    let endpoint = Arc::new(Endpoint { service, bearer_token, sessions, used: Mutex::default() });
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        if connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
        }
        let mut stream = TimeoutWriter::new(axum::serve::Listener::accept(&mut socket).await.0);
        stream.set_timeout(Some(PATIENCE));
        let endpoint = endpoint.clone();
        let service = hyper::service::service_fn(move |request| {
            let endpoint = endpoint.clone();
            async move { Ok::<_, Infallible>(endpoint.answer(request.map(Body::new)).await) }
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(PATIENCE);
        connections.spawn(http.serve_connection(TokioIo::new(Box::pin(stream)), service));
    }
}

impl Endpoint {
    async fn answer(&self, request: Request) -> Response {
        if request.uri().path() != "/mcp" {
            return StatusCode::NOT_FOUND.into_response();
        }
        if self.bearer_token.as_ref().is_some_and(|token| !bears(request.headers(), token)) {
            let challenge = [(WWW_AUTHENTICATE, "Bearer")];
            return (StatusCode::UNAUTHORIZED, challenge, "a valid bearer token is required").into_response();
        }
        let (mut head, body) = request.into_parts();
        let body = match timeout(TIME_FOR_BODY, axum::body::to_bytes(body, MAX_BYTES)).await {
            Ok(Ok(body)) => Body::from(mend::<ClientJsonRpcMessage>(&body).into_owned()),
            Ok(Err(_)) => return (StatusCode::PAYLOAD_TOO_LARGE, "a message may have up to 16 MiB").into_response(),
            Err(_) => return StatusCode::REQUEST_TIMEOUT.into_response(),
        };
        head.headers.remove(CONTENT_LENGTH);
        if let Some(id) = session_of(&head.headers) {
            lock(&self.used).entry(id).and_modify(|used| *used = Instant::now());
        }
        let response = self.service.handle(Request::from_parts(head, body)).await;
        if let Some(id) = session_of(response.headers()) {
            self.make_room(id).await;
        }
        response.into_response()
    }

    async fn make_room(&self, new: SessionId) {
        let oldest = {
            let open = self.sessions.sessions.read().await;
            let mut used = lock(&self.used);
            used.retain(|id, _| open.contains_key(id));
            used.insert(new, Instant::now());
            let oldest = used.iter().min_by_key(|(_, used)| **used).filter(|_| used.len() > MAX_SESSIONS);
            oldest.map(|(id, _)| id.clone()).inspect(|id| _ = used.remove(id))
        };
        if let Some(oldest) = oldest {
            // It fails only if the session has ended meanwhile.
            let _ = self.sessions.close_session(&oldest).await;
        }
    }
}

fn session_of(headers: &HeaderMap) -> Option<SessionId> {
    Some(headers.get("mcp-session-id")?.to_str().ok()?.into())
}

fn bears(headers: &HeaderMap, token: &str) -> bool {
    let given = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    given.is_some_and(|(scheme, given)| {
        scheme.eq_ignore_ascii_case("bearer") && given.trim().as_bytes().ct_eq(token.as_bytes()).into()
    })
}
