use tool_runtime::tool;

/// Get a value.
#[tool(freeform)]
async fn get(key: String, other: u8) {
    drop((key, other));
}

fn main() {
    let _ = get_tool();
}
