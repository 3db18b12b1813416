//! Declarations: what they may look like, and the error for each mistake.

mod about;
mod commands;
mod hygiene;
mod methods;
mod parameters;
mod registry;
mod results;
#[path = "../rules/mod.rs"]
mod rules;
mod six_tools;

use tool_runtime::{Call, Outcome, Registry, Session, SessionBuilder};

/// The wording of rustc's own errors changes between releases.
const SNAPSHOT_COMPILER: &str = "rustc 1.95.";

#[test]
fn each_mistake_gives_its_snapshot() {
    let version = std::process::Command::new("rustc").arg("--version").output().unwrap().stdout;
    if version.starts_with(SNAPSHOT_COMPILER.as_bytes()) {
        trybuild::TestCases::new().compile_fail("tests/macros/fail/*/*.rs");
    } else {
        assert!(std::env::var_os("TOOL_RUNTIME_SNAPSHOTS").is_none(), "the snapshots need {SNAPSHOT_COMPILER}x");
    }
}

#[test]
fn each_snapshot_is_one_error_inside_its_declaration() {
    let folders = std::fs::read_dir("tests/macros/fail").unwrap();
    let files = folders.flat_map(|folder| folder.unwrap().path().read_dir().unwrap()).map(|file| file.unwrap().path());
    let snapshots: Vec<_> = files.filter(|path| path.extension().is_some_and(|kind| kind == "stderr")).collect();
    assert!(snapshots.len() >= 50);
    for path in snapshots {
        let text = std::fs::read_to_string(&path).unwrap();
        let reports = text.lines().filter(|line| line.starts_with("error") || line.starts_with("warning")).count();
        assert!(reports == 1 && text.lines().nth(1).unwrap().contains("--> tests/macros/fail/"), "{path:?}");
    }
}

fn session(module: &str) -> SessionBuilder {
    Session::builder(&Registry::builder().module(module).build().unwrap())
}

async fn run(session: SessionBuilder, name: &str, arguments: &str) -> Outcome {
    session.build().unwrap().run([Call::new("1", name, arguments)]).await.remove(0)
}
