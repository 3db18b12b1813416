//! Sends a request, as often as it takes, and reads its response.

use std::time::Duration;

use reqwest::Url;
use serde_json::Value;
use tokio::time::{sleep, timeout};
use tracing::Instrument;
use tracing::field::Empty;

use super::{Client, retry};
use crate::arguments::clip;
use crate::llm::{Delta, Error, Format, Model, Request, Response, StopReason};
use crate::secrets::Secrets;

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

impl Client {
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
        let mut response = self.unless_idle(prepared.send()).await?;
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
        while body.len() < 64 << 10
            && let Ok(Some(chunk)) = self.unless_idle(response.chunk()).await
        {
            body.extend(chunk);
        }
        let text = self.secrets().redact(String::from_utf8_lossy(&body).trim());
        let body = match serde_json::from_str::<Value>(&text) {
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
        error
    }

    fn secrets(&self) -> Secrets {
        let in_headers = self.headers.iter().filter_map(|(_, value)| value.split(' ').next_back());
        Secrets::new(self.api_key.as_deref(), self.base_url().ok().as_ref(), in_headers)
    }
}
