use tool_runtime::tool;

/// Get a value.
#[tool(freeform)]
async fn get(key: Option<String>) {
    drop(key);
}

fn main() {
    let _ = get_tool();
}
