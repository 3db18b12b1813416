use tool_runtime::tool;

/// Get a value.
#[tool(group = "store", access = tool_runtime::Access::read())]
async fn get(key: String) {
    drop(key);
}

fn main() {
    let _ = get_tool();
}
