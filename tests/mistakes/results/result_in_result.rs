use tool_runtime::tool;

/// Get a value.
#[tool]
async fn get() -> Result<Result<u8, String>, String> {
    Ok(Ok(1))
}

fn main() {
    let _ = get_tool();
}
