//! The examples as a user runs them. `cargo test` builds them, unless it is told to build one test.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

fn example(name: &str) -> PathBuf {
    Path::new(env!("CARGO_BIN_EXE_mcp-fixture")).with_file_name("examples").join(name)
}

fn run(name: &str, arguments: &[&str], input: &str) -> String {
    let mut command = Command::new(example(name));
    let mut child =
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn the_small_examples_show_what_they_say() {
    assert!(run("hello", &[], "").contains("list (ok): [\"hello\"]"));
    let checked = run("check_declarations", &[], "");
    assert!(checked.contains("`slow_write` is declared to read") && checked.ends_with("the results of a serial run\n"));
}

#[test]
fn the_support_desk_pauses_for_a_refund_and_finishes_in_a_second_run() {
    for (verdict, ticket) in [("approve", "Laptop is late; 90000 cents"), ("deny", "Laptop is late; 0 cents")] {
        let dir = tempfile::tempdir().unwrap();
        let file = format!("--file={}", dir.path().join("desk.db").display());
        let paused = run("support_desk", &[&file], "");
        assert!(paused.contains("Mug never came; 1200 cents") && paused.matches("-> pending").count() == 2, "{paused}");
        assert_eq!(run("support_desk", &[&file], ""), paused);
        let done = run("support_desk", &[&file, verdict], "");
        assert!(done.contains(ticket) && done.ends_with("settled.\n") && !done.contains("pending"), "{done}");
        assert_eq!(dir.path().read_dir().unwrap().count(), 1);
    }
}

#[test]
fn the_ledger_loses_payments_only_without_the_check() {
    let whole =
        |arguments: &[&str]| run("ledger", arguments, "").ends_with("has 1200 of the 1200 cents that were paid\n");
    assert!(whole(&[]) && !whole(&["--unchecked"]));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn on_postgres_the_ledger_is_whole_after_three_processes() {
    let server = crate::server::Server::start(&[]);
    let shown = run("ledger", &["--postgres", &server.url()], "");
    let processes =
        std::collections::BTreeSet::from_iter(shown.lines().filter_map(|line| Some(line.split_once(':')?.0)));
    assert!(processes.len() == 3 && shown.contains("has 1200 of the 1200"), "{shown}");
}

#[test]
fn the_agent_needs_no_arguments() {
    let shown = run("agent", &[], "");
    let expected = ["ok: fn main() { println!(\"hello\") }", "ok: In src/main.rs, line 1.", "3\\n", "serial total"];
    assert!(expected.iter().all(|part| shown.contains(part)) && !shown.contains("failed"), "{shown}");
}

#[test]
fn the_agent_asks_before_it_changes_a_directory_that_the_user_named() {
    for (input, entries) in [("", 0), ("n\nn\nn\nn\n", 0), ("y\ny\ny\ny\n", 3)] {
        let dir = tempfile::tempdir().unwrap();
        let shown = run("agent", &["--dir", dir.path().to_str().unwrap()], input);
        assert_eq!((shown.matches("[y/N]").count(), dir.path().read_dir().unwrap().count()), (4, entries), "{shown}");
    }
}

#[test]
fn the_agent_imports_the_example_server_and_draws_its_timeline() {
    let dir = tempfile::tempdir().unwrap();
    let (server, svg) = (format!("{:?}", example("mcp_server")), dir.path().join("calls.svg"));
    let shown =
        run("agent", &["--mcp", &server, "--tools", "mcp_grep,read_file", "--timeline", svg.to_str().unwrap()], "");
    assert!(shown.contains("The tools are: mcp_grep, read_file."), "{shown}");
    assert!(roxmltree::Document::parse(&std::fs::read_to_string(svg).unwrap()).is_ok());
}

#[test]
fn a_providers_usual_variables_give_the_key_and_the_server() {
    let cases = [
        ("openai-chat", "OPENAI_API_KEY", "OPENAI_BASE_URL", "/chat/completions", "authorization: Bearer k-123"),
        ("anthropic", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "/v1/messages", "x-api-key: k-123"),
        ("gemini", "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", "/v1beta/models/m:", "x-goog-api-key: k-123"),
    ];
    for (format, key, server, path, header) in cases {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let mut command = Command::new(example("agent"));
        command.args(["--format", format, "--model", "m", "Go."]).env_clear().stdin(Stdio::null());
        assert!(String::from_utf8(command.output().unwrap().stderr).unwrap().contains(key));
        let mut agent = command
            .env(key, "k-123")
            .env(server, format!("http://{}/", listener.local_addr().unwrap()))
            .spawn()
            .unwrap();
        let lines = BufReader::new(listener.accept().unwrap().0).lines().map(Result::unwrap);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        agent.kill().and_then(|()| agent.wait()).unwrap();
        assert!(head[0].starts_with(&format!("POST {path}")) && head.iter().any(|line| line == header), "{head:?}");
    }
}
