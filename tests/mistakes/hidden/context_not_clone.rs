use tool_runtime::tool;

struct Notes;

/// Get a value.
#[tool]
async fn get(#[context] key: tool_runtime::Snapshot<Notes>) {
    let _ = key;
}

fn main() {
    let _ = get_tool();
}
