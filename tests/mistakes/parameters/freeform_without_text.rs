use tool_runtime::tool;

/// Get a value.
#[tool(freeform)]
async fn get() {
    println!();
}

fn main() {
    let _ = get_tool();
}
