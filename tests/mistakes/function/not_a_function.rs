use tool_runtime::tool;

/// A store.
#[tool]
struct Store;

fn main() {}
