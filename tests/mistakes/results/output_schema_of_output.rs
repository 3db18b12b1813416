use tool_runtime::tool;

/// Get a value.
#[tool(output_schema)]
async fn get(key: String) -> tool_runtime::Output {
    key.into()
}

fn main() {
    let _ = get_tool();
}
