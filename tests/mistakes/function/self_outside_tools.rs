use tool_runtime::tool;

struct Store;

impl Store {
    /// Get a value.
    #[tool]
    async fn get(&self) {}
}

fn main() {}
