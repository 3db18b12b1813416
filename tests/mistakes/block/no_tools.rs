use tool_runtime::tools;

struct Store;

#[tools]
impl Store {
    /// Get a value.
    async fn get(&self) {}
}

fn main() {}
