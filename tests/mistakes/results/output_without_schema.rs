use tool_runtime::tool;

#[derive(serde::Serialize)]
struct Found(String);

/// Get a value.
#[tool(output_schema)]
async fn get(key: String) -> Found {
    Found(key)
}

fn main() {
    let _ = get_tool();
}
