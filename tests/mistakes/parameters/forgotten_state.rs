use tool_runtime::tool;

struct Store;

/// Get a value.
#[tool]
async fn get(store: &Store) {
    let _ = store;
}

fn main() {
    let _ = get_tool();
}
