//! Sends a request, as often as it takes, and reads its response.

use std::borrow::Cow;
use std::time::Duration;

use serde_json::Value;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::{Client, retry, span};
use crate::llm::wire::Room;
use crate::llm::{Delta, Error, Format, Message, Model, Request, Response, StopReason};
use crate::secrets::Secrets;
use crate::surrogates;
use crate::wording::clip;

/// How long the body of an error may take. Its status says enough if it does not come.
const ERROR_BODY_TIME: Duration = Duration::from_secs(5);

impl Model for Client {
    async fn respond(&self, request: Request<'_>, on_delta: &mut (dyn FnMut(Delta) + Send)) -> Result<Response, Error> {
        let request = Request {
            stream: request.stream || self.stream,
            strict: request.strict || self.strict,
            cache: request.cache || self.cache,
            parallel_tool_calls: request.parallel_tool_calls.or(self.parallel_tool_calls),
            max_tokens: request.max_tokens.or(self.max_tokens),
            store: request.store.or(self.store),
            provider: request.provider.or(self.provider.as_deref()),
            max_images: request.max_images.or(self.max_images),
            ..request
        };
        let span = span::open(self, &request);
        let sent = timeout(self.timeout, self.send(&request, on_delta)).instrument(span.clone()).await;
        let response = sent.unwrap_or(Err(Error::TimedOut { limit: self.timeout }));
        span::close(&span, &response);
        response.inspect(|response| span.in_scope(|| self.advise(&request, response)))
    }

    fn provider_name(&self) -> Option<&str> {
        Some(self.provider.as_deref().unwrap_or(match self.format {
            Format::OpenAiChat | Format::OpenAiResponses => "openai",
            Format::Anthropic => "anthropic",
            Format::Gemini => "gcp.gemini",
        }))
    }

    fn check_prompt(&self, prompt: &Message) -> Result<(), Error> {
        Room::new(self.format, &self.quirks, self.max_images).check(prompt)
    }
}

impl Client {
    async fn send(&self, request: &Request<'_>, on_delta: &mut (dyn FnMut(Delta) + Send)) -> Result<Response, Error> {
        let (mut quirks, mut retries) = ([request.quirks, &self.quirks].concat(), 0);
        loop {
            let mut told = false;
            let mut on_piece = |delta| {
                told = true;
                on_delta(delta);
            };
            let client = self.with_fresh_headers().await?;
            let error = match client.attempt(&Request { quirks: &quirks, ..request.clone() }, &mut on_piece).await {
                Ok(response) => return Ok(response),
                Err(error) => client.redact(error),
            };
            let wait = match error.remedy().and_then(|remedy| remedy.fallback).filter(|quirk| !quirks.contains(quirk)) {
                Some(quirk) => {
                    quirks.push(quirk);
                    Duration::ZERO
                }
                None => {
                    let Some(wait) = retry::delay(&error, retries).filter(|_| retries < self.max_retries) else {
                        return Err(error);
                    };
                    retries += 1;
                    wait
                }
            };
            tracing::warn!(target: "tool_runtime", %error, ?wait, "retrying the request");
            if told {
                on_delta(Delta::Restart);
            }
            sleep(wait).await;
        }
    }

    /// The client for one attempt, among whose own headers are those that the hook gives now.
    async fn with_fresh_headers(&self) -> Result<Cow<'_, Self>, Error> {
        let mut client = Cow::Borrowed(self);
        if let Some(hook) = &self.header_hook {
            let fresh = hook().await?;
            client.to_mut().headers.extend(fresh);
        }
        Ok(client)
    }

    /// Names the setting for a limit on tokens that went wrong without a refusal.
    fn advise(&self, request: &Request<'_>, response: &Response) {
        let is_over = |limit| {
            response.usage.output_tokens - response.usage.reasoning_tokens.min(response.usage.output_tokens)
                > u64::from(limit)
        };
        match (self.format, request.max_tokens) {
            (Format::Anthropic, None) if response.stop_reason == StopReason::Length => {
                tracing::warn!(target: "tool_runtime", "the message reached the default limit of 8,192 tokens; set `Client::max_tokens`");
            }
            (Format::OpenAiChat, Some(limit)) if is_over(limit) => {
                tracing::warn!(target: "tool_runtime", limit, "the server ignored the limit on tokens; set `Quirk::MaxTokens`");
            }
            _ => {}
        }
    }

    async fn attempt(
        &self,
        request: &Request<'_>,
        on_delta: &mut (dyn FnMut(Delta) + Send),
    ) -> Result<Response, Error> {
        let mut response = self.unless_idle(self.prepare(request)?.send()).await?;
        if !response.status().is_success() {
            return Err(self.refusal(response).await);
        }
        let (mut decoder, mut size) = (self.format.decoder(request), 0);
        while !decoder.has_ended()
            && let Some(chunk) = self.unless_idle(response.chunk()).await?
        {
            size += chunk.len();
            if size > self.max_response_bytes {
                return Err(Error::TooLarge { limit: self.max_response_bytes });
            }
            decoder.push(&chunk, &mut *on_delta)?;
        }
        if decoder.has_ended() {
            // Reading to the end lets the connection be used again, but is not worth a wait.
            tokio::spawn(timeout(Duration::from_secs(1), async move { response.chunk().await }));
        }
        decoder.finish(on_delta)
    }

    async fn unless_idle<T>(&self, step: impl Future<Output = reqwest::Result<T>>) -> Result<T, Error> {
        let limit = self.idle_timeout;
        // A URL can hold a key.
        timeout(limit, step)
            .await
            .map_err(|_| Error::Idle { limit })?
            .map_err(|error| Error::Connection(error.without_url().into()))
    }

    /// The error in a response whose status is not a success.
    async fn refusal(&self, mut response: reqwest::Response) -> Error {
        let (status, mut body) = (response.status(), Vec::new());
        let read = async {
            while body.len() < 64 << 10
                && let Ok(Some(chunk)) = self.unless_idle(response.chunk()).await
            {
                body.extend(chunk);
            }
        };
        let _ = timeout(ERROR_BODY_TIME, read).await;
        let text = self.secrets().redact(String::from_utf8_lossy(&body).trim());
        let body = match serde_json::from_str::<Value>(&surrogates::replace(&text, |_| char::REPLACEMENT_CHARACTER)) {
            _ if status.is_redirection() => {
                "the server redirects to another origin or in a circle; give its new address as the base URL".into()
            }
            Ok(body) => body,
            Err(_) if text.is_empty() => status.canonical_reason().unwrap_or("no message").into(),
            Err(_) => clip(&text, 1000).into(),
        };
        let found = [&body["error"], &body[0]["error"]].into_iter().find(|error| !error.is_null());
        let mut error = Error::reported(Some(status.as_u16()), found.unwrap_or(&body));
        retry::advise(&mut error, response.headers());
        error
    }

    fn redact(&self, mut error: Error) -> Error {
        if let Error::Provider { message, .. } | Error::InvalidResponse { reason: message } = &mut error {
            *message = self.secrets().redact(message);
        }
        if let Error::Provider { code: Some(code), .. } = &mut error {
            *code = self.secrets().redact(code);
        }
        error
    }

    fn secrets(&self) -> Secrets {
        let in_headers = self.headers.iter().flat_map(|(_, value)| value.split([' ', ',', ';', '=']));
        Secrets::new(self.api_key.as_deref(), self.base_url().ok().as_ref(), in_headers)
    }
}
