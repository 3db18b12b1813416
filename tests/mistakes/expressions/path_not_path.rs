use tool_runtime::tool;

/// Get a value.
#[tool(group = "fs", path = key)]
async fn get(key: u32) {}

fn main() {
    let _ = get_tool();
}
