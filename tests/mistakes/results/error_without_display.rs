use tool_runtime::tool;

struct Problem;

/// Get a value.
#[tool]
async fn get() -> Result<u8, Problem> {
    Err(Problem)
}

fn main() {
    let _ = get_tool();
}
