//! What a client does where a model or a host has ways of its own.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tool_runtime::llm::{Agent, Client, Conversation, Error, Format, Model, Request};

use crate::server::{Canned, Server};
use crate::spans::Spans;
use crate::support::*;

fn refusal(status: u16, error: Value) -> Canned {
    Canned::new(status, json!({ "error": error }).to_string()).header("retry-after: 0")
}

fn done(format: Format) -> Canned {
    Canned::new(200, stream(format, "Done.", &[], false).concat())
}

fn gemini(parts: Value, reason: &str) -> Canned {
    let candidate = json!({ "content": { "parts": parts }, "finishReason": reason, "continuationToken": "T" });
    Canned::new(200, json!({ "candidates": [candidate] }).to_string())
}

#[test]
fn a_refusal_that_a_setting_would_cure_names_it() {
    let cases = [
        ("tool_choice: type \"any\" is not supported for this model.", "`ToolChoice::Auto`"),
        ("Thinking mode does not support this tool_choice", "`ToolChoice::Auto`"),
        (
            "Function tools with reasoning_effort are not supported in /v1/chat/completions.",
            "`Format::OpenAiResponses`",
        ),
        ("Invalid 'tools': array too long. Expected an array with maximum length 128", "`Agent::offer`"),
        ("Unexpected role 'user' after role 'tool'", "`Quirk::NoUserAfterTool`"),
        ("Tool call id was toolu_01 but must be a-z, A-Z, 0-9, with a length of 9.", "`Quirk::ShortIds`"),
        ("The `reasoning_content` in the thinking mode must be passed back to the API.", "`Quirk::ReasoningContent`"),
        ("Extra inputs are not permitted: max_completion_tokens", "`Quirk::MaxTokens`"),
        ("unknown variant `image_url`, expected `text`", "`Client::max_images`"),
        ("tools[0].type: unknown variant `custom`, expected `function`", "`Quirk::NoCustomTools`"),
        ("tools.0.custom.strict: Extra inputs are not permitted", "`Client::strict(false)`"),
    ];
    for (message, setting) in cases {
        let shown = Error::provider(400, message).to_string();
        assert!(shown.split_once(" (hint: ").is_some_and(|(_, hint)| hint.contains(setting)), "{shown}");
        assert!(!Error::provider(429, message).to_string().contains("hint"));
    }
}

#[tokio::test]
async fn thinking_that_has_gone_stale_is_dropped_and_does_not_end_the_conversation() {
    let stale = refusal(
        400,
        json!({ "message": "Invalid `signature` in `thinking` block: bound to a different conversation" }),
    );
    let unknown = refusal(400, json!({ "message": "thinking.block_binding: Extra inputs are not permitted" }));
    let server = Server::start([stale.clone(), done(Format::Anthropic), stale, unknown, done(Format::Anthropic)]).await;
    let client = Client::new(Format::Anthropic, &server.url, "m").max_retries(0).header("anthropic-beta", "own");
    let content = json!({ "content": [{ "type": "thinking", "thinking": "Hm.", "signature": "S" }, { "type": "text", "text": "Hi." }] });
    let mut conversation = prompted();
    conversation.push_response(&decode(Format::Anthropic, &content.to_string()).unwrap());
    for _ in 0..2 {
        let mut agent = Agent::new(client.clone(), session()).with_conversation(conversation.clone());
        assert_eq!(agent.ask("More.").await.unwrap().text(), "Done.");
    }
    let requests = server.requests();
    assert!(requests[1].0.contains("anthropic-beta: own,thinking-binding-controls-2026-08-01"));
    let seen = requests.iter().map(|(_, body)| (body["thinking"].is_object(), body.to_string().contains("Hm.")));
    assert_eq!(Vec::from_iter(seen), [(false, true), (true, true), (false, true), (true, true), (false, false)]);
}

#[tokio::test]
async fn the_signatures_of_a_named_server_go_back_to_that_name_alone() {
    let signed =
        gemini(json!([{ "functionCall": { "name": "get", "args": { "key": "x" } }, "thoughtSignature": "S" }]), "STOP");
    let server = Server::start([signed].into_iter().chain(vec![done(Format::Gemini); 3])).await;
    let client = |name| Client::new(Format::Gemini, &server.url, "m").provider(name);
    let mut agent = Agent::new(client("gcp.gemini"), session());
    agent.ask("Go.").await.unwrap();
    let saved: Conversation = serde_json::from_str(&serde_json::to_string(agent.conversation()).unwrap()).unwrap();
    for name in ["gcp.gemini", "gcp.vertex_ai"] {
        Agent::new(client(name), session()).with_conversation(saved.clone()).ask("More.").await.unwrap();
    }
    let signatures = server
        .requests()
        .into_iter()
        .skip(1)
        .map(|(_, body)| body["contents"][1]["parts"][0]["thoughtSignature"].clone());
    assert_eq!(Vec::from_iter(signatures), ["S", "S", "skip_thought_signature_validator"]);
}

