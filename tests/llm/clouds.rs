//! Credentials that expire, and the clouds as the manual sets them up, against a server on loopback.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use tool_runtime::llm::{Agent, Client, Error, Format, Quirk};

use crate::server::{Canned, Server};
use crate::support::*;

/// Gives each request another token.
fn with_tokens(client: Client) -> Client {
    let count = Arc::new(AtomicUsize::new(0));
    client.headers_with(move || {
        let token = format!("Bearer token-number-{}\n", count.fetch_add(1, Ordering::Relaxed));
        async { Ok::<_, Error>([("authorization", token), ("cookie", "id=cookie-value; region=eu".to_owned())]) }
    })
}

fn hi(format: Format) -> Canned {
    Canned::new(200, stream(format, "Hi.", &[], false).concat())
}

/// The head and the body that are sent to a base URL with this path.
async fn sent(format: Format, base: &str, model: &str, set: impl FnOnce(Client) -> Client) -> (String, Value) {
    let server = Server::start([hi(format)]).await;
    let client = set(Client::new(format, server.url.replace("/v1", base), model).stream(true));
    assert_eq!(Agent::new(client, session()).ask("Go.").await.unwrap().text(), "Hi.");
    server.requests().remove(0)
}

fn assert_head(head: &str, path: &str, credential: &str) {
    assert!(head.starts_with(&format!("post {} ", path.to_lowercase())), "{head}");
    let credentials = head.lines().filter(|line| line.starts_with("authorization") || line.contains("api-key"));
    assert_eq!(Vec::from_iter(credentials), [credential]);
}

const TOKEN: &str = "authorization: bearer token-number-0";

#[tokio::test]
async fn each_attempt_has_a_fresh_token_in_place_of_the_key_and_no_error_shows_one() {
    let busy = Canned::new(503, "busy").header("retry-after: 0");
    let expired = Canned::new(
        200,
        sse([json!({ "error": { "message": "token-number-2 of cookie-value has expired", "code": 401 } })]),
    );
    let server = Server::start([busy, hi(Format::OpenAiChat), expired]).await;
    let client = with_tokens(Client::new(Format::OpenAiChat, &server.url, "m").api_key("an-old-key"));
    let mut agent = Agent::new(client, session());
    agent.ask("Go.").await.unwrap();
    let error = format!("{:?}", agent.ask("More.").await.unwrap_err());
    assert!(
        error.contains("has expired") && !error.contains("token-number") && !error.contains("cookie-value"),
        "{error}"
    );
    assert_eq!(server.requests().len(), 3);
    for (number, (head, _)) in server.requests().iter().enumerate() {
        assert_head(head, "/v1/chat/completions", &format!("authorization: bearer token-number-{number}"));
    }
}

#[tokio::test]
async fn nothing_is_sent_if_the_hook_fails_or_gives_what_no_header_can_hold() {
    let server = Server::start([hi(Format::OpenAiChat)]).await;
    for (given, told) in [(Err("signed out"), "signed out"), (Ok([("authorization", "a\r\nb: c")]), "cannot hold")] {
        let client = Client::new(Format::OpenAiChat, &server.url, "m").headers_with(move || async move { given });
        let error = Agent::new(client, session()).ask("Go.").await.unwrap_err().to_string();
        assert!(error.contains(told) && server.requests().is_empty(), "{error}");
    }
}

#[tokio::test]
async fn azure_takes_a_deployment_and_a_token_or_a_key() {
    let (head, body) = sent(Format::OpenAiResponses, "/openai/v1", "my-deployment", with_tokens).await;
    assert_head(&head, "/openai/v1/responses", TOKEN);
    assert_eq!(body["model"], "my-deployment");
    let older = "/openai/deployments/mine?api-version=2024-10-21";
    let (head, _) = sent(Format::OpenAiChat, older, "mine", |client| client.header("api-key", "k")).await;
    assert_head(&head, "/openai/deployments/mine/chat/completions?api-version=2024-10-21", "api-key: k");
}

#[tokio::test]
async fn vertex_takes_the_model_in_the_path() {
    let [google, anthropic] =
        ["google", "anthropic"].map(|by| format!("/v1/projects/p/locations/global/publishers/{by}"));
    let (head, body) = sent(Format::Gemini, &google, "gemini-3", with_tokens).await;
    assert_head(&head, &format!("{google}/models/gemini-3:streamGenerateContent?alt=sse"), TOKEN);
    assert!(body.get("model").is_none() && body["contents"].is_array());
    for (stream, method) in [(true, "streamRawPredict"), (false, "rawPredict")] {
        let set = |client: Client| with_tokens(client.quirk(Quirk::Vertex).stream(stream));
        let (head, body) = sent(Format::Anthropic, &anthropic, "claude@2026", set).await;
        assert_head(&head, &format!("{anthropic}/models/claude@2026:{method}"), TOKEN);
        assert_eq!((body.get("model"), body["stream"] == true), (None, stream));
        assert_eq!(body["anthropic_version"], "vertex-2023-10-16");
    }
}

#[tokio::test]
async fn bedrock_takes_its_key_in_the_usual_formats() {
    let (head, body) = sent(Format::Anthropic, "/anthropic/v1", "anthropic.claude", |client| client.api_key("k")).await;
    assert_head(&head, "/anthropic/v1/messages", "x-api-key: k");
    assert!(head.contains("anthropic-version: 2023-06-01") && body["model"] == "anthropic.claude");
    let (head, body) = sent(Format::OpenAiResponses, "/openai/v1", "openai.gpt", with_tokens).await;
    assert_head(&head, "/openai/v1/responses", TOKEN);
    assert_eq!(json!([body["model"], body["stream"]]), json!(["openai.gpt", true]));
}
