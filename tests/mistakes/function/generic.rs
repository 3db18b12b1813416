use tool_runtime::tool;

/// Get a value.
#[tool]
async fn get<T>(key: T) {
    drop(key);
}

fn main() {
    let _ = get_tool();
}
