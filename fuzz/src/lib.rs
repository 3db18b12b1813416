//! What the targets share.

use std::sync::LazyLock;

use serde::de::IgnoredAny;
use tool_runtime::llm::{Conversation, Request};
use tool_runtime::{Call, Outcome, Registry, Session, tool};

#[path = "../../tests/rules/mod.rs"]
pub mod rules;

/// Look something up.
#[tool(concurrency = "read")]
async fn look(query: Option<&str>) -> String {
    query.unwrap_or_default().to_owned()
}

/// Empty a folder.
#[tool]
async fn clear(folder: Option<&str>) -> String {
    folder.unwrap_or_default().to_owned()
}

pub static REGISTRY: LazyLock<Registry> =
    LazyLock::new(|| Registry::builder().tools([look_tool(), clear_tool()]).build().unwrap());

pub fn run(session: &Session, name: &str, arguments: &str) -> Outcome {
    static RUNTIME: LazyLock<tokio::runtime::Runtime> =
        LazyLock::new(|| tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap());
    RUNTIME.block_on(session.run([Call::new("", name, arguments)])).remove(0)
}

/// It is the same after saving, and can be sent in each format.
pub fn assert_sound(conversation: &Conversation) {
    let saved = serde_json::to_string(conversation).unwrap();
    assert_eq!(&serde_json::from_str::<Conversation>(&saved).unwrap(), conversation);
    let request = Request::new(conversation, &REGISTRY);
    for format in rules::FORMATS.into_iter().filter(|_| !conversation.messages().is_empty()) {
        serde_json::from_slice::<IgnoredAny>(&format.body_bytes("model", &request).unwrap()).unwrap();
        format.body("model", &request).unwrap();
    }
}
