use tool_runtime::tool;

/// Get a value.
#[tool(max_result_bytes = "30kB")]
async fn get(key: String) {
    drop(key);
}

fn main() {
    let _ = get_tool();
}
