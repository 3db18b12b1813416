use tool_runtime::tool;

/// Get a value.
#[tool]
async fn get(#[arg(default = true)] key: u32) {
    let _ = key;
}

fn main() {
    let _ = get_tool();
}
