//! Runs a tool that it finds through `inventory` alone. Then it pauses a turn in a file, for a second process to resume.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use kv_tools as _;
use t::store::Store;
use t::{Call, Decision, Outcome, Registry, Resolution, Session, Status, tool};

struct Notes(PathBuf);

/// Save a note, slowly.
#[tool(crate = t, group = "notes", key = name, approval = name == "b")]
async fn save(#[state] notes: &Notes, name: &str) -> std::io::Result<()> {
    tokio::time::sleep(Duration::from_millis(10)).await;
    std::fs::write(notes.0.join(name), name)
}

/// Show a note.
#[tool(crate = t, concurrency = "read", group = "notes", key = name)]
async fn show(#[state] notes: &Notes, name: &str) -> std::io::Result<String> {
    std::fs::read_to_string(notes.0.join(name))
}

fn session(folder: &Path) -> Result<Session, t::BuildError> {
    let registry = Registry::builder().module(module_path!()).build()?;
    Session::builder(&registry).state(Notes(folder.to_owned())).approver(async |_| Decision::defer()).build()
}

async fn find() -> Result<(), Box<dyn Error>> {
    let registry = Registry::builder().module("kv_tools").build()?;
    assert_eq!(registry.iter().map(t::Tool::name).collect::<Vec<_>>(), ["count", "get", "idle"]);
    let session = Session::builder(&registry.select(["get"])?).context(7_u32).build()?;
    assert_eq!(session.run([Call::new("1", "get", r#"{"key":"k"}"#)]).await[0].text(), "k 10 7");
    Ok(())
}

async fn pause(folder: &Path) -> Result<(), Box<dyn Error>> {
    let calls = [("save", "b"), ("show", "b"), ("save", "a"), ("show", "a")];
    let calls = calls.map(|(tool, name)| Call::new("", tool, format!(r#"{{"name":"{name}"}}"#)));
    let mut journal = Store::sqlite(folder.join("journals.db")).await?.open("chat").await?;
    let paused = journal.advance(&session(folder)?, "turn", calls).await?;
    let statuses: Vec<_> = paused.outcomes().iter().map(Outcome::status).collect();
    assert_eq!(statuses, [Status::Pending, Status::Pending, Status::Ok, Status::Ok]);
    Ok(())
}

async fn resume(folder: &Path) -> Result<(), Box<dyn Error>> {
    let mut journal = Store::sqlite(folder.join("journals.db")).await?.open("chat").await?;
    journal.resolve("turn", 0, Resolution::approve()).await?;
    let done = journal.resume(&session(folder)?, "turn").await?;
    assert_eq!(done.outcomes().iter().map(Outcome::text).collect::<Vec<_>>(), ["null", "b", "null", "a"]);
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    if let Some(folder) = std::env::args_os().nth(1) {
        return runtime.block_on(resume(folder.as_ref()));
    }
    let folder = std::env::temp_dir().join(format!("tool-runtime-consumer-{}", std::process::id()));
    std::fs::create_dir(&folder)?;
    runtime.block_on(find())?;
    runtime.block_on(pause(&folder))?;
    assert!(Command::new(std::env::current_exe()?).arg(&folder).status()?.success());
    Ok(std::fs::remove_dir_all(folder)?)
}
