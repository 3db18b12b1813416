use tool_runtime::tool;

/// Get a value.
#[tool]
async fn get((key, _): (u8, u8)) {
    let _ = key;
}

fn main() {
    let _ = get_tool();
}
