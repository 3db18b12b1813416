//! A loop of one's own: a `Format`, a streaming turn and any HTTP client, without `Agent`.
//!
//! `cargo run --example own_loop -- http://127.0.0.1:8080/v1 MODEL "Write 'hello' to a.txt, then read a.txt."`

mod files;

use anyhow::{Result, bail};
use tool_runtime::llm::{Conversation, Delta, Format, Request};
use tool_runtime::{Decision, Registry};

#[tokio::main]
async fn main() -> Result<()> {
    let Ok([base_url, model, prompt]) = <[String; 3]>::try_from(Vec::from_iter(std::env::args().skip(1))) else {
        bail!("give the base URL of an OpenAI-compatible server, a model and a prompt");
    };
    let dir = tempfile::tempdir()?;
    let registry = Registry::collect()?.select(["write_file", "read_file"])?;
    let session =
        files::Files::open(dir.path())?.session(&registry).approver(|_| async { Decision::allow() }).build()?;
    let (format, http) = (Format::OpenAiChat, reqwest::Client::new());

    let mut conversation = Conversation::new();
    conversation.push_user(prompt);
    for _ in 0..20 {
        let mut request = Request::new(&conversation, &registry);
        request.stream = true;
        let post =
            http.post(base_url.clone() + &format.path(&model, &request)).header("content-type", "application/json");
        let mut body = post.body(format.body_bytes(&model, &request)?).send().await?;

        // Reads start while the message streams. If it breaks, `?` drops the turn, and nothing has changed.
        let mut turn = session.streaming_turn();
        let mut on_delta = |delta| match delta {
            Delta::Call(call) => turn.submit(call),
            Delta::Restart => turn = session.streaming_turn(),
            _ => {}
        };
        let mut decoder = format.decoder(&request);
        while let Some(bytes) = body.chunk().await? {
            decoder.push(&bytes, &mut on_delta)?;
        }
        let response = decoder.finish(&mut on_delta)?;
        if response.calls().is_empty() {
            println!("{:?}", response.text());
            return Ok(());
        }

        conversation.push_response(&response);
        let outcomes = turn.finish().await;
        outcomes
            .iter()
            .for_each(|outcome| println!("{:?} ({}): {:?}", outcome.name(), outcome.status(), outcome.text()));
        conversation.set_outcomes(outcomes);
    }
    bail!("the model had no reply after 20 steps")
}
