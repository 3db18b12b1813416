use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use tool_runtime::tool;

pub type Store = Mutex<HashMap<String, String>>;

#[derive(serde::Deserialize, schemars::JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Isolation {
    Fork,
    None,
}

/// Write a file.
#[tool(group = "store")]
async fn slow_write(#[state] store: &Store, file_name: String, content: String) {
    tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    store.lock().unwrap().insert(file_name, content);
}

/// Read a file.
#[tool(concurrency = "read", group = "store")]
async fn read_back(#[state] store: &Store, file_name: &str) -> Result<String, &'static str> {
    store.lock().unwrap().get(file_name).cloned().ok_or("no such file")
}

/// Search.
#[tool(concurrency = "read")]
async fn search(
    query: &str,
    #[arg(default = 10)]
    #[schemars(range(min = 1, max = 100))]
    limit: u32,
) -> String {
    format!("{limit} hits for {query}")
}

/// Start a sub-agent.
#[tool(concurrency = "read", when = agent_id == "explore" && isolation != Some(Isolation::None))]
async fn task(agent_id: &str, prompt: &str, isolation: Option<Isolation>) -> String {
    format!("{agent_id}: {prompt}")
}

/// Count calls.
#[tool(group = "counter")]
async fn count(#[state] calls: &AtomicU32) -> u32 {
    calls.fetch_add(1, Ordering::Relaxed) + 1
}

/// Panic.
#[tool]
async fn crash() {
    panic!("boom");
}
