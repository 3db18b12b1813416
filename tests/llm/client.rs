//! The client, against servers on loopback.

use std::time::Duration;

use serde_json::json;
use tool_runtime::llm::{Agent, Client, Error, Format, Model, Request, Response};

use crate::server::{Canned, Server};
use crate::support::*;

const KEY: &str = "sk-secret-123456";

fn text(format: Format) -> Canned {
    Canned::new(200, stream(format, "Done.", &[], false).concat())
}

async fn respond(client: &Client) -> Result<Response, Error> {
    client.respond(Request::new(&prompted(), &registry()), &mut |_| {}).await
}

fn chat(server: &Server) -> Client {
    Client::new(Format::OpenAiChat, &server.url, "m").api_key(KEY)
}

#[tokio::test]
async fn each_format_has_its_path_and_its_header() {
    let expected = [
        ["/v1/chat/completions?v=1 ", "authorization: bearer sk-"],
        ["/v1/responses?v=1 ", "authorization: bearer sk-"],
        ["/v1/messages?v=1 ", "x-api-key: sk-secret-123456\r\nanthropic-version: 2023-06-01"],
        ["/v1/models/m:streamgeneratecontent?v=1&alt=sse ", "x-goog-api-key: sk-"],
    ];
    for (format, expected) in FORMATS.into_iter().zip(expected) {
        let server = Server::start([text(format)]).await;
        let client = Client::new(format, format!("{}/?v=1", server.url), "m").api_key(format!("{KEY}\n")).stream(true);
        assert_eq!(respond(&client).await.unwrap().text(), "Done.");
        let (head, body) = server.requests().remove(0);
        assert!(expected.iter().all(|part| head.contains(part)), "{head}");
        assert!(!body.to_string().contains("parallel"), "parallel calls are left on");
    }
}

#[tokio::test]
async fn extra_headers_and_fields_join_the_request() {
    let server = Server::start([text(Format::OpenAiChat)]).await;
    let client =
        chat(&server).stream(true).parallel_tool_calls(false).max_tokens(5).strict(true).header("X-Team", "blue");
    let client =
        client.body_field("temperature", 0.5).body_field("stream_options", json!({ "include_usage": null, "a": 1 }));
    respond(&client.body_field("tools", json!([{ "type": "web_search" }]))).await.unwrap();
    let (head, body) = server.requests().remove(0);
    assert!(head.contains("x-team: blue"));
    let fields = [
        "/temperature",
        "/stream_options",
        "/parallel_tool_calls",
        "/max_completion_tokens",
        "/tools/0/function/strict",
        "/tools/3/type",
    ];
    assert_eq!(json!(fields.map(|field| body.pointer(field))), json!([0.5, { "a": 1 }, false, 5, true, "web_search"]));
}

#[tokio::test]
async fn a_client_asks_for_caching_where_its_request_does_not() {
    let server = Server::start([text(Format::Anthropic)]).await;
    respond(&Client::new(Format::Anthropic, &server.url, "m").cache(true)).await.unwrap();
    assert!(server.requests()[0].1.to_string().contains("cache_control"));
}

#[tokio::test]
async fn a_refusal_without_a_body_has_the_words_of_its_status() {
    let error = respond(&chat(&Server::start([Canned::new(403, "")]).await)).await.unwrap_err();
    assert!(matches!(&error, Error::Provider { message, .. } if message == "Forbidden"), "{error}");
}

#[tokio::test]
async fn a_read_starts_while_the_message_streams_and_a_write_waits_for_its_end() {
    for format in FORMATS {
        let session = session();
        let chunks =
            stream(format, "", &[keyed("a", "get", "x"), keyed("b", "put", "y")], false).map(String::into_bytes).into();
        // The server sends the end of the message only once the read has run.
        let gate = Some(session.state::<Log>().unwrap().read.clone());
        let server = Server::start([Canned { chunks, gate, ..Canned::new(200, "") }, text(format)]).await;
        let mut agent = Agent::new(
            Client::new(format, &server.url, "m").stream(true).idle_timeout(Duration::from_secs(20)),
            session.clone(),
        );
        assert_eq!(agent.ask("Go.").await.unwrap().text(), "Done.");
        assert_eq!(log(&session), ["get x", "put y"]);
    }
}

#[tokio::test]
async fn a_stream_cut_at_any_byte_runs_no_writer() {
    for format in FORMATS {
        let whole = stream(format, "", &[keyed("a", "put", "x"), keyed("b", "put", "y")], false).concat();
        let cuts = (0..whole.trim_end().len()).map(|cut| Canned { broken: true, ..Canned::new(200, &whole[..cut]) });
        let (server, session) = (Server::start(cuts).await, session());
        let client = Client::new(format, &server.url, "m").max_retries(0);
        for _ in 0..whole.trim_end().len() {
            let mut agent = Agent::new(client.clone(), session.clone());
            assert!(agent.ask("Go.").await.unwrap_err().is_retryable());
            assert_eq!((log(&session).len(), agent.conversation().messages().len()), (0, 1));
        }
    }
}

#[tokio::test]
async fn a_broken_stream_is_retried_and_writes_once() {
    let [start, end] = stream(Format::Anthropic, "", &[keyed("a", "put", "x"), keyed("b", "put", "y")], false);
    let server =
        Server::start([Canned::new(200, start.clone()), Canned::new(200, start + &end), text(Format::Anthropic)]).await;
    let session = session();
    Agent::new(Client::new(Format::Anthropic, &server.url, "m"), session.clone()).ask("Go.").await.unwrap();
    assert_eq!(log(&session), ["put x", "put y"]);
}

