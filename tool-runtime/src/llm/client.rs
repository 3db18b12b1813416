//! A provider's model, over HTTP.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Url, redirect};
use serde_json::{Map, Value};
use tokio::time::{sleep, timeout};
use tracing::Instrument;
use tracing::field::Empty;

use super::{Delta, Error, Format, Model, Request, Response, StopReason, retry};
use crate::arguments::clip;

/// A [`Model`] behind a provider's HTTP API, or a server that speaks its [`Format`].
///
/// Clones share their connections. Keys and extra headers never appear in `Debug`, errors or
/// traces, and a redirect is followed only within the same origin.
///
/// ```no_run
/// # use tool_runtime::{Registry, Session};
/// use tool_runtime::llm::{Agent, Client, Format};
///
/// # async fn run() -> Result<(), Box<dyn std::error::Error>> {
/// let client = Client::new(Format::OpenAiChat, "http://127.0.0.1:8080/v1", "model-name").stream(true);
/// let mut agent = Agent::new(client, Session::builder(&Registry::collect()?).build()?);
/// println!("{}", agent.ask("Write a.txt, then read it.").await?.text());
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Client {
    format: Format,
    base_url: String,
    model: String,
    api_key: Option<String>,
    headers: Vec<(String, String)>,
    body_fields: Vec<(String, Value)>,
    stream: bool,
    strict: bool,
    parallel_tool_calls: Option<bool>,
    max_tokens: Option<u32>,
    connect_timeout: Duration,
    idle_timeout: Duration,
    max_response_bytes: usize,
    max_retries: u32,
    /// Built on first use, because loading the system's certificates can fail.
    http: Arc<OnceLock<Result<reqwest::Client, String>>>,
}

impl Client {
    /// A client of `model` at `base_url`, which ends with the API's version: `/v1` or `/v1beta`.
    ///
    /// It takes no key from the environment, so none goes to a server that it is not meant for.
    pub fn new(format: Format, base_url: impl Into<String>, model: impl Into<String>) -> Self {
        Self {
            format,
            base_url: base_url.into(),
            model: model.into(),
            api_key: None,
            headers: Vec::new(),
            body_fields: Vec::new(),
            stream: false,
            strict: false,
            parallel_tool_calls: None,
            max_tokens: None,
            connect_timeout: Duration::from_secs(10),
            idle_timeout: Duration::from_secs(600),
            max_response_bytes: 256 << 20,
            max_retries: 2,
            http: Arc::default(),
        }
    }

    /// A client of the provider's own API, set up by the variables that its SDKs read.
    ///
    /// | Format | Key | Another server, if set |
    /// |---|---|---|
    /// | OpenAI | `OPENAI_API_KEY` | `OPENAI_BASE_URL` |
    /// | Anthropic | `ANTHROPIC_API_KEY` | `ANTHROPIC_BASE_URL`, to which `/v1` is added |
    /// | Gemini | `GOOGLE_API_KEY` or `GEMINI_API_KEY` | `GOOGLE_GEMINI_BASE_URL`, to which `/v1beta` is added |
    ///
    /// # Errors
    ///
    /// If neither a key nor another server is set.
    pub fn from_env(format: Format, model: impl Into<String>) -> Result<Self, Error> {
        let (keys, server, own, version): (&[_], _, _, _) = match format {
            Format::OpenAiChat | Format::OpenAiResponses => {
                (&["OPENAI_API_KEY"], "OPENAI_BASE_URL", "https://api.openai.com/v1", "")
            }
            Format::Anthropic => (&["ANTHROPIC_API_KEY"], "ANTHROPIC_BASE_URL", "https://api.anthropic.com", "/v1"),
            Format::Gemini => (
                &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
                "GOOGLE_GEMINI_BASE_URL",
                "https://generativelanguage.googleapis.com",
                "/v1beta",
            ),
        };
        let variable = |name: &&str| {
            std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
        };
        let (api_key, server) = (keys.iter().find_map(variable), variable(&server));
        if api_key.is_none() && server.is_none() {
            return Err(Error::InvalidRequest(format!("there is no API key; set {}", keys.join(" or "))));
        }
        let server = server.as_deref().unwrap_or(own).trim_end_matches('/');
        let base_url = server.strip_suffix(version).unwrap_or(server).to_owned() + version;
        Ok(Self { api_key, ..Self::new(format, base_url, model) })
    }

