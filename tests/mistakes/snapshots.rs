//! The error for each mistake in a declaration.

/// The wording of rustc's own errors changes between releases.
const SNAPSHOT_COMPILER: &str = "rustc 1.95.";

#[test]
fn each_mistake_gives_its_snapshot() {
    let version = std::process::Command::new("rustc").arg("--version").output().unwrap().stdout;
    if version.starts_with(SNAPSHOT_COMPILER.as_bytes()) {
        trybuild::TestCases::new().compile_fail("*/*.rs");
    } else {
        assert!(std::env::var_os("TOOL_RUNTIME_SNAPSHOTS").is_none(), "the snapshots need {SNAPSHOT_COMPILER}x");
    }
}

#[test]
fn each_snapshot_is_one_error_inside_its_declaration() {
    let folders = std::fs::read_dir(".").unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir());
    let files = folders.flat_map(|folder| folder.read_dir().unwrap()).map(|file| file.unwrap().path());
    let snapshots: Vec<_> = files.filter(|path| path.extension().is_some_and(|kind| kind == "stderr")).collect();
    assert!(snapshots.len() >= 50);
    for path in snapshots {
        let text = std::fs::read_to_string(&path).unwrap();
        let reports = text.lines().filter(|line| line.starts_with("error") || line.starts_with("warning")).count();
        let place = format!("--> {}:", path.strip_prefix(".").unwrap().with_extension("rs").display());
        assert!(reports == 1 && text.lines().nth(1).unwrap().contains(&place), "{path:?}");
    }
}
