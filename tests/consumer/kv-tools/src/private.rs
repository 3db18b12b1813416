use t::{CallHandle, Snapshot, tool};

/// Get a value.
#[tool(crate = t, concurrency = "read", group = "store", key = key, when = limit > 1, timeout = "1s")]
async fn get(
    #[context] seen: Snapshot<u32>,
    key: String,
    #[arg(default = 10)]
    #[schemars(range(min = 1, max = 100))]
    limit: u32,
    tags: Option<&[String]>,
) -> Result<String, std::fmt::Error> {
    tags.map_or(Ok(format!("{key} {limit} {}", *seen)), |_| Err(std::fmt::Error))
}

/// Do nothing.
#[tool(crate = t, blocking)]
fn idle(#[call] _: &CallHandle, #[context] seen: Snapshot<u32>) {
    seen.update(|seen| *seen += 1);
}
