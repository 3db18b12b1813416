//! The Berkeley Function Calling Leaderboard's conversations about a file system with a `cd`.
//!
//! Claims are decided before earlier calls have run, so they cannot depend on the working
//! directory. `cd` writes the group "cwd" and the other tools read it. Between two `cd`s all
//! relative paths start from one directory, so they can be compared as they are.

use std::collections::BTreeMap;
use std::sync::Mutex;

use regex::Regex;
use serde_json::{Value, json};
use tokio::time::Instant;
use tool_runtime::{Call, Claim, Execution, Outcome, Registry, Session, Status, tools};

use crate::data;
use crate::support::sleep;

/// The content of each file, and `None` for each directory.
type Tree = BTreeMap<String, Option<String>>;
type Answer = Result<String, String>;

struct Shell {
    tree: Mutex<Tree>,
    cwd: Mutex<String>,
    delays: Mutex<fastrand::Rng>,
}

fn reads(paths: &[&str]) -> Vec<Claim> {
    paths.iter().map(|path| Claim::read("fs").path(path)).chain([Claim::read("cwd")]).collect()
}

fn writes(paths: &[&str]) -> Vec<Claim> {
    paths.iter().map(|path| Claim::write("fs").path(path)).chain([Claim::read("cwd")]).collect()
}

#[tools]
impl Shell {
    /// Change the working directory.
    #[tool(access = [Claim::write("cwd"), Claim::read("fs").path(folder)])]
    async fn cd(&self, folder: &str) -> Answer {
        let target = self.resolve(folder).await;
        self.tree.lock().unwrap().get(&target).filter(|entry| entry.is_none()).ok_or("no such directory")?;
        self.cwd.lock().unwrap().clone_from(&target);
        Ok(target)
    }

    /// List the working directory.
    #[tool(access = reads(&["."]))]
    async fn ls(&self, #[arg(default)] a: bool) -> Vec<String> {
        self.below(".").await.into_keys().filter(|name| !name.contains('/') && (a || !name.starts_with('.'))).collect()
    }

    /// Find names below a directory.
    #[tool(access = reads(&[path]))]
    async fn find(&self, path: &str, name: &str) -> Vec<String> {
        self.below(path).await.into_keys().filter(|found| found.contains(name)).collect()
    }

    /// Count the bytes below the working directory.
    #[tool(access = reads(&["."]))]
    async fn du(&self, human_readable: bool) -> String {
        let bytes: usize = self.below(".").await.values().flatten().map(String::len).sum();
        format!("{bytes}{}", if human_readable { " bytes" } else { "" })
    }

    /// Show a file.
    #[tool(access = reads(&[file_name]))]
    async fn cat(&self, file_name: &str) -> Answer {
        let path = self.resolve(file_name).await;
        self.tree.lock().unwrap().get(&path).cloned().flatten().ok_or(format!("no file {path}"))
    }

    /// Show the lines that hold a pattern.
    #[tool(access = reads(&[file_name]))]
    async fn grep(&self, file_name: &str, pattern: &str) -> Answer {
        Ok(self.cat(file_name).await?.lines().filter(|line| line.contains(pattern)).collect())
    }

    /// Show the last lines.
    #[tool(access = reads(&[file_name]))]
    async fn tail(&self, file_name: &str, lines: usize) -> Answer {
        let text = self.cat(file_name).await?;
        Ok(text.lines().skip(text.lines().count().saturating_sub(lines)).collect())
    }

    /// Show the lines in order.
    #[tool(access = reads(&[file_name]))]
    async fn sort(&self, file_name: &str) -> Answer {
        let mut lines: Vec<_> = self.cat(file_name).await?.lines().map(str::to_owned).collect();
        lines.sort();
        Ok(lines.join("\n"))
    }

    /// Count lines, words or bytes.
    #[tool(access = reads(&[file_name]))]
    async fn wc(&self, file_name: &str, mode: char) -> Result<usize, String> {
        let text = self.cat(file_name).await?;
        Ok(match mode {
            'l' => text.lines().count(),
            'w' => text.split_whitespace().count(),
            _ => text.len(),
        })
    }

    /// Show two files side by side.
    #[tool(access = reads(&[file_name1, file_name2]))]
    async fn diff(&self, file_name1: &str, file_name2: &str) -> Answer {
        Ok(format!("- {}\n+ {}", self.cat(file_name1).await?, self.cat(file_name2).await?))
    }

    /// Make an empty file.
    #[tool(access = writes(&[file_name]))]
    async fn touch(&self, file_name: &str) {
        self.set(file_name, Some(String::new())).await;
    }

    /// Make a directory.
    #[tool(access = writes(&[dir_name]))]
    async fn mkdir(&self, dir_name: &str) {
        self.set(dir_name, None).await;
    }

    /// Replace the content of a file.
    #[tool(access = writes(&[file_name]))]
    async fn echo(&self, content: String, file_name: &str) -> Result<(), String> {
        self.cat(file_name).await?;
        self.set(file_name, Some(content)).await;
        Ok(())
    }

    /// Copy a file to a name, or into a directory.
    #[tool(access = [reads(&[source]), writes(&[destination])].concat())]
    async fn cp(&self, source: &str, destination: &str) -> Result<(), String> {
        let (content, target) = (self.cat(source).await?, self.resolve(destination).await);
        let into_directory = self.tree.lock().unwrap().get(&target) == Some(&None);
        self.set(
            &if into_directory { format!("{destination}/{source}") } else { destination.to_owned() },
            Some(content),
        )
        .await;
        Ok(())
    }

