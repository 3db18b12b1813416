use tool_runtime::tool;

/// Get a value.
#[tool]
async fn get(#[serde(flatten)] key: Option<std::ops::Range<u8>>) {
    let _ = key;
}

fn main() {
    let _ = get_tool();
}
