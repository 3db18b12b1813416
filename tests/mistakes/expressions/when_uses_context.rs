use tool_runtime::tool;

/// Get a value.
#[tool(concurrency = "read", when = *seen > 0)]
async fn get(#[context] seen: tool_runtime::Snapshot<u8>) {}

fn main() {
    let _ = get_tool();
}
