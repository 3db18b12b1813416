use tool_runtime::tool;

/// Get a value.
#[tool]
async fn get() {
    let shared = std::rc::Rc::new(1);
    std::future::ready(()).await;
    drop(shared);
}

fn main() {
    let _ = get_tool();
}
