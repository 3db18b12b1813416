use tool_runtime::tool;

/// Get a value.
#[tool(concurrency = "raed")]
async fn get(key: String) {
    drop(key);
}

fn main() {
    let _ = get_tool();
}
