//! A real model, at the base URL in `TOOL_RUNTIME_MODEL_URL`.

#[path = "../../examples/files/mod.rs"]
mod files;

use tool_runtime::llm::{Agent, Client, Format, Quirk, RunEvent};
use tool_runtime::{Decision, Registry, Session};

const FORMATS: [Format; 3] = [Format::OpenAiChat, Format::OpenAiResponses, Format::Anthropic];

fn client(format: Format) -> Client {
    let url = std::env::var("TOOL_RUNTIME_MODEL_URL").expect("TOOL_RUNTIME_MODEL_URL is the server's base URL");
    Client::new(format, url, "local").max_tokens(200).body_field("temperature", 0)
}

#[tokio::test]
#[ignore = "needs a model server"]
async fn a_real_model_writes_and_reads_in_one_message_in_three_formats() {
    let registry =
        Registry::builder().module(module_path!()).build().unwrap().select(["write_file", "read_file"]).unwrap();
    for format in FORMATS {
        for stream in [false, true] {
            let dir = tempfile::tempdir().unwrap();
            let session =
                files::Files::open(dir.path()).unwrap().session(&registry).approver(|_| async { Decision::allow() });
            let mut agent = Agent::new(client(format).stream(stream), session.build().unwrap()).max_steps(5);
            let mut events = agent.events();
            agent.ask("Write 'hello' to a.txt, then read a.txt.").await.unwrap();
            let outcomes = agent.conversation().messages()[1].outcomes().iter().map(|outcome| outcome.text());
            assert_eq!(Vec::from_iter(outcomes), ["wrote 5 bytes to a.txt", "hello"], "{format}, streamed: {stream}");

            let (mut fragments, mut results) = (Vec::new(), Vec::new());
            events.drain().for_each(|event| match event {
                RunEvent::Arguments { text, .. } => fragments.push(text),
                RunEvent::CallEnded { text, .. } => results.push(text),
                _ => {}
            });
            let calls = Vec::from_iter(agent.conversation().messages().iter().flat_map(|message| message.calls()));
            assert_eq!(fragments.concat(), String::from_iter(calls.iter().map(|call| call.arguments())), "{format}");
            assert_eq!((fragments.len() > calls.len(), &*results[1]), (stream, "hello"), "{format}: {fragments:?}");
        }
    }
}

#[tokio::test]
#[ignore = "needs a model server"]
async fn a_real_model_gives_a_struct_and_a_list_in_three_formats() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Capital {
        city: String,
    }
    for format in FORMATS {
        // llama.cpp has structured output in Chat alone.
        let client = (format != Format::OpenAiChat)
            .then_some(Quirk::ReplySchemaInPrompt)
            .into_iter()
            .fold(client(format), Client::quirk);
        let agent = || Agent::new(client.clone(), Session::builder(&Registry::empty()).build().unwrap());
        assert_eq!(
            agent().ask_for::<Capital>("What is the capital of France?").await.unwrap().city,
            "Paris",
            "{format}"
        );
        assert_eq!(agent().ask_for::<Vec<u8>>("List the numbers from 1 to 3.").await.unwrap(), [1, 2, 3], "{format}");
    }
}
