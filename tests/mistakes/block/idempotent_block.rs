use tool_runtime::tools;

struct Bank;

#[tools(idempotent)]
impl Bank {
    /// Pay.
    #[tool]
    async fn pay(&self) {}
}

fn main() {
    let _ = Bank::pay_tool();
}
