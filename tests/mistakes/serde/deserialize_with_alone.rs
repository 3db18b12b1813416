use tool_runtime::tool;

/// Get a value.
#[tool]
async fn get(#[serde(deserialize_with = "hexadecimal")] key: u32) {
    let _ = key;
}

fn main() {
    let _ = get_tool();
}
