use tool_runtime::tool;

struct Value;

/// Get a value.
#[tool]
async fn get() -> Value {
    Value
}

fn main() {
    let _ = get_tool();
}