    /// Sets the key, which is sent in the header that the format uses.
    pub fn api_key(self, key: impl AsRef<str>) -> Self {
        Self { api_key: Some(key.as_ref().trim().to_owned()).filter(|key| !key.is_empty()), ..self }
    }

    /// Sets whether responses stream, so that text shows and read-only calls start early. By
    /// default they do not.
    pub fn stream(self, stream: bool) -> Self {
        Self { stream, ..self }
    }

    /// Sets whether tools are offered as by [`Format::strict_tools`]. By default they are not.
    pub fn strict(self, strict: bool) -> Self {
        Self { strict, ..self }
    }

    /// Sets whether a message may hold several calls, for the requests that do not say. By default
    /// that is left to the provider.
    pub fn parallel_tool_calls(self, allow: bool) -> Self {
        Self { parallel_tool_calls: Some(allow), ..self }
    }

    /// Limits the tokens of each response, as [`Request::max_tokens`] does.
    pub fn max_tokens(self, limit: u32) -> Self {
        Self { max_tokens: Some(limit), ..self }
    }

    /// Sends a header with each request, in place of any other of that name.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sends a field such as `temperature` with each request.
    ///
    /// Where the request has that field already, objects are merged, arrays are joined, `null`
    /// removes it, and any other value replaces it.
    pub fn body_field(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.body_fields.push((name.into(), value.into()));
        self
    }

    /// Limits the wait for a connection. The default is 10 seconds.
    pub fn connect_timeout(self, connect_timeout: Duration) -> Self {
        Self { connect_timeout, http: Arc::default(), ..self }
    }

    /// Limits the wait for the server's next byte. The default is 10 minutes, because a response
    /// that does not stream is silent until it is whole.
    pub fn idle_timeout(self, idle_timeout: Duration) -> Self {
        Self { idle_timeout, ..self }
    }

    /// Limits the size of a response, with the framing of its stream. The default is 256 MiB.
    pub fn max_response_bytes(self, max_response_bytes: usize) -> Self {
        Self { max_response_bytes, ..self }
    }

    /// Limits how often a request is sent again after a [retryable](Error::is_retryable) error.
    /// The default is 2.
    ///
    /// The wait is what the provider asks for, or else doubles from half a second to eight. If it
    /// asks for more than a minute, the error is returned.
    pub fn max_retries(self, max_retries: u32) -> Self {
        Self { max_retries, ..self }
    }

    fn prepare(&self, request: &Request<'_>) -> Result<reqwest::RequestBuilder, Error> {
        let mut body = self.format.body(&self.model, request)?;
        if let Value::Object(fields) = &mut body {
            self.body_fields.iter().for_each(|(name, value)| patch(fields, name, value));
        }
        Ok(self.http()?.post(self.url(request)?).headers(self.headers()?).body(body.to_string()))
    }

    fn http(&self) -> Result<&reqwest::Client, Error> {
        let build = || {
            let policy = redirect::Policy::custom(|attempt| {
                let at_home = attempt.previous().iter().all(|url| url.origin() == attempt.url().origin());
                if at_home && attempt.previous().len() <= 5 { attempt.follow() } else { attempt.stop() }
            });
            let agent = concat!("tool-runtime/", env!("CARGO_PKG_VERSION"));
            let builder =
                reqwest::Client::builder().user_agent(agent).redirect(policy).connect_timeout(self.connect_timeout);
            builder
                .build()
                .map_err(|error| crate::tool::error_text(error.to_string(), std::error::Error::source(&error)))
        };
        self.http.get_or_init(build).as_ref().map_err(|reason| Error::InvalidRequest(reason.clone()))
    }

