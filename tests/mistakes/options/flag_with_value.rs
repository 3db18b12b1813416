use tool_runtime::tool;

/// Get a value.
#[tool(allow_unknown_fields = true)]
async fn get(key: String) {
    drop(key);
}

fn main() {
    let _ = get_tool();
}
