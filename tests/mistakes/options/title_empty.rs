use tool_runtime::tool;

/// Get a value.
#[tool(title = "")]
async fn get(key: String) {
    drop(key);
}

fn main() {
    let _ = get_tool();
}
