use tool_runtime::tool;

#[tool]
async fn get(key: String) {
    drop(key);
}

fn main() {
    let _ = get_tool();
}
