//! The span of a request, by OpenTelemetry's conventions.

use reqwest::Url;
use tracing::Span;
use tracing::field::Empty;

use super::Client;
use crate::llm::{Error, Format, Model, Request, Response, StopReason};
use crate::wording::clip;

pub(super) fn open(client: &Client, request: &Request<'_>) -> Span {
    let operation = if client.format == Format::Gemini { "generate_content" } else { "chat" };
    let url = client.base_url().ok();
    tracing::info_span!(
        target: "tool_runtime",
        "chat",
        otel.name = format!("{operation} {}", client.model),
        otel.kind = "client",
        otel.status_code = Empty,
        gen_ai.operation.name = operation,
        gen_ai.provider.name = client.provider_name(),
        gen_ai.request.model = client.model,
        gen_ai.request.max_tokens = request.max_tokens.map(i64::from),
        gen_ai.request.stream = request.stream,
        gen_ai.response.id = Empty,
        gen_ai.response.model = Empty,
        gen_ai.response.finish_reasons = Empty,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.cache_read.input_tokens = Empty,
        gen_ai.usage.cache_creation.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.usage.reasoning.output_tokens = Empty,
        server.address = url.as_ref().and_then(Url::host_str),
        server.port = url.as_ref().and_then(Url::port_or_known_default).map(i64::from),
        "error.type" = Empty,
    )
}

pub(super) fn close(span: &Span, response: &Result<Response, Error>) {
    let response = match response {
        Ok(response) => response,
        Err(error) => return error.record(span),
    };
    response.usage.record(span);
    for (field, name) in [("gen_ai.response.id", &response.id), ("gen_ai.response.model", &response.model)] {
        span.record(field, Some(&*clip(name, 128)).filter(|name| !name.is_empty()));
    }
    let reason = match response.stop_reason {
        StopReason::Length => "length",
        StopReason::Refusal => "content_filter",
        _ if response.calls.is_empty() => "stop",
        _ => "tool_call",
    };
    // A field of `tracing` cannot be an array, so this is the JSON of one.
    span.record("gen_ai.response.finish_reasons", format!("[\"{reason}\"]"));
}
