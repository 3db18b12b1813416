use tool_runtime::tool;

/// Get a value.
#[tool]
async fn get(#[arg(defualt = 1)] key: u32) {
    let _ = key;
}

fn main() {
    let _ = get_tool();
}