    fn base_url(&self) -> Result<Url, Error> {
        let url = Url::parse(self.base_url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.ok_or_else(|| Error::InvalidRequest("the base URL must be like `http://127.0.0.1:8080/v1`".to_owned()))
    }

    fn url(&self, request: &Request<'_>) -> Result<Url, Error> {
        let (mut url, path) = (self.base_url()?, self.format.path(&self.model, request));
        let (path, query) = path.rsplit_once('?').map_or((&*path, None), |(path, query)| (path, Some(query)));
        url.set_path(&format!("{}{path}", url.path().trim_end_matches('/')));
        let query = url.query().into_iter().chain(query).map(str::to_owned).reduce(|own, more| own + "&" + &more);
        url.set_query(query.as_deref());
        Ok(url)
    }

    fn headers(&self) -> Result<HeaderMap, Error> {
        let key = self.api_key.clone().map(|key| match self.format {
            Format::OpenAiChat | Format::OpenAiResponses => ("authorization", format!("Bearer {key}")),
            Format::Anthropic => ("x-api-key", key),
            Format::Gemini => ("x-goog-api-key", key),
        });
        let version = (self.format == Format::Anthropic).then(|| ("anthropic-version", "2023-06-01".to_owned()));
        let extra = self.headers.iter().map(|(name, value)| (name.as_str(), value.clone()));
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        for (name, value) in key.into_iter().chain(version).chain(extra) {
            // A name that is not valid may be a whole header line, key and all.
            let invalid = |what| Error::InvalidRequest(format!("{what} has a character that a header cannot hold"));
            let name = HeaderName::try_from(name).map_err(|_| invalid("the name of a header".to_owned()))?;
            let mut value = HeaderValue::try_from(value).map_err(|_| invalid(format!("the value of `{name}`")))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(headers)
    }

    async fn send(&self, request: &Request<'_>, on_delta: &mut (dyn FnMut(Delta) + Send)) -> Result<Response, Error> {
        let prepared = self.prepare(request)?;
        let mut retries = 0;
        loop {
            let mut told = false;
            let mut on_piece = |delta| {
                told = true;
                on_delta(delta);
            };
            let attempt = prepared.try_clone().expect("the body is not a stream");
            let error = match self.attempt(attempt, request, &mut on_piece).await {
                Ok(response) => return Ok(response),
                Err(error) => self.redact(error),
            };
            let Some(wait) = retry::delay(&error, retries).filter(|_| retries < self.max_retries) else {
                return Err(error);
            };
            tracing::warn!(target: "tool_runtime", %error, ?wait, "retrying the request");
            if told {
                on_delta(Delta::Restart);
            }
            sleep(wait).await;
            retries += 1;
        }
    }

    async fn attempt(
        &self,
        prepared: reqwest::RequestBuilder,
        request: &Request<'_>,
        on_delta: &mut (dyn FnMut(Delta) + Send),
    ) -> Result<Response, Error> {
        let mut response = self.within(self.idle_timeout, prepared.send()).await?;
        if !response.status().is_success() {
            return Err(self.refusal(response).await);
        }
        let (mut decoder, mut size) = (self.format.decoder(request), 0);
        while !decoder.has_ended()
            && let Some(chunk) = self.within(self.idle_timeout, response.chunk()).await?
        {
            size += chunk.len();
            if size > self.max_response_bytes {
                return Err(Error::TooLarge(self.max_response_bytes));
            }
            decoder.push(&chunk, &mut *on_delta)?;
        }
        if decoder.has_ended() {
            // Reading to the end lets the connection be used again, but is not worth a wait.
            tokio::spawn(timeout(Duration::from_secs(1), async move { response.chunk().await }));
        }
        decoder.finish(on_delta)
    }

    async fn within<T>(&self, limit: Duration, step: impl Future<Output = reqwest::Result<T>>) -> Result<T, Error> {
        // A URL can hold a key.
        timeout(limit, step)
            .await
            .map_err(|_| Error::Idle(limit))?
            .map_err(|error| Error::Connection(error.without_url().into()))
    }

    /// The error in a response whose status is not a success.
    async fn refusal(&self, mut response: reqwest::Response) -> Error {
        let (status, mut body) = (response.status(), Vec::new());
        while body.len() < 64 << 10
            && let Ok(Some(chunk)) = self.within(self.idle_timeout, response.chunk()).await
        {
            body.extend(chunk);
        }
        let text = self.without_secrets(String::from_utf8_lossy(&body).trim().to_owned());
        let body = match serde_json::from_str::<Value>(&text) {
            _ if status.is_redirection() => {
                "the server redirects to another origin or in a circle; give its new address as the base URL".into()
            }
            Ok(body) => body,
            Err(_) if text.is_empty() => status.canonical_reason().unwrap_or("no message").into(),
            Err(_) => clip(&text, 1000).into(),
        };
        let found = [&body["error"], &body[0]["error"]].into_iter().find(|error| !error.is_null());
        let mut error = Error::provider(Some(status.as_u16()), found.unwrap_or(&body));
        retry::advise(&mut error, response.headers());
        error
    }

    /// Servers quote the credentials that they refuse.
    fn redact(&self, mut error: Error) -> Error {
        if let Error::Provider { message, .. } | Error::InvalidResponse(message) = &mut error {
            *message = self.without_secrets(std::mem::take(message));
        }
        error
    }

    fn without_secrets(&self, text: String) -> String {
        let url = self.base_url().ok();
        let in_url =
            url.iter().flat_map(|url| url.query_pairs().map(|(_, value)| value).chain(url.password().map(Into::into)));
        let in_headers = self.headers.iter().filter_map(|(_, value)| value.split(' ').next_back()).map(Into::into);
        // Replacing a shorter value would garble the message, and a placeholder such as "x" is no secret.
        let others = in_url.chain(in_headers).filter(|value| value.len() >= 8);
        let key = self.api_key.as_deref().filter(|key| key.len() >= 4).map(Into::into);
        key.into_iter().chain(others).fold(text, |text, secret| text.replace(&*secret, "[redacted]"))
    }
}

impl Model for Client {
    async fn respond(
        &self,
        mut request: Request<'_>,
        on_delta: &mut (dyn FnMut(Delta) + Send),
    ) -> Result<Response, Error> {
        request.stream |= self.stream;
        request.strict |= self.strict;
        request.parallel_tool_calls = request.parallel_tool_calls.or(self.parallel_tool_calls);
        request.max_tokens = request.max_tokens.or(self.max_tokens);
        let (operation, provider) = match self.format {
            Format::OpenAiChat | Format::OpenAiResponses => ("chat", "openai"),
            Format::Anthropic => ("chat", "anthropic"),
            Format::Gemini => ("generate_content", "gcp.gemini"),
        };
        let url = self.base_url().ok();
        let span = tracing::info_span!(
            target: "tool_runtime",
            "chat",
            otel.name = format!("{operation} {}", self.model),
            otel.kind = "client",
            otel.status_code = Empty,
            gen_ai.operation.name = operation,
            gen_ai.provider.name = provider,
            gen_ai.request.model = self.model,
            gen_ai.request.max_tokens = request.max_tokens,
            gen_ai.response.finish_reasons = Empty,
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            server.address = url.as_ref().and_then(Url::host_str),
            server.port = url.as_ref().and_then(Url::port_or_known_default),
            "error.type" = Empty,
        );
        let response =
            self.send(&request, on_delta).instrument(span.clone()).await.inspect_err(|error| error.record(&span))?;
        response.usage.record(&span);
        let reason = match response.stop_reason {
            StopReason::Length => "length",
            StopReason::Refusal => "content_filter",
            _ if response.calls.is_empty() => "stop",
            _ => "tool_call",
        };
        span.record("gen_ai.response.finish_reasons", format!("[\"{reason}\"]"));
        Ok(response)
    }
}

fn patch(fields: &mut Map<String, Value>, name: &str, value: &Value) {
    match (fields.get_mut(name), value) {
        (_, Value::Null) => drop(fields.remove(name)),
        (Some(Value::Object(own)), Value::Object(more)) => {
            more.iter().for_each(|(name, value)| patch(own, name, value))
        }
        (Some(Value::Array(own)), Value::Array(more)) => own.extend_from_slice(more),
        _ => drop(fields.insert(name.to_owned(), value.clone())),
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let origin = self.base_url().ok().map(|url| url.origin().ascii_serialization());
        f.debug_struct("Client")
            .field("format", &self.format)
            .field("origin", &origin)
            .field("model", &self.model)
            .finish_non_exhaustive()
    }
}
