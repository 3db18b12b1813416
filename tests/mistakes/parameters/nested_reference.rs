use tool_runtime::tool;

/// Get a value.
#[tool]
async fn get(key: Vec<&str>) {
    let _ = key;
}

fn main() {
    let _ = get_tool();
}
