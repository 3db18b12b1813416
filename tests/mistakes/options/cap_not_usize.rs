use tool_runtime::tool;

/// Get a value.
#[tool(max_result_bytes = 1.5 * 1000.0)]
async fn get(key: String) {
    drop(key);
}

fn main() {
    let _ = get_tool();
}
