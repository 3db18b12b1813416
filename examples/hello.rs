//! Declares two tools, and runs a write and a read of one message in order.

use std::sync::Mutex;
use std::time::Duration;

use tool_runtime::{BuildError, Call, Registry, Session, tool};

/// Save a note.
#[tool(group = "notes")]
async fn save(#[state] notes: &Mutex<Vec<String>>, text: String) -> &'static str {
    tokio::time::sleep(Duration::from_millis(50)).await;
    notes.lock().unwrap().push(text);
    "saved"
}

/// List the notes.
#[tool(concurrency = "read", group = "notes")]
async fn list(#[state] notes: &Mutex<Vec<String>>) -> Vec<String> {
    notes.lock().unwrap().clone()
}

#[tokio::main]
async fn main() -> Result<(), BuildError> {
    let notes = Mutex::new(Vec::<String>::new());
    let session = Session::builder(&Registry::collect()?).state(notes).build()?;
    let calls = [
        Call::new("1", "save", r#"{"text": "hello"}"#),
        Call::new("2", "list", "{}"),                 // waits for the save
        Call::new("3", "save", r#"{"txt": "oops"}"#), // is refused, with the fix
    ];
    for outcome in session.run(calls).await {
        println!("{} ({}): {}", outcome.name(), outcome.status(), outcome.text());
    }
    Ok(())
}
