//! The real process of `fixture.rs`, and what it has told.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tool_runtime::Call;
use tool_runtime::store::Store;

/// Where the processes of one journal find their plan, and tell what they do.
pub struct Folder(TempDir);

pub struct Process {
    child: Child,
    output: BufReader<ChildStdout>,
}

/// `place` is a URL, or the path of a SQLite file.
pub async fn connect(place: &str) -> Store {
    if place.starts_with("postgres") {
        Store::postgres(place).await.unwrap()
    } else {
        Store::sqlite(place).await.unwrap()
    }
}

impl Folder {
    pub fn new(plan: &[Vec<Call>]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        let plan = Vec::from_iter(
            plan.iter().map(|turn| Vec::from_iter(turn.iter().map(|call| [call.id(), call.name(), call.arguments()]))),
        );
        fs::write(folder.path("plan.json"), serde_json::to_vec(&plan).unwrap()).unwrap();
        folder
    }

    pub fn key(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn told(&self) -> String {
        fs::read_to_string(self.path("told")).unwrap_or_default()
    }

    /// Starts a process that kills itself once it has told `lines` lines, or never for 0.
    pub fn start(&self, place: &str, lines: usize) -> Process {
        let mut command = Command::new(env!("CARGO_BIN_EXE_journal-fixture"));
        command.args([place, self.key(), &lines.to_string()]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        Process { output: BufReader::new(child.stdout.take().unwrap()), child }
    }
}

impl Process {
    /// Its next line, or nothing once it has ended.
    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line.trim_end().to_owned()
    }

    pub fn try_again(&mut self) -> String {
        writeln!(self.child.stdin.as_mut().unwrap()).unwrap();
        self.line()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
