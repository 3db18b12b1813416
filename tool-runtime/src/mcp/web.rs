//! An imported server over HTTP, whose events are [mended](mend) as a child's lines are.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::stream::{BoxStream, StreamExt, TryStreamExt};
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::redirect::Policy;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
};
use sse_stream::Sse;

use super::message::mend;

type Events = BoxStream<'static, Result<Sse, SseError>>;
type Headers = HashMap<HeaderName, HeaderValue>;
type Reply<T> = Result<T, StreamableHttpError<reqwest::Error>>;

#[derive(Clone)]
pub(super) struct Web(reqwest::Client);

impl Web {
    pub(super) fn new() -> reqwest::Result<Self> {
        // Any other redirect would lose the message, or take the session's id to a stranger.
        let redirects = Policy::custom(|attempt| {
            let at_home = attempt.previous().iter().all(|url| url.origin() == attempt.url().origin());
            let follows = at_home && matches!(attempt.status().as_u16(), 307 | 308) && attempt.previous().len() <= 10;
            if follows { attempt.follow() } else { attempt.stop() }
        });
        // rmcp leaves the end of a stream unread, which stalls the next request on that connection.
        reqwest::Client::builder().pool_max_idle_per_host(0).redirect(redirects).build().map(Self)
    }
}

fn mended(events: Events) -> Events {
    let text = |data: String| String::from_utf8_lossy(&mend::<ServerJsonRpcMessage>(data.as_bytes())).into_owned();
    events.map_ok(move |event| Sse { data: event.data.map(text), ..event }).boxed()
}

impl StreamableHttpClient for Web {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        url: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Reply<StreamableHttpPostResponse> {
        Ok(match self.0.post_message(url, message, session, token, headers).await? {
            StreamableHttpPostResponse::Sse(events, session) => {
                StreamableHttpPostResponse::Sse(mended(events), session)
            }
            other => other,
        })
    }

    async fn get_stream(
        &self,
        url: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Reply<Events> {
        self.0.get_stream(url, session, last_event, token, headers).await.map(mended)
    }

    async fn delete_session(
        &self,
        url: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Reply<()> {
        self.0.delete_session(url, session, token, headers).await
    }
}
