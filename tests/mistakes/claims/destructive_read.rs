use tool_runtime::tool;

/// Get a value.
#[tool(concurrency = "read", destructive)]
async fn get(key: String) {
    drop(key);
}

fn main() {
    let _ = get_tool();
}
