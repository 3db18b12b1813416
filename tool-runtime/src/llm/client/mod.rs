//! A provider's model over HTTP, and its settings.

mod exchange;
mod prepare;
mod retry;
mod span;

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde_json::Value;

use super::{Error, Format, Quirk};
use crate::contain::BoxFuture;

type Headers = Vec<(String, String)>;
type HeaderHook = dyn Fn() -> BoxFuture<'static, Result<Headers, Error>> + Send + Sync;

/// A [`Model`](super::Model) behind a provider's HTTP API, or a server that speaks its [`Format`].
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
    headers: Headers,
    header_hook: Option<Arc<HeaderHook>>,
    body_fields: Vec<(String, Value)>,
    stream: bool,
    strict: bool,
    parallel_tool_calls: Option<bool>,
    max_tokens: Option<u32>,
    cache: bool,
    store: Option<bool>,
    provider: Option<String>,
    quirks: Vec<Quirk>,
    max_images: Option<usize>,
    timeout: Duration,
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
            header_hook: None,
            body_fields: Vec::new(),
            stream: false,
            strict: false,
            parallel_tool_calls: None,
            max_tokens: None,
            cache: false,
            store: None,
            provider: None,
            quirks: Vec::new(),
            max_images: None,
            timeout: Duration::from_secs(3600),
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
            return Err(Error::invalid_request(format!("there is no API key; set {}", keys.join(" or "))));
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

    /// Limits the tokens of each response, as [`Request::max_tokens`](super::Request::max_tokens) does.
    pub fn max_tokens(self, limit: u32) -> Self {
        Self { max_tokens: Some(limit), ..self }
    }

    /// Sets whether to ask for caching, as [`Request::cache`](super::Request::cache) does. By default
    /// that is off, and each step with Claude pays in full for the history.
    pub fn cache(self, cache: bool) -> Self {
        Self { cache, ..self }
    }

    /// Sets whether OpenAI may keep responses. By default it keeps those of its Responses API, for 30
    /// days or more, although nothing here needs that.
    pub fn store(self, store: bool) -> Self {
        Self { store: Some(store), ..self }
    }

    /// Names the server, such as `gcp.vertex_ai`, for spans and for conversations that move between servers
    /// of one format. Its reasoning and signatures then go back to a client of this name alone.
    pub fn provider(self, name: impl Into<String>) -> Self {
        Self { provider: Some(name.into()), ..self }
    }

    /// Allows for a way in which the model or its host differs from the format.
    pub fn quirk(mut self, quirk: Quirk) -> Self {
        self.quirks.push(quirk);
        self
    }

    /// Limits the images in a request to the latest ones. For a model that takes none, set 0.
    pub fn max_images(self, limit: usize) -> Self {
        Self { max_images: Some(limit), ..self }
    }

    /// Sends a header with each request, in place of any other of that name.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Asks `hook` for more headers before each request and each retry, as for a token that expires. They take the place
    /// of any others of their names, and are kept as secret as a key.
    ///
    /// An error of the hook is returned as [`Error::Other`], and nothing is sent.
    ///
    /// ```
    /// # use tool_runtime::llm::{Client, Format};
    /// # let client = Client::new(Format::OpenAiChat, "http://127.0.0.1:8080/v1", "model-name");
    /// let client = client.headers_with(|| async {
    ///     let token = tokio::task::spawn_blocking(|| std::fs::read_to_string("token")).await??;
    ///     Ok::<_, std::io::Error>([("authorization", format!("Bearer {token}"))])
    /// });
    /// ```
    pub fn headers_with<F, H, N, V, E>(self, hook: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<H, E>> + Send + 'static,
        H: IntoIterator<Item = (N, V)>,
        N: AsRef<str>,
        V: AsRef<str>,
        E: Into<Box<dyn std::error::Error + Send + Sync>>,
    {
        let hook = move || -> BoxFuture<'static, _> {
            let headers = hook();
            Box::pin(async move {
                let headers = headers.await.map_err(|error| Error::Other(error.into()))?.into_iter();
                Ok(headers.map(|(name, value)| (name.as_ref().into(), value.as_ref().trim().into())).collect())
            })
        };
        Self { header_hook: Some(Arc::new(hook)), ..self }
    }

    /// Sends a field such as `temperature` with each request.
    ///
    /// Where the request has that field already, objects are merged, arrays are joined, `null`
    /// removes it, and any other value replaces it.
    pub fn body_field(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.body_fields.push((name.into(), value.into()));
        self
    }

    /// Limits the whole time for a response, with its retries, however much the server sends meanwhile.
    /// The default is an hour.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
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
