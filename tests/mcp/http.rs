//! Our server over HTTP, and importing it by URL.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tool_runtime::mcp::{Import, Server};
use tool_runtime::{Call, Status};

use crate::{appears, bare, session, tools};

async fn serve(configure: fn(Server) -> Server) -> String {
    let listener = configure(tools::server()).listen(0).await.unwrap();
    let url = listener.url();
    tokio::spawn(listener.serve());
    url
}

pub const INITIALIZE: &str = r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}"#;

pub fn post(http: &reqwest::Client, url: &str, body: impl ToString) -> reqwest::RequestBuilder {
    let request = http.post(url).header("accept", "application/json, text/event-stream");
    request.header("content-type", "application/json").body(body.to_string())
}

/// A client in raw JSON-RPC, with a session of its own.
pub struct Peer(reqwest::Client, String, String);

impl Peer {
    pub async fn new(http: &reqwest::Client, url: &str) -> Self {
        let greeting = post(http, url, INITIALIZE).send().await.unwrap();
        let peer = Self(http.clone(), url.to_owned(), greeting.headers()["mcp-session-id"].to_str().unwrap().into());
        peer.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })).await;
        peer
    }

    /// The result of a request.
    pub async fn ask(&self, request: Value) -> Value {
        let events = self.send(request).await.text().await.unwrap();
        let last = events.lines().filter_map(|line| line.strip_prefix("data: ")).next_back();
        last.unwrap().parse::<Value>().unwrap()["result"].take()
    }

    async fn send(&self, message: impl ToString) -> reqwest::Response {
        post(&self.0, &self.1, message).header("mcp-session-id", &self.2).send().await.unwrap()
    }
}

pub fn call(params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": params })
}

#[tokio::test(flavor = "multi_thread")]
async fn the_conflicting_calls_of_several_clients_never_overlap() {
    let url = serve(|server| server).await;
    assert!(url.starts_with("http://127.0.0.1:"));
    let imported = Import::url("cell", url).connect().await.unwrap();
    let clients = (0..8).map(|_| {
        let session = session(&imported).build().unwrap();
        tokio::spawn(async move { session.run(vec![Call::new("", "put", r#"{"value":"7"}"#); 10]).await })
    });
    for client in Vec::from_iter(clients) {
        assert!(client.await.unwrap().iter().all(|outcome| (outcome.status(), outcome.text()) == (Status::Ok, "7")));
    }
    assert_eq!(
        session(&imported).build().unwrap().run([bare("test_image_content")]).await[0].images()[0].data(),
        b"\x89PNG"
    );
}

#[tokio::test]
async fn the_token_the_host_and_the_origin_are_checked() {
    let url = serve(|server| {
        server.bearer_token("open-sesame").allow_host("tools.test").allow_origin("https://app.test:443")
    })
    .await;
    let cases = [
        ("open-sesame", "x-nothing", "", 200),
        ("open", "x-nothing", "", 401),
        ("", "x-nothing", "", 401),
        ("open-sesame", "host", "tools.test", 200),
        ("open-sesame", "host", "other.test", 403),
        ("open-sesame", "origin", "https://app.test", 200),
        ("open-sesame", "origin", "https://other.test", 403),
        ("open-sesame", "origin", "http://localhost:1", 403),
    ];
    let http = reqwest::Client::new();
    for (token, name, value, status) in cases {
        let response = post(&http, &url, INITIALIZE).bearer_auth(token).header(name, value).send().await.unwrap();
        assert_eq!(response.status(), status, "{token} {name} {value}");
    }
    assert!(Import::url("cell", &url).bearer_token("open-sesame").connect().await.is_ok());
    let import = Import::url("cell", url + "?key=secret-2").bearer_token("secret-1");
    let shown = format!("{import:?} {:?}", tools::server().bearer_token("secret-3"))
        + &format!("{:?}", import.connect().await.unwrap_err());
    assert!(!shown.contains("secret"), "{shown}");
    assert!(tools::server().bearer_token("").listen(0).await.is_err());
}

#[tokio::test]
async fn after_a_broken_connection_dependent_calls_are_not_sent_and_the_url_stays_private() {
    let (mut server, url) = crate::listening("http").await;
    let session = session(&Import::url("cell", &url).connect().await.unwrap()).build().unwrap();
    server.kill().await.unwrap();
    let outcomes = session.run([Call::new("", "put", r#"{"value":1}"#), bare("get")]).await;
    assert_eq!([outcomes[0].status(), outcomes[1].status()], [Status::Failed, Status::Skipped]);
    assert_eq!(outcomes[0].text(), "Not run: the MCP server cannot be reached, so the call was never sent.");
    assert!(!outcomes[0].text().contains(&url), "{outcomes:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_that_reads_no_more_progress_can_still_cancel() {
    let (http, url, folder) = (reqwest::Client::new(), serve(|server| server).await, tempfile::tempdir().unwrap());
    let (stalled, other, done) =
        (Peer::new(&http, &url).await, Peer::new(&http, &url).await, folder.path().join("done"));
    let chatter = json!({ "name": "chatter", "arguments": { "done": done }, "_meta": { "progressToken": 1 } });
    let _unread = stalled.send(call(chatter)).await;
    appears(&done).await;
    stalled.send(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 2 } })).await;
    let reply = other.send(call(json!({ "name": "put", "arguments": { "value": 41 } }))).await;
    assert!(reply.text().await.unwrap().contains(r#""text":"41""#));
}

#[tokio::test]
async fn a_call_that_is_no_valid_json_gets_a_reply_and_does_not_run() {
    let peer = Peer::new(&reqwest::Client::new(), &serve(|server| server).await).await;
    let message = call(json!({ "name": "put", "arguments": { "value": 7 } })).to_string().replace('7', "1e999");
    let reply = peer.send(message).await.text().await.unwrap();
    assert!(reply.contains("Not run: the arguments are not valid JSON: number out of range"), "{reply}");
}

#[tokio::test(start_paused = true)]
async fn a_request_that_stays_half_sent_loses_its_connection() {
    let url = serve(|server| server).await;
    let address = url.trim_start_matches("http://").trim_end_matches("/mcp");
    let head = format!("POST /mcp HTTP/1.1\r\nhost: {address}\r\ncontent-length: 9\r\n");
    for rest in ["", "\r\n{"] {
        let mut socket = tokio::net::TcpStream::connect(address).await.unwrap();
        socket.write_all((head.clone() + rest).as_bytes()).await.unwrap();
        // The clock leaps while the sockets are idle, so this counts its leaps and not their length.
        let mut leaps = 0;
        while tokio::time::timeout(Duration::from_secs(1), socket.read_to_end(&mut Vec::new())).await.is_err() {
            leaps += 1;
            assert!(leaps < 10_000, "the connection is still open");
        }
    }
}

#[tokio::test]
async fn the_session_that_was_used_longest_ago_gives_way_to_the_1025th() {
    let (http, url) = (reqwest::Client::new(), serve(|server| server).await);
    let [active, vanished] = [Peer::new(&http, &url).await, Peer::new(&http, &url).await];
    let status = async |peer: &Peer| peer.send(json!({ "jsonrpc": "2.0", "id": 3, "method": "ping" })).await.status();
    assert_eq!([status(&vanished).await, status(&active).await], [200; 2]);
    for _ in 0..1023 {
        post(&http, &url, INITIALIZE).send().await.unwrap();
    }
    assert_eq!([status(&vanished).await, status(&active).await], [404, 200]);
}
