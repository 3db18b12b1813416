//! Our server on stdio, spoken to in raw JSON-RPC.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

struct Peer(Child, Lines<BufReader<ChildStdout>>);

impl Peer {
    fn start() -> Self {
        let mut child =
            crate::fixture("stdio").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut peer = Self(child, lines);
        let client = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
        let greeting = peer.ask("initialize", client);
        assert_eq!(
            [&greeting["result"]["serverInfo"]["name"], &greeting["result"]["instructions"]],
            ["fixture", "For tests."]
        );
        peer.send(json!({ "method": "notifications/initialized" }));
        peer
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.0.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn receive(&mut self) -> Value {
        self.1.next().unwrap().unwrap().parse().unwrap()
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({ "id": "asked", "method": method, "params": params }));
        self.receive()
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        assert!(self.0.wait().unwrap().success() || std::thread::panicking());
    }
}

#[test]
fn a_thousand_pipelined_pairs_give_no_stale_read() {
    let mut peer = Peer::start();
    let request = |id: u32| {
        let params = if id.is_multiple_of(2) {
            json!({ "name": "put", "arguments": { "value": id / 2 + 1 } })
        } else {
            json!({ "name": "get" })
        };
        format!("{}\n", json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params }))
    };
    let Peer(child, lines) = &mut peer;
    std::thread::scope(|scope| {
        scope.spawn(|| {
            child.stdin.as_mut().unwrap().write_all((0..2000).map(request).collect::<String>().as_bytes()).unwrap()
        });
        let replies: Vec<Value> = lines.take(2000).map(|line| line.unwrap().parse().unwrap()).collect();
        let stale = replies.iter().filter(|reply| {
            reply["result"]["content"][0]["text"].as_str().unwrap().parse() != Ok(reply["id"].as_u64().unwrap() / 2 + 1)
        });
        assert_eq!((replies.len(), stale.count()), (2000, 0));
    });
}

#[test]
fn only_a_tool_that_always_reads_is_hinted_read_only() {
    let list = Peer::start().ask("tools/list", json!({}));
    let tool = |name| list["result"]["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == name).unwrap();
    assert_eq!(
        ["get", "put", "linger", "crash"].map(|name| tool(name)["annotations"]["readOnlyHint"] == true),
        [true, false, false, false]
    );
    assert_eq!(tool("json_schema_2020_12_tool")["inputSchema"]["properties"]["phone"], json!({}));
}

#[test]
fn bad_arguments_failures_and_panics_are_error_results_and_an_unknown_tool_is_an_error() {
    let mut peer = Peer::start();
    for (name, text) in
        [("put", "missing required field `value`"), ("test_error_handling", "It failed."), ("crash", "panicked: boom")]
    {
        let result = &peer.ask("tools/call", json!({ "name": name }))["result"];
        assert!(result["isError"] == true && result["content"][0]["text"].as_str().unwrap().contains(text), "{result}");
    }
    assert_eq!(peer.ask("tools/call", json!({ "name": "nothing" }))["error"]["code"], -32602);
    let image = json!([{ "type": "image", "mimeType": "image/png", "data": "iVBORw==" }]);
    assert_eq!(peer.ask("tools/call", json!({ "name": "test_image_content" }))["result"]["content"], image);
}

#[test]
fn progress_arrives_and_a_cancel_reaches_running_and_queued_calls() {
    let mut peer = Peer::start();
    let progress = peer.ask("tools/call", json!({ "name": "linger", "_meta": { "progressToken": "t" } }));
    assert_eq!(progress["params"], json!({ "progressToken": "t", "progress": 1.0, "message": "waiting" }));
    peer.send(
        json!({ "id": "queued", "method": "tools/call", "params": { "name": "put", "arguments": { "value": 1 } } }),
    );
    peer.send(json!({ "method": "notifications/cancelled", "params": { "requestId": "queued" } }));
    // Once this has its reply, the cancel has been read.
    peer.send(json!({ "id": "later", "method": "tools/call", "params": { "name": "nothing" } }));
    assert_eq!(peer.receive()["id"], "later");
    peer.send(json!({ "method": "notifications/cancelled", "params": { "requestId": "asked" } }));
    peer.send(json!({ "id": "last", "method": "tools/call", "params": { "name": "get" } }));
    let reply = peer.receive();
    assert_eq!([&reply["id"], &reply["result"]["content"][0]["text"]], ["last", "99"]);
}

#[test]
fn progress_only_rises() {
    let mut peer = Peer::start();
    let params =
        json!({ "name": "count", "arguments": { "steps": [1, 1, 0.5, 2, 3] }, "_meta": { "progressToken": 1 } });
    let messages = [peer.ask("tools/call", params), peer.receive(), peer.receive()];
    assert_eq!(messages.map(|message| message["params"]["progress"].as_f64()), [1.0, 2.0, 3.0].map(Some));
    assert!(peer.receive()["result"].is_object());
}

#[test]
fn a_request_that_serde_json_refuses_gets_a_reply_and_does_not_run() {
    let (mut peer, deep) = (Peer::start(), "[".repeat(200) + &"]".repeat(200));
    for value in [r#""\ud83d""#, "1e999", "NaN", &deep] {
        let params = format!(r#"{{"name":"json_schema_2020_12_tool","arguments":{{"email":{value}}}}}"#);
        let request = format!(r#"{{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{params}}}"#);
        writeln!(peer.0.stdin.as_mut().unwrap(), "{request}").unwrap();
        let reply = peer.receive();
        let text = reply["result"]["content"][0]["text"].as_str().unwrap();
        assert!(reply["id"] == 7 && text.starts_with("Not run: the arguments are not valid JSON"), "{reply}");
    }
    assert!(peer.ask("tools/call", json!(7))["error"].is_object());
}

#[test]
fn no_more_calls_start_while_256_replies_are_unread() {
    let (mut peer, folder) = (Peer::start(), tempfile::tempdir().unwrap());
    for id in 0..400 {
        let params = json!({ "name": "bulk", "arguments": { "folder": folder.path(), "number": id } });
        peer.send(json!({ "id": id, "method": "tools/call", "params": params }));
    }
    let started = || folder.path().read_dir().unwrap().count();
    while started() < 256 {
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    for read in 0..400 {
        // A reply that is in a buffer on its way counts as read.
        assert!(started() <= read + 256 + 2, "{} have started, and {read} were read", started());
        assert_eq!(peer.receive()["result"]["isError"], false);
    }
}

#[test]
fn a_client_is_told_of_a_changed_list_once_however_often_it_has_greeted() {
    let mut peer = Peer::start();
    peer.send(json!({ "method": "notifications/initialized" }));
    assert_eq!(peer.ask("ping", json!({}))["result"], json!({}));
    let first = peer.ask("tools/call", json!({ "name": "keep", "arguments": { "names": ["get"] } }));
    assert!([first, peer.receive()].iter().any(|message| message["method"] == "notifications/tools/list_changed"));
    assert_eq!(peer.ask("tools/list", json!({}))["result"]["tools"].as_array().unwrap().len(), 1);
    assert_eq!(peer.ask("tools/call", json!({ "name": "put", "arguments": { "value": 1 } }))["error"]["code"], -32602);
}
