use tool_runtime::tool;

/// Get a value.
#[tool(group = "a", group = "b")]
async fn get(key: String) {
    drop(key);
}

fn main() {
    let _ = get_tool();
}
