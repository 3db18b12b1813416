use tool_runtime::tool;

/// Pay.
#[tool(idempotent = key.is_empty())]
async fn pay(key: String) {
    drop(key);
}

fn main() {
    let _ = pay_tool();
}
