//! A real model, at the base URL in `TOOL_RUNTIME_MODEL_URL`.

#[path = "../../examples/files/mod.rs"]
mod files;

use tool_runtime::llm::{Agent, Client, Format};
use tool_runtime::{Decision, Registry};

#[tokio::test]
#[ignore = "needs a model server"]
async fn a_real_model_writes_and_reads_in_one_message_in_three_formats() {
    let url = std::env::var("TOOL_RUNTIME_MODEL_URL").expect("TOOL_RUNTIME_MODEL_URL is the server's base URL");
    let registry =
        Registry::builder().module(module_path!()).build().unwrap().select(["write_file", "read_file"]).unwrap();
    for format in [Format::OpenAiChat, Format::OpenAiResponses, Format::Anthropic] {
        for stream in [false, true] {
            let dir = tempfile::tempdir().unwrap();
            let session =
                files::Files::open(dir.path()).unwrap().session(&registry).approver(|_| async { Decision::allow() });
            let client = Client::new(format, &url, "local").stream(stream).max_tokens(200).body_field("temperature", 0);
            let mut agent = Agent::new(client, session.build().unwrap()).max_steps(5);
            agent.ask("Write 'hello' to a.txt, then read a.txt.").await.unwrap();
            let outcomes = agent.conversation().messages()[1].outcomes().iter().map(|outcome| outcome.text());
            assert_eq!(Vec::from_iter(outcomes), ["wrote 5 bytes to a.txt", "hello"], "{format}, streamed: {stream}");
        }
    }
}
