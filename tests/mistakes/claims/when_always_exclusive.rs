use tool_runtime::tool;

/// Get a value.
#[tool(when = key.is_empty())]
async fn get(key: String) {
    drop(key);
}

fn main() {
    let _ = get_tool();
}
