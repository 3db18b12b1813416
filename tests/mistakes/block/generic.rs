use tool_runtime::tools;

struct Store<T>(T);

#[tools]
impl<T> Store<T> {
    /// Get a value.
    #[tool]
    async fn get(&self) {}
}

fn main() {}
