use tool_runtime::tool;

/// Get a value.
#[tool(grace_period = std::time::Duration::from_secs(key.len() as u64))]
async fn get(key: String) {
    drop(key);
}

fn main() {
    let _ = get_tool();
}
