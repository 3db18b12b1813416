use tool_runtime::tool;

#[derive(schemars::JsonSchema)]
struct Key;

/// Get a value.
#[tool]
async fn get(key: Key) {
    let _ = key;
}

fn main() {
    let _ = get_tool();
}
