use tool_runtime::tool;

struct Store;

#[tool]
impl Store {}

fn main() {}
