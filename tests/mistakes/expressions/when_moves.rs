use tool_runtime::tool;

/// Get a value.
#[tool(concurrency = "read", when = key.into_bytes().is_empty())]
async fn get(key: String) {
    drop(key);
}

fn main() {
    let _ = get_tool();
}
