use tool_runtime::tool;

/// Get a value.
#[tool]
async fn get() -> Option<Result<u8, String>> {
    None
}

fn main() {
    let _ = get_tool();
}