    /// Move a file.
    #[tool(access = writes(&[source, destination]))]
    async fn mv(&self, source: &str, destination: &str) -> Result<(), String> {
        self.cp(source, destination).await?;
        self.rm(source).await
    }

    /// Remove a file.
    #[tool(access = writes(&[file_name]))]
    async fn rm(&self, file_name: &str) -> Result<(), String> {
        let path = self.resolve(file_name).await;
        self.tree.lock().unwrap().remove(&path).map(drop).ok_or(format!("no entry {path}"))
    }

    /// Remove an empty directory.
    #[tool(access = writes(&[dir_name]))]
    async fn rmdir(&self, dir_name: &str) -> Result<(), String> {
        if self.below(dir_name).await.is_empty() { self.rm(dir_name).await } else { Err("not empty".to_owned()) }
    }
}

impl Shell {
    /// Reads the working directory, between two random delays.
    async fn resolve(&self, path: &str) -> String {
        let [before, after] = [(); 2].map(|()| self.delays.lock().unwrap().u64(0..20));
        sleep(before).await;
        let cwd = self.cwd.lock().unwrap().clone();
        sleep(after).await;
        match path {
            "." => cwd,
            ".." => cwd.rsplit_once('/').unwrap().0.to_owned(),
            _ => format!("{cwd}/{path}"),
        }
    }

    async fn set(&self, path: &str, content: Option<String>) {
        let path = self.resolve(path).await;
        self.tree.lock().unwrap().insert(path, content);
    }

    async fn below(&self, path: &str) -> Tree {
        let prefix = self.resolve(path).await + "/";
        let tree = self.tree.lock().unwrap();
        tree.iter()
            .filter_map(|(path, content)| Some((path.strip_prefix(&prefix)?.to_owned(), content.clone())))
            .collect()
    }
}

fn plant(tree: &mut Tree, parent: &str, entries: &Value) {
    for (name, entry) in entries.as_object().into_iter().flatten() {
        tree.insert(format!("{parent}/{name}"), entry["content"].as_str().map(str::to_owned));
        plant(tree, &format!("{parent}/{name}"), &entry["contents"]);
    }
}

/// Reads a call such as `tail(file_name='a',lines=20)`.
fn parse(source: &Value, argument: &Regex) -> Call {
    let (name, rest) = source.as_str().unwrap().split_once('(').unwrap();
    let arguments = argument.captures_iter(rest).map(|found| {
        let value = found
            .get(2)
            .map_or_else(|| found[3].to_lowercase().parse().unwrap(), |text| json!(text.as_str().replace("\\'", "'")));
        (found[1].to_owned(), value)
    });
    Call::new("", name, Value::Object(arguments.collect()).to_string())
}

async fn converse(root: &Value, turns: &[Vec<Call>], execution: Execution, seed: u64) -> (Vec<Outcome>, Tree) {
    let mut tree = Tree::new();
    plant(&mut tree, "", root);
    let cwd = tree.keys().next().unwrap().clone();
    let shell = Shell { tree: tree.into(), cwd: cwd.into(), delays: fastrand::Rng::with_seed(seed).into() };
    let registry = Registry::builder().module(module_path!()).build().unwrap();
    let session = Session::builder(&registry).state(shell).execution(execution).build().unwrap();
    let mut outcomes = Vec::new();
    for calls in turns {
        outcomes.extend(session.run(calls.clone()).await);
    }
    (outcomes, session.state::<Shell>().unwrap().tree.lock().unwrap().clone())
}

#[tokio::test(start_paused = true)]
#[ignore = "needs the public test data"]
async fn each_conversation_gives_the_results_of_a_serial_run() {
    let [questions, answers] = ["", "possible_answer/"]
        .map(|folder| data::values(data::path(&format!("bfcl/{folder}BFCL_v4_multi_turn_base.json"))));
    let argument = Regex::new(r"(\w+)=(?:'((?:\\'|[^'])*)'|(\w+))").unwrap();
    let own: Vec<_> = questions
        .iter()
        .zip(&answers)
        .filter(|(question, _)| question["involved_classes"] == json!(["GorillaFileSystem"]))
        .collect();
    assert_eq!(own.len(), 13);
    let mut elapsed = [std::time::Duration::ZERO; 2];
    for (question, answer) in own {
        let turns = answer["ground_truth"].as_array().unwrap().iter();
        let turns: Vec<Vec<_>> =
            turns.map(|calls| calls.as_array().unwrap().iter().map(|call| parse(call, &argument)).collect()).collect();
        let root = &question["initial_config"]["GorillaFileSystem"]["root"];
        for seed in 0..30 {
            let start = Instant::now();
            let serial = converse(root, &turns, Execution::Sequential, seed).await;
            let middle = Instant::now();
            assert!(serial.0.iter().all(|outcome| outcome.status() == Status::Ok), "{}: {serial:?}", question["id"]);
            assert_eq!(converse(root, &turns, Execution::Scheduled, seed).await, serial, "{}", question["id"]);
            elapsed = [elapsed[0] + (middle - start), elapsed[1] + middle.elapsed()];
        }
    }
    assert!(elapsed[1] < elapsed[0], "some calls overlap");
}
