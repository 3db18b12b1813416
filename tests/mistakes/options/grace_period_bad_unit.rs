use tool_runtime::tool;

/// Get a value.
#[tool(grace_period = "5 secs")]
async fn get(key: String) {
    drop(key);
}

fn main() {
    let _ = get_tool();
}
