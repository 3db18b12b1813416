use tool_runtime::tool;

/// Get a value.
#[tool(group = "fs", key = key, path = key)]
async fn get(key: String) {
    drop(key);
}

fn main() {
    let _ = get_tool();
}
