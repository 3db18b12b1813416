use tool_runtime::tool;

/// Get a value.
#[tool]
async fn get(#[serde(rename = "id")] key: String, id: u8) {
    let _ = (key, id);
}

fn main() {
    let _ = get_tool();
}
