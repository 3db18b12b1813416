use tool_runtime::tool;

/// Get a value.
#[tool(check = key.is_empty())]
async fn get(key: String) {
    drop(key);
}

fn main() {
    let _ = get_tool();
}
