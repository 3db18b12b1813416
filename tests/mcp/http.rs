//! Our server over HTTP, and importing it by URL.

use tokio::io::{AsyncBufReadExt, BufReader};
use tool_runtime::mcp::{Import, Server};
use tool_runtime::{Call, Status};

use crate::{bare, session, tools};

async fn serve(configure: fn(Server) -> Server) -> String {
    let listener = configure(Server::new(tools::session())).listen(0).await.unwrap();
    let url = listener.url();
    tokio::spawn(listener.serve());
    url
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
    let body = r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}"#;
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
        let request = http
            .post(&url)
            .header("accept", "application/json, text/event-stream")
            .header("content-type", "application/json");
        let response = request.bearer_auth(token).header(name, value).body(body).send().await.unwrap();
        assert_eq!(response.status(), status, "{token} {name} {value}");
    }
    assert!(Import::url("cell", &url).bearer_token("open-sesame").connect().await.is_ok());
    let import = Import::url("cell", url + "?key=secret-2").bearer_token("secret-1");
    let shown = format!("{import:?} {:?}", Server::new(tools::session()).bearer_token("secret-3"))
        + &format!("{:?}", import.connect().await.unwrap_err());
    assert!(!shown.contains("secret"), "{shown}");
    assert!(Server::new(tools::session()).bearer_token("").listen(0).await.is_err());
}

#[tokio::test]
async fn after_a_broken_connection_dependent_calls_are_not_sent_and_the_url_stays_private() {
    let mut server = tokio::process::Command::from(crate::fixture("http"))
        .stdout(std::process::Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let url = BufReader::new(server.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
    let session = session(&Import::url("cell", &url).connect().await.unwrap()).build().unwrap();
    server.kill().await.unwrap();
    let outcomes = session.run([Call::new("", "put", r#"{"value":1}"#), bare("get")]).await;
    assert_eq!([outcomes[0].status(), outcomes[1].status()], [Status::Failed, Status::Skipped]);
    assert!(!outcomes[0].text().contains(&url), "{outcomes:?}");
}