#[tokio::test]
async fn a_message_that_gemini_continues_is_asked_for_again_and_joined() {
    let call = json!({ "functionCall": { "name": "put", "args": { "key": "x" } } });
    let responses = [gemini(json!([{ "text": "One, " }]), "CONTINUATION"), gemini(json!([{ "text": "two." }]), "STOP")];
    let with_call =
        [gemini(json!([call]), "CONTINUATION"), gemini(json!([{ "text": "Wait." }]), "STOP"), done(Format::Gemini)];
    let (server, session) = (Server::start(responses.into_iter().chain(with_call)).await, session());
    let mut agent = Agent::new(Client::new(Format::Gemini, &server.url, "m"), session.clone());
    assert_eq!(agent.ask("Count.").await.unwrap().text(), "One, two.");
    assert_eq!((agent.ask("Put.").await.unwrap().text(), log(&session).len()), ("Done.", 1));
    let mut bodies = Vec::from_iter(server.requests().into_iter().map(|(_, body)| body));
    let tokens = bodies.iter_mut().map(|body| body.as_object_mut().unwrap().remove("continuationToken").is_some());
    assert_eq!(Vec::from_iter(tokens), [false, true, false, true, false]);
    assert_eq!((&bodies[0], &bodies[2]), (&bodies[1], &bodies[3]));
    let parts = history(&bodies[4]).iter().map(|content| content["parts"].as_array().unwrap().len());
    assert_eq!(Vec::from_iter(parts), [1, 2, 1, 2, 1]);
}

#[tokio::test]
async fn a_reply_is_the_answer_without_the_commentary_before_it() {
    let message = |phase, text| json!({ "type": "message", "phase": phase, "content": [{ "type": "output_text", "text": text }] });
    let outputs = [
        json!([message("commentary", "Checking."), message("final_answer", "Four.")]),
        json!([message("commentary", "Hm.")]),
    ];
    let server = Server::start(outputs.map(|output| Canned::new(200, json!({ "output": output }).to_string()))).await;
    let mut agent = Agent::new(Client::new(Format::OpenAiResponses, &server.url, "m"), session());
    assert_eq!([agent.ask("Go.").await.unwrap().text(), agent.ask("Go.").await.unwrap().text()], ["Four.", "Hm."]);
}

#[tokio::test]
async fn a_cap_on_spending_is_not_retried_as_a_rate_limit() {
    let details = json!({ "error_code": "enforced_spend_limit_reached" });
    let server =
        Server::start(vec![
            refusal(429, json!({ "type": "rate_limit_error", "message": "no", "details": details }));
            3
        ])
        .await;
    let (spans, _guard) = Spans::collect();
    let error = Agent::new(Client::new(Format::Anthropic, &server.url, "m"), session()).ask("Go.").await.unwrap_err();
    assert!(
        error.to_string().contains("enforced_spend_limit_reached")
            && !error.is_retryable()
            && server.requests().len() == 1
    );
    assert_eq!(spans.0.lock().unwrap()["invoke_agent/chat"]["error.type"], "\"enforced_spend_limit_reached\"");
}

/// A server that answers with `status`, and then sends a comment every few milliseconds.
async fn trickle(status: u16) -> Client {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = Client::new(Format::OpenAiChat, format!("http://{}/v1", listener.local_addr().unwrap()), "m");
    tokio::spawn(async move {
        let mut socket = listener.accept().await.unwrap().0;
        socket.readable().await.unwrap();
        let mut next = format!("HTTP/1.1 {status} X\r\n\r\n");
        while socket.write_all(next.as_bytes()).await.is_ok() {
            next = ": wait\n\n".to_owned();
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    });
    client.max_retries(0)
}

#[tokio::test]
async fn a_server_that_only_trickles_is_given_up() {
    let respond =
        async |client: Client| client.respond(Request::new(&prompted(), &registry()), &mut |_| {}).await.unwrap_err();
    let error = respond(trickle(200).await.timeout(Duration::from_millis(300))).await;
    assert_eq!(error.to_string(), "there was no whole response within 300ms");
    assert!(matches!(respond(trickle(500).await).await, Error::Provider { status: Some(500), .. }));
}

#[tokio::test]
async fn spans_have_the_counts_and_names_of_the_conventions() {
    let usage = json!({ "input_tokens": 1, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 300, "output_tokens": 50, "output_tokens_details": { "thinking_tokens": 40 } });
    let message =
        json!({ "id": "msg_1", "model": "m-2", "content": [{ "type": "text", "text": "Hi." }], "usage": usage });
    let (server, (spans, _guard)) = (Server::start([Canned::new(200, message.to_string())]).await, Spans::collect());
    Agent::new(Client::new(Format::Anthropic, &server.url, "m").provider("aws.bedrock"), session())
        .ask("Go.")
        .await
        .unwrap();
    let spans = spans.0.lock().unwrap();
    for span in ["invoke_agent", "invoke_agent/chat"] {
        let fields = [
            "provider.name",
            "usage.input_tokens",
            "usage.cache_read.input_tokens",
            "usage.cache_creation.input_tokens",
            "usage.output_tokens",
            "usage.reasoning.output_tokens",
        ];
        assert_eq!(
            fields.map(|field| &spans[span][&format!("gen_ai.{field}")]),
            ["\"aws.bedrock\"", "321", "20", "300", "50", "40"]
        );
    }
    let request = ["request.stream", "response.id", "response.model"]
        .map(|field| &spans["invoke_agent/chat"][&format!("gen_ai.{field}")]);
    assert_eq!(request, ["false", "\"msg_1\"", "\"m-2\""]);
}
