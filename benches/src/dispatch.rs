//! One call to a tool that does nothing, from its name and JSON text to the text of its result.

use std::collections::HashMap;
use std::hint::black_box;

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tool_runtime::{Call, Registry, Session, Status, tool};

use crate::measure::{Rounds, brief, fill_heap, heading, one_thread, row, time};
use crate::peers;

pub const SMALL: &str = r#"{"query":"the rust book","limit":10,"exact":true}"#;

#[derive(Deserialize, JsonSchema)]
pub struct Small {
    pub query: String,
    pub limit: u32,
    pub exact: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct Nested {
    pub title: String,
    pub rows: Vec<Row>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Row {
    name: String,
    count: u32,
    tags: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
struct BoundedRow {
    #[schemars(length(min = 1, max = 200))]
    name: String,
    #[schemars(range(min = 1, max = 1000))]
    count: u32,
    #[schemars(length(max = 8), inner(length(min = 1)))]
    tags: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Large {
    pub path: String,
    pub content: String,
}

/// What each contestant's tool returns.
pub trait Work: DeserializeOwned + Send + Sync + 'static {
    fn size(self) -> usize;
}

impl Work for Small {
    fn size(self) -> usize {
        self.query.len() + self.limit as usize + usize::from(self.exact)
    }
}

impl Work for Nested {
    fn size(self) -> usize {
        self.title.len()
            + self.rows.iter().map(|row| row.name.len() + row.count as usize + row.tags.len()).sum::<usize>()
    }
}

impl Work for Large {
    fn size(self) -> usize {
        self.path.len() + self.content.len()
    }
}

/// Measure.
#[tool(concurrency = "read")]
pub async fn small(query: String, limit: u32, exact: bool) -> usize {
    Small { query, limit, exact }.size()
}

/// Measure.
#[tool(concurrency = "read")]
async fn nested(title: String, rows: Vec<Row>) -> usize {
    Nested { title, rows }.size()
}

/// Measure.
#[tool(concurrency = "read")]
async fn large(path: String, content: String) -> usize {
    Large { path, content }.size()
}

/// Measure.
#[tool(concurrency = "read")]
async fn small_bounded(
    #[schemars(length(min = 1, max = 200))] query: String,
    #[schemars(range(min = 1, max = 100))] limit: u32,
    exact: bool,
) -> usize {
    Small { query, limit, exact }.size()
}

/// Measure.
#[tool(concurrency = "read")]
async fn nested_bounded(
    #[schemars(length(min = 1))] title: String,
    #[schemars(length(max = 100))] rows: Vec<BoundedRow>,
) -> usize {
    title.len() + rows.iter().map(|row| row.name.len() + row.count as usize + row.tags.len()).sum::<usize>()
}

/// Measure.
#[tool(concurrency = "read")]
async fn large_bounded(
    #[schemars(length(min = 1))] path: String,
    #[schemars(length(max = 2_000_000))] content: String,
) -> usize {
    Large { path, content }.size()
}

type Floor = fn(&str) -> BoxFuture<'static, String>;

fn floor<W: Work>(text: &str) -> BoxFuture<'static, String> {
    let arguments: W = serde_json::from_str(text).unwrap();
    Box::pin(async move { serde_json::to_string(&arguments.size()).unwrap() })
}

fn suspending_floor(text: &str) -> BoxFuture<'static, String> {
    let arguments: Small = serde_json::from_str(text).unwrap();
    Box::pin(async move {
        tokio::task::yield_now().await;
        serde_json::to_string(&arguments.size()).unwrap()
    })
}

/// The least that any library must do, by the name of the tool.
pub fn floors() -> HashMap<&'static str, Floor> {
    HashMap::from([
        ("small", floor::<Small> as Floor),
        ("nested", floor::<Nested>),
        ("large", floor::<Large>),
        ("suspending", suspending_floor),
    ])
}

pub fn run() {
    let rows = (1..=24).map(
        |n| json!({ "name": format!("a row with the number {n} in its name"), "count": n, "tags": ["alpha", "beta"] }),
    );
    let inputs = [
        ("3 fields", "small", 2000, serde_json::from_str(SMALL).unwrap()),
        ("2 KB nested", "nested", 300, json!({ "title": "Rows", "rows": Vec::from_iter(rows) })),
        (
            "1 MB string",
            "large",
            5,
            json!({ "path": "a.txt", "content": "a line of the file, which goes on for about sixty-four letters.\n".repeat(1 << 14) }),
        ),
    ];
    let runtime = one_thread();
    let floors = floors();
    let session = Session::builder(&Registry::builder().module(module_path!()).build().unwrap()).build().unwrap();
    let (rig, rmcp) = (peers::Rig::new(), runtime.block_on(async { peers::Rmcp::new() }));

    fill_heap();
    heading(&["Arguments", "Floor", "tool-runtime", "With constraints", "rig", "rmcp"]);
    for (title, name, repeats, arguments) in inputs {
        let (text, bounded) = (arguments.to_string(), format!("{name}_bounded"));
        let expected = runtime.block_on(floors[name](&text));
        // A `Call` owns its text, so making one is part of the time.
        let ours = async |name: &str| {
            let outcomes = session.run([Call::new("id", name, black_box(&*text))]).await;
            outcomes[0].status() == Status::Ok && outcomes[0].text() == expected
        };
        let rounds = Rounds::run(101, 5, |contestant| {
            time(|| {
                runtime.block_on(async {
                    for _ in 0..repeats {
                        assert!(match contestant {
                            0 => floors[black_box(name)](black_box(&text)).await == expected,
                            1 => ours(name).await,
                            2 => ours(&bounded).await,
                            3 => rig.call(name, &text).await == expected,
                            _ => rmcp.call(name, &text).await == expected,
                        });
                    }
                });
            })
        });
        row(
            title,
            [brief(rounds.seconds(0) / f64::from(repeats))]
                .into_iter()
                .chain((1..5).map(|n| format!("{:.2}×", rounds.ratio(n, 0)))),
        );
    }
}
