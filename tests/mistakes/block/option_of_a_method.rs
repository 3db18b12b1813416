use tool_runtime::tools;

struct Store;

#[tools(concurrency = "read")]
impl Store {
    /// Get a value.
    #[tool]
    async fn get(&self) {}
}

fn main() {}
