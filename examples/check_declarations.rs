//! Catches a false declaration, and passes the true one.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use tool_runtime::testing::Checker;
use tool_runtime::{Call, Claim, Registry, Session, tool};

type Store = Mutex<BTreeMap<String, String>>;

/// Write a file into the store.
#[tool(concurrency = "read", group = "store")] // The mistake: this tool writes.
async fn slow_write(#[state] store: &Store, file_name: String, content: String) {
    tokio::time::sleep(Duration::from_millis(50)).await;
    store.lock().unwrap().insert(file_name, content);
}

/// Read a file from the store.
#[tool(concurrency = "read", group = "store")]
async fn read_back(#[state] store: &Store, file_name: &str) -> Result<String, &'static str> {
    store.lock().unwrap().get(file_name).cloned().ok_or("there is no such file")
}

fn main() -> anyhow::Result<()> {
    let calls = [
        Call::new("1", "read_back", r#"{"file_name":"other.txt"}"#),
        Call::new("2", "slow_write", r#"{"file_name":"a.txt","content":"hello"}"#),
        Call::new("3", "read_back", r#"{"file_name":"a.txt"}"#),
    ];
    let corrected = slow_write_tool().fixed_access(Claim::write("store"));
    for (title, slow_write) in [("As declared", slow_write_tool()), ("With `group = \"store\"` alone", corrected)] {
        let registry = Registry::builder().tool(slow_write).tool(read_back_tool()).build()?;
        let fresh = || Session::builder(&registry).state(Store::default());
        println!("{title}:\n\n{}", fresh().build()?.plan(calls.clone()));

        let observe = async |session: Session| session.state::<Store>().unwrap().lock().unwrap().clone();
        match Checker::new(calls.clone()).check(async || fresh(), observe) {
            Ok(_) => println!("every schedule that was tried gives the results of a serial run"),
            Err(finding) => println!("{finding}\n"),
        }
    }
    Ok(())
}
