use tool_runtime::tool;

/// Get a value.
#[tool(concurrency = "exclusive", group = "store")]
async fn get(key: String) {
    drop(key);
}

fn main() {
    let _ = get_tool();
}
