use tool_runtime::tool;

/// Get a value.
#[tool(freeform)]
async fn get(key: Vec<u8>) {
    drop(key);
}

fn main() {
    let _ = get_tool();
}
