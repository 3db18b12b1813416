use tool_runtime::tool;

/// Get a value.
#[tool]
async fn get(key: &mut String) {
    let _ = key;
}

fn main() {
    let _ = get_tool();
}
