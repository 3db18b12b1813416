use tool_runtime::tool;

/// Get a value.
#[tool(concurrency = "read", when = kye.is_empty())]
async fn get(key: String) {
    drop(key);
}

fn main() {
    let _ = get_tool();
}
