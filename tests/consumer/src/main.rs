//! Runs a tool that it finds through `inventory` alone.

use kv_tools as _;
use t::{Call, Registry, Session};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let registry = Registry::builder().module("kv_tools").build()?;
    assert_eq!(registry.iter().map(t::Tool::name).collect::<Vec<_>>(), ["count", "get", "idle"]);
    let session = Session::builder(&registry.select(["get"])?).context(7_u32).build()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    assert_eq!(runtime.block_on(session.run([Call::new("1", "get", r#"{"key":"k"}"#)]))[0].text(), "k 10 7");
    Ok(())
}
