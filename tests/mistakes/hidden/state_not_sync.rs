use tool_runtime::tool;

/// Get a value.
#[tool]
async fn get(#[state] key: &std::cell::RefCell<u8>) {
    let _ = key;
}

fn main() {
    let _ = get_tool();
}
