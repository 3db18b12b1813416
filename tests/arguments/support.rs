//! Tools that hand their arguments back.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tool_runtime::{Call, Outcome, Registry, Session, SessionBuilder, Status, Tool, tool};

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    /// up
    Asc,
    /// down
    Desc,
}

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Row {
    #[schemars(length(min = 1, max = 5))]
    name: String,
    #[serde(default)]
    count: u8,
    order: Option<Order>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(tag = "op")]
pub enum Op {
    Get { key: String, at: Option<i64> },
    Clear,
}

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Tree {
    size: u8,
    /// The left side.
    left: Option<Box<Tree>>,
}

/// Take nothing.
#[tool]
async fn ping() -> &'static str {
    "{}"
}

/// Get a value.
#[tool(concurrency = "read", group = "store")]
async fn get(key: String) -> Value {
    json!({ "key": key })
}

/// Put a value.
#[tool(group = "store")]
async fn put(key: String, value: String) -> Value {
    json!({ "key": key, "value": value })
}

/// Find things.
#[tool(concurrency = "read")]
async fn find(
    query: String,
    #[arg(default = 10)]
    #[schemars(range(min = 1, max = 100))]
    limit: u32,
    tags: Option<Vec<String>>,
    /// Sort order
    order: Option<Order>,
    note: Option<String>,
) -> Value {
    json!([query, limit, tags, order, note])
}

/// Add rows.
#[tool]
async fn add(#[schemars(length(max = 3))] rows: Vec<Row>, ratio: Option<f64>, flag: Option<bool>) -> Value {
    json!([rows, ratio, flag])
}

/// Apply an operation.
#[tool]
async fn apply(op: Op) -> Op {
    op
}

/// Grow a tree.
#[tool]
async fn grow(
    /// The root.
    tree: Tree,
) -> Tree {
    tree
}

/// Save anything.
#[tool]
async fn save(data: Value, #[arg(default)] rows: Vec<Value>) -> Value {
    json!([data, rows])
}

/// Set variables.
#[tool]
async fn env(vars: BTreeMap<String, i8>) -> BTreeMap<String, i8> {
    vars
}

/// Take wide numbers.
#[tool(allow_unknown_fields, check = if from <= to { Ok(()) } else { Err("`from` must not be past `to`") })]
async fn span(from: u64, to: u64) -> (u64, u64) {
    (from, to)
}

/// Take constrained text.
#[tool]
async fn mail(
    #[schemars(email)] to: String,
    #[schemars(regex(pattern = "^[A-Z]+$"))] code: String,
    pair: Option<(u8, char)>,
) -> Value {
    json!([to, code, pair])
}

pub static REGISTRY: LazyLock<Registry> = LazyLock::new(|| Registry::builder().module(module_path!()).build().unwrap());

pub fn builder() -> SessionBuilder {
    Session::builder(&REGISTRY)
}

pub fn run_in(builder: SessionBuilder, name: &str, arguments: &str) -> Outcome {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(builder.build().unwrap().run([Call::new("id", name, arguments)])).remove(0)
}

pub fn run(name: &str, arguments: &str) -> Outcome {
    run_in(builder(), name, arguments)
}

/// The problems of a call that must be refused.
#[track_caller]
pub fn refusal(name: &str, arguments: &str) -> String {
    let outcome = run(name, arguments);
    assert_eq!(outcome.status(), Status::Invalid, "{outcome:?}");
    outcome.text().split_once('\n').unwrap().1.to_owned()
}

pub fn echo(name: &str, schema: Value) -> Result<Tool, tool_runtime::BuildError> {
    Tool::dynamic(
        name,
        "Hand the arguments back.",
        schema,
        |arguments: Value| async move { Ok::<_, String>(arguments) },
    )
}

pub fn only(tool: Tool) -> Registry {
    Registry::builder().tool(tool).build().unwrap()
}
