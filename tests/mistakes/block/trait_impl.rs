use tool_runtime::tools;

struct Store;

trait Get {
    async fn get(&self);
}

#[tools]
impl Get for Store {
    /// Get a value.
    #[tool]
    async fn get(&self) {}
}

fn main() {}
