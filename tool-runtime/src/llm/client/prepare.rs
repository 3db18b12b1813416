//! From a request and a client's settings to an HTTP request.

use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Url, redirect};

use super::Client;
use crate::llm::{Error, Format, Request};
use crate::wording::error_text;

impl Client {
    pub(super) fn prepare(&self, request: &Request<'_>) -> Result<reqwest::RequestBuilder, Error> {
        let mut body = self.format.ordered_body(&self.model, request)?;
        self.body_fields.iter().for_each(|(name, value)| body.patch(name.clone(), value.clone().into()));
        Ok(self.http()?.post(self.url(request)?).headers(self.headers(request)?).body(body.to_text()))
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
            builder.build().map_err(|error| error_text(&error))
        };
        self.http.get_or_init(build).as_ref().map_err(|reason| Error::invalid_request(reason.clone()))
    }

    pub(super) fn base_url(&self) -> Result<Url, Error> {
        let url = Url::parse(self.base_url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.ok_or_else(|| Error::invalid_request("the base URL must be like `http://127.0.0.1:8080/v1`"))
    }

    fn url(&self, request: &Request<'_>) -> Result<Url, Error> {
        let (mut url, path) = (self.base_url()?, self.format.path(&self.model, request));
        let (path, query) = path.rsplit_once('?').map_or((&*path, None), |(path, query)| (path, Some(query)));
        url.set_path(&format!("{}{path}", url.path().trim_end_matches('/')));
        let query = url.query().into_iter().chain(query).map(str::to_owned).reduce(|own, more| own + "&" + &more);
        url.set_query(query.as_deref());
        Ok(url)
    }

    fn headers(&self, request: &Request<'_>) -> Result<HeaderMap, Error> {
        let key = self.api_key.clone().map(|key| match self.format {
            Format::OpenAiChat | Format::OpenAiResponses => ("authorization", format!("Bearer {key}")),
            Format::Anthropic => ("x-api-key", key),
            Format::Gemini => ("x-goog-api-key", key),
        });
        let version = (self.format == Format::Anthropic).then(|| ("anthropic-version", "2023-06-01".to_owned()));
        let extra = self.headers.iter().map(|(name, value)| (name.as_str(), value.clone()));
        let beta = (self.format == Format::Anthropic && request.drops_stale_thinking()).then(|| {
            let own = self.headers.iter().rfind(|(name, _)| name.eq_ignore_ascii_case("anthropic-beta"));
            let own = own.map(|(_, betas)| format!("{betas},")).unwrap_or_default();
            ("anthropic-beta", own + "thinking-binding-controls-2026-08-01")
        });
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        for (name, value) in key.into_iter().chain(version).chain(extra).chain(beta) {
            // A name that is not valid may be a whole header line, key and all.
            let invalid = |what| Error::invalid_request(format!("{what} has a character that a header cannot hold"));
            let name = HeaderName::try_from(name).map_err(|_| invalid("the name of a header".to_owned()))?;
            let mut value = HeaderValue::try_from(value).map_err(|_| invalid(format!("the value of `{name}`")))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(headers)
    }
}
