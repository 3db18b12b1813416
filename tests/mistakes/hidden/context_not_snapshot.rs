use tool_runtime::tool;

/// Get a value.
#[tool]
async fn get(#[context] key: String) {
    let _ = key;
}

fn main() {
    let _ = get_tool();
}
