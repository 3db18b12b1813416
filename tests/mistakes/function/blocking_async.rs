use tool_runtime::tool;

/// Get a value.
#[tool(blocking)]
async fn get(key: String) {
    drop(key);
}

fn main() {
    let _ = get_tool();
}
