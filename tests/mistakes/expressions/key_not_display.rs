use tool_runtime::tool;

/// Get a value.
#[tool(group = "store", key = key)]
async fn get(key: Vec<u8>) {
    drop(key);
}

fn main() {
    let _ = get_tool();
}