#[tokio::test]
async fn only_what_may_pass_is_retried() {
    let error = |status, code: &str| {
        Canned::new(status, json!({ "error": { "code": code, "message": "no" } }).to_string()).header("retry-after: 0")
    };
    let cases = [
        (error(429, ""), 3),
        (error(529, ""), 3),
        (error(408, ""), 3),
        (error(400, ""), 1),
        (error(401, ""), 1),
        (error(429, "insufficient_quota"), 1),
        (error(500, "").header("x-should-retry: false"), 1),
        (error(400, "").header("x-should-retry: true"), 3),
    ];
    for (response, attempts) in cases {
        let (status, server) = (response.status, Server::start(vec![response; 4]).await);
        let error = respond(&chat(&server)).await.unwrap_err();
        assert!(
            matches!(error, Error::Provider { status: Some(got), ref message, .. } if got == status && message == "no")
        );
        assert_eq!(server.requests().len(), attempts, "{error}");
    }
}

#[tokio::test]
async fn a_long_wait_is_the_callers_to_make() {
    let busy = || Canned::new(429, "");
    let cases = [
        (busy().header("retry-after: 90"), 90.0..=90.0),
        (busy().header("retry-after: 1").header("retry-after-ms: 70500"), 70.5..=70.5),
        (busy().header("retry-after: Fri, 31 Dec 9999 23:59:59 GMT"), 1e9..=1e12),
        (Canned::new(429, r#"{"error":{"details":[{},{"retryDelay":"94.5s"}]}}"#), 94.5..=94.5),
    ];
    for (response, expected) in cases {
        let error = respond(&chat(&Server::start([response]).await)).await.unwrap_err();
        assert!(
            matches!(error, Error::Provider { retry_after: Some(wait), .. } if expected.contains(&wait.as_secs_f64())),
            "{error:?}"
        );
    }
}

#[tokio::test]
async fn a_silent_or_endless_server_is_given_up() {
    let server = Server::start([
        Canned { gate: Some(Default::default()), ..text(Format::OpenAiChat) },
        text(Format::OpenAiChat),
    ])
    .await;
    let client = chat(&server).max_retries(0);
    assert!(matches!(respond(&client.clone().idle_timeout(Duration::from_millis(50))).await, Err(Error::Idle { .. })));
    assert!(matches!(respond(&client.max_response_bytes(100)).await, Err(Error::TooLarge { limit: 100, .. })));
}

#[tokio::test]
async fn a_key_is_not_sent_on_to_another_origin() {
    let other = Server::start([text(Format::Anthropic)]).await;
    let redirect = |to: &str| Canned::new(307, "").header(format!("location: {to}/messages"));
    let server = Server::start([redirect(&other.url), redirect("/v2"), text(Format::Anthropic)]).await;
    let client = Client::new(Format::Anthropic, &server.url, "m").api_key(KEY);
    assert!(respond(&client).await.unwrap_err().to_string().contains("redirects to another origin"));
    assert_eq!((respond(&client).await.unwrap().text().as_str(), other.requests().len()), ("Done.", 0));
}

#[tokio::test]
async fn no_secret_appears_in_errors_or_debug() {
    let echo = json!({ "error": { "message": format!("bad key {KEY}, header-secret or query-secret") } }).to_string();
    let server = Server::start([
        Canned::new(401, echo.clone()),
        Canned::new(200, echo),
        Canned::new(200, KEY),
        Canned { broken: true, ..Canned::new(200, "") },
    ])
    .await;
    let client = Client::new(Format::OpenAiChat, format!("{}?key=query-secret", server.url), "m")
        .api_key(KEY)
        .header("x-auth", "Token header-secret")
        .max_retries(0);
    let mut shown = format!("{client:?} {:?}", respond(&client.clone().api_key("secret\u{0}")).await.unwrap_err());
    for _ in 0..4 {
        shown += &format!("{:?}", respond(&client).await.unwrap_err());
    }
    assert!(!shown.contains("secret") && shown.contains("bad key [redacted]"), "{shown}");
}

#[tokio::test]
async fn a_base_url_without_a_scheme_is_explained() {
    let error = respond(&Client::new(Format::OpenAiChat, "localhost:8080/v1", "m")).await.unwrap_err();
    assert_eq!(error.to_string(), "the request cannot be made: the base URL must be like `http://127.0.0.1:8080/v1`");
}

#[tokio::test]
async fn a_request_has_a_span_beside_those_of_its_calls_and_no_key_is_in_it() {
    let (spans, _guard) = crate::spans::Spans::collect();
    let calls = Canned::new(200, stream(Format::OpenAiChat, "", &[keyed("a", "get", "x")], false).concat());
    let server = Server::start([calls, text(Format::OpenAiChat)]).await;
    Agent::new(chat(&server), session()).ask("Go.").await.unwrap();
    let spans = spans.0.lock().unwrap();
    let request = ["otel.name", "gen_ai.provider.name", "gen_ai.usage.input_tokens"]
        .map(|field| &spans["invoke_agent/chat"][field]);
    assert_eq!(request, ["\"chat m\"", "\"openai\"", "10"]);
    assert_eq!(spans["invoke_agent"]["gen_ai.usage.input_tokens"], "20");
    assert!(spans.contains_key("invoke_agent/execute_tool") && !format!("{spans:?}").contains(KEY));
}
