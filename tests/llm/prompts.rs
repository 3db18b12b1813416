//! Prompts with images and documents.

use serde_json::{Value, json};
use tool_runtime::Registry;
use tool_runtime::llm::{Agent, Client, Conversation, Error, Format, Prompt, Quirk, Request, ScriptedModel};
use tool_runtime::store::Store;

use crate::server::{Canned, Server};
use crate::support::*;

const PDF: &[u8] = b"%PDF-1.4\n\xff";

fn with_files() -> Prompt {
    Prompt::new("What is this?")
        .image("image/png", png(2, 3))
        .document("application/pdf", PDF)
        .document("text/csv", "a,b")
}

fn holding(prompt: Prompt) -> Conversation {
    let mut conversation = Conversation::new();
    conversation.push_user(prompt);
    conversation
}

/// The parts of the first message of a request.
fn parts(body: &Value) -> &[Value] {
    let message = &history(body)[0];
    message.get("parts").unwrap_or(&message["content"]).as_array().unwrap()
}

#[test]
fn each_format_gets_the_text_and_then_each_file() {
    let [image, pdf] = [&png(2, 3), PDF].map(|file| data_encoding::BASE64.encode(file));
    let (image_url, pdf_url) = (format!("data:image/png;base64,{image}"), format!("data:application/pdf;base64,{pdf}"));
    let source = |kind, media_type, data| json!({ "type": kind, "source": { "type": "base64", "media_type": media_type, "data": data } });
    let inline = |media_type, data| json!({ "inlineData": { "mimeType": media_type, "data": data } });
    let files = [
        [
            json!({ "type": "image_url", "image_url": { "url": image_url } }),
            json!({ "type": "file", "file": { "filename": "document.pdf", "file_data": pdf_url } }),
        ],
        [
            json!({ "type": "input_image", "detail": "auto", "image_url": image_url }),
            json!({ "type": "input_file", "filename": "document.pdf", "file_data": pdf_url }),
        ],
        [source("image", "image/png", &image), source("document", "application/pdf", &pdf)],
        [inline("image/png", &image), inline("application/pdf", &pdf)],
    ];
    for (format, files) in FORMATS.into_iter().zip(files) {
        let sent = body(format, &holding(with_files()));
        assert_eq!(parts(&sent)[1..3], files, "{format}");
        let texts = [0, 3].map(|index| &parts(&sent)[index]["text"]);
        assert_eq!(texts, ["What is this?", "[a document of type text/csv]\na,b"], "{format}");
        // An empty text is refused, and a label is often wrong.
        let alone = body(format, &holding(Prompt::new("").image("image/jpg", png(2, 3))));
        assert_eq!(parts(&alone), &files[..1], "{format}");
    }
}

#[tokio::test]
async fn files_are_saved_whole_in_version_2_and_in_a_journal() {
    let (text, conversation) = (include_str!("conversation-v2-files.json"), holding(with_files()));
    assert_eq!(serde_json::from_str::<Conversation>(text).unwrap(), conversation);
    assert_eq!(serde_json::to_value(&conversation).unwrap(), text.parse::<Value>().unwrap());

    let (store, model) = (Store::memory(), ScriptedModel::new().text("A dot."));
    Agent::new(model, session()).with_journal(store.open("chat").await.unwrap()).ask(with_files()).await.unwrap();
    let read = store.read("chat").await.unwrap().conversation().unwrap();
    assert_eq!(read.messages()[0], conversation.messages()[0]);
}

#[tokio::test]
async fn a_file_that_cannot_be_sent_is_refused_before_the_request_and_spoils_nothing() {
    let go = || Prompt::new("Look.").document("text/plain", "fine");
    let cases = [
        (go().image("image/svg+xml", "<svg/>"), "the model cannot take image/svg+xml"),
        (go().image("image/png", "no"), "its data is not that of image/png"),
        (go().image("image/png", png(9000, 1)), "9000×1 pixels"),
        (go().image("image/png", png(0, 1)), "its data is damaged"),
        (go().image("image/png", png(1, 0)), "its data is damaged"),
        (go().document("application/pdf", "<html>"), "not that of a PDF"),
        (go().document("application/zip", *b"PK\x03\x04\0"), "application/zip is neither"),
        (go().document("application/pdf", PDF), "takes no PDF"),
        (go().document("text/plain", "x".repeat(25_000_000)), "takes up to 24000000"),
    ];
    let server = Server::start([Canned::new(200, stream(Format::Anthropic, "Hi.", &[], false).concat())]).await;
    let mut agent = Agent::new(Client::new(Format::Anthropic, &server.url, "m").quirk(Quirk::NoPdf), session());
    for (prompt, reason) in cases {
        let error = agent.ask(prompt).await.unwrap_err().to_string();
        assert!(error.contains("attachment 2 of the prompt") && error.contains(reason), "{error}");
    }
    assert_eq!(agent.ask("Hello.").await.unwrap().text(), "Hi.");
    assert_eq!((server.requests().len(), texts(agent.conversation()).join(" ")), (1, "Hello. Hi.".to_owned()));
}

#[test]
fn an_older_file_that_another_provider_cannot_take_is_named_in_its_place() {
    let mut conversation = holding(Prompt::new("Look.").image("image/gif", *b"GIF89a\x01\0\x01\0\0\0\0"));
    let refused = Format::Gemini.body("m", &Request::new(&conversation, &Registry::empty()));
    assert!(matches!(refused, Err(Error::InvalidRequest { .. })));
    conversation.push_user("Never mind.");
    let words = "[an attached image was left out: the model cannot take image/gif]";
    assert_eq!(parts(&body(Format::Gemini, &conversation))[1]["text"], words);
    assert_eq!(parts(&body(Format::Anthropic, &conversation))[1]["source"]["media_type"], "image/gif");
}

/// A part without what differs from file to file, and with Gemini's two spellings as one.
fn shape(part: &Value) -> Value {
    match part {
        Value::Object(fields) => {
            let kept = fields.iter().filter(|(key, _)| !["detail", "cache_control"].contains(&key.as_str()));
            let value =
                |key: &str, value| if ["data", "filename"].contains(&key) { json!("…") } else { shape(value) };
            kept.map(|(key, own)| (key.replace('_', "").to_lowercase(), value(key, own))).collect()
        }
        Value::String(text) => text.split(',').next().unwrap().replace("jpeg", "png").into(),
        other => other.clone(),
    }
}

#[test]
#[ignore = "needs the public test data"]
fn our_files_have_the_shape_of_those_that_providers_accepted() {
    let mut compared = std::collections::BTreeSet::new();
    for (format, feature, request) in accepted_requests() {
        let index = match &*feature {
            "user_image" => 1,
            "pdf" => 2,
            _ => continue,
        };
        let format: Format = format.parse().unwrap();
        let ours = body(format, &holding(with_files()));
        let messages = history(&request["body"]).iter().filter(|message| message["role"] == "user");
        let theirs = messages.filter_map(|message| message.get("parts").unwrap_or(&message["content"]).as_array());
        // The others give an address, or are results.
        for part in theirs.flatten().filter(|part| part.to_string().contains("...CLIPPED")) {
            if part["type"] != "tool_result" && part.get("functionResponse").is_none() {
                assert_eq!(shape(&parts(&ours)[index]), shape(part), "{format}");
                compared.insert(format!("{format} {feature}"));
            }
        }
    }
    assert_eq!(compared.len(), 8, "{compared:?}");
}
