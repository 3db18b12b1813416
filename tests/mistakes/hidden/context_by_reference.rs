use tool_runtime::tool;

/// Get a value.
#[tool]
async fn get(#[context] key: &tool_runtime::Snapshot<u8>) {
    let _ = key;
}

fn main() {
    let _ = get_tool();
}
