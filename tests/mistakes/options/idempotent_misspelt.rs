use tool_runtime::tool;

/// Pay.
#[tool(idempotant)]
async fn pay(key: String) {
    drop(key);
}

fn main() {
    let _ = pay_tool();
}
