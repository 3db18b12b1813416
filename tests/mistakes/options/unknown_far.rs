use tool_runtime::tool;

/// Get a value.
#[tool(retries = 3)]
async fn get(key: String) {
    drop(key);
}

fn main() {
    let _ = get_tool();
}
