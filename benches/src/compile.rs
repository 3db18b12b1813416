//! `cargo check` of 200 tools after one edit, and the crates of a default build.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::measure::{Rounds, brief, heading, row, time};

struct Contestant {
    name: &'static str,
    dependencies: String,
    /// Before and after the tools.
    frame: [&'static str; 2],
    /// `NAME` stands for a name and `BODY` for the function's body.
    tool: String,
}

const PLAIN: &str = "/** Words. */ query: String, /** How many. */ limit: u32, tags: Option<Vec<String>>";
const CONSTRAINED: &str = "/** Words. */ #[schemars(length(min = 1, max = 200))] query: String, \
                           /** How many. */ #[schemars(range(min = 1, max = 100))] limit: u32, \
                           #[schemars(length(max = 8))] tags: Option<Vec<String>>";

fn contestants(fields: &str) -> [Contestant; 4] {
    let derives = "serde = { version = \"1\", features = [\"derive\"] }\nserde_json = \"1\"\nschemars = \"1\"";
    let arguments =
        format!("#[derive(serde::Deserialize, schemars::JsonSchema)] pub struct ArgumentsNAME {{ {fields} }}");
    let pattern = "ArgumentsNAME { query, limit, tags }";
    [
        Contestant {
            name: "Hand-written structs",
            dependencies: derives.to_owned(),
            frame: ["", ""],
            tool: format!(
                "{arguments}\n/// Search.\npub async fn toolNAME({pattern}: ArgumentsNAME) -> String {{ BODY }}"
            ),
        },
        Contestant {
            name: "tool-runtime",
            dependencies: format!(
                "tool-runtime = {{ path = {:?} }}",
                Path::new(env!("CARGO_MANIFEST_DIR")).join("../tool-runtime")
            ),
            frame: ["", ""],
            tool: format!(
                "/// Search.\n#[tool_runtime::tool(group = \"store\", key = query)]\npub async fn toolNAME({fields}) -> String {{ BODY }}"
            ),
        },
        Contestant {
            name: "rmcp",
            dependencies: format!(
                "{derives}\nrmcp = {{ version = \"=3.16.0\", default-features = false, features = [\"macros\", \"server\"] }}"
            ),
            frame: [
                "use rmcp::handler::server::wrapper::Parameters; pub struct Server; #[rmcp::tool_router(vis = \"pub\")] impl Server {",
                "}",
            ],
            tool: format!(
                "{arguments}@@/// Search.\n#[rmcp::tool]\nasync fn toolNAME(&self, Parameters({pattern}): Parameters<ArgumentsNAME>) -> String {{ BODY }}"
            ),
        },
        Contestant {
            name: "rig",
            dependencies: format!(
                "{derives}\nrig-core = {{ version = \"=0.44.0\", default-features = false, features = [\"derive\"] }}"
            ),
            frame: ["", ""],
            tool: format!(
                "/// Search.\n#[rig_core::rig_tool]\npub async fn toolNAME({fields}) -> Result<String, std::io::Error> {{ Ok(BODY) }}"
            ),
        },
    ]
}

impl Contestant {
    fn folder(&self) -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("target/compile").join(self.name.replace(' ', "-"))
    }

    fn write(&self, edit: usize) {
        // What stands before `@@` goes outside the frame.
        let (outside, inside) = self.tool.split_once("@@").unwrap_or(("", &self.tool));
        let repeat = |template: &str| -> String {
            let body = |n| format!("format!(\"{{query}} {{limit}} {{tags:?}} {}\")", if n == 0 { edit } else { 0 });
            (0..200).map(|n| template.replace("NAME", &n.to_string()).replace("BODY", &body(n)) + "\n").collect()
        };
        let manifest = format!(
            "[package]\nname = \"tools\"\nedition = \"2024\"\n[workspace]\n[dependencies]\n{}\n",
            self.dependencies
        );
        fs::create_dir_all(self.folder().join("src")).unwrap();
        fs::write(self.folder().join("Cargo.toml"), manifest).unwrap();
        fs::write(
            self.folder().join("src/lib.rs"),
            [&repeat(outside), self.frame[0], "\n", &repeat(inside), self.frame[1]].concat(),
        )
        .unwrap();
    }

    fn cargo(&self, arguments: &[&str]) -> String {
        let output = Command::new("cargo")
            .args(arguments)
            .current_dir(self.folder())
            .env_remove("CARGO_TARGET_DIR")
            .env("CARGO_INCREMENTAL", "1")
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }
}

pub fn run() {
    compare("200 tools", &contestants(PLAIN));
    // rig's attribute takes no constraints.
    compare("200 tools, each parameter with a constraint", &contestants(CONSTRAINED)[..3]);
}

fn compare(title: &str, contestants: &[Contestant]) {
    let mut edit = 0;
    let rounds = Rounds::run(7, contestants.len(), |n| {
        edit += 1;
        contestants[n].write(edit);
        time(|| contestants[n].cargo(&["check"]))
    });
    heading(&[title, "`cargo check` after an edit", "Against hand-written", "Crates"]);
    for (n, contestant) in contestants.iter().enumerate() {
        let tree = contestant.cargo(&["tree", "--edges", "normal", "--prefix", "none"]);
        let crates: HashSet<_> = tree.lines().skip(1).map(|line| line.split(" (").next()).collect();
        row(
            contestant.name,
            [brief(rounds.seconds(n)), format!("{:.2}×", rounds.ratio(n, 0)), crates.len().to_string()],
        );
    }
}
