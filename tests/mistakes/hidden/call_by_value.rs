use tool_runtime::tool;

/// Get a value.
#[tool]
async fn get(#[call] key: tool_runtime::CallHandle) {
    let _ = key;
}

fn main() {
    let _ = get_tool();
}
