use tool_runtime::tool;

/// Get a value.
#[tool(freeform)]
async fn get(#[serde(rename = "patch")] key: String) {
    drop(key);
}

fn main() {
    let _ = get_tool();
}
