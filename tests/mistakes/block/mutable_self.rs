use tool_runtime::tools;

struct Store;

#[tools]
impl Store {
    /// Get a value.
    #[tool]
    async fn get(&mut self) {}
}

fn main() {}
