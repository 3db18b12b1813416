//! The validator, the claims, the approver and the function see the same arguments.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tool_runtime::llm::Format;
use tool_runtime::{Call, Claim, Decision, Registry, Session, Status, Tool, tool};

use crate::rules::offered;
use crate::support::*;

#[derive(Deserialize, Serialize, JsonSchema)]
struct Options {
    #[serde(default, alias = "max", alias = "levels")]
    #[schemars(range(max = 10))]
    depth: u32,
    #[serde(default)]
    width: u32,
    #[serde(alias = "then")]
    next: Option<Box<Options>>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Closed {
    #[serde(alias = "max")]
    #[schemars(range(max = 10))]
    depth: u32,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Open {
    #[serde(default, alias = "max")]
    #[schemars(range(max = 10))]
    depth: u32,
    #[serde(flatten)]
    rest: BTreeMap<String, u32>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(tag = "op")]
enum Tagged {
    Walk(Open),
    Stop,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(untagged)]
enum Untagged {
    Name(String),
    Options(Options),
}

/// Walk.
#[tool(approval)]
async fn walk(
    options: Option<Vec<Options>>,
    closed: Option<Closed>,
    open: Option<Open>,
    tagged: Option<Tagged>,
    untagged: Option<Untagged>,
) -> Value {
    json!({ "options": options, "closed": closed, "open": open, "tagged": tagged, "untagged": untagged })
}

/// Walk, with a schema that the one-pass validator takes.
#[tool(approval)]
async fn plain(open: Open) -> Value {
    json!({ "open": open })
}

/// Walk, with the fields as parameters.
#[tool(approval)]
async fn flat(#[serde(flatten)] open: Open) -> Open {
    open
}

/// The outcome's status and text, and what the approver saw.
fn approved(tool: Tool, arguments: &Value) -> (Status, String, Value) {
    let (seen, name) = (Arc::new(Mutex::new(Value::Null)), tool.name().to_owned());
    let record = seen.clone();
    let builder = Session::builder(&only(tool)).repairs(false).approver(move |call| {
        *record.lock().unwrap() = call.arguments().clone();
        async { Decision::allow() }
    });
    let outcome = run_in(builder, &name, &arguments.to_string());
    (outcome.status(), outcome.text().to_owned(), seen.lock().unwrap().take())
}

#[test]
fn a_value_under_a_serde_alias_is_checked_and_shown_as_its_field() {
    type Case = (fn() -> Tool, fn(u32) -> Value, &'static str);
    let cases: [Case; 8] = [
        (
            walk_tool,
            |n| json!({ "options": [{ "max": 1, "why": 0 }, { "levels": 2 }, { "max": n }] }),
            "/options/2/depth",
        ),
        (
            walk_tool,
            |n| json!({ "options": [{ "max": 1, "then": { "then": { "max": n } } }] }),
            "/options/0/next/next/depth",
        ),
        (walk_tool, |n| json!({ "closed": { "max": n } }), "/closed/depth"),
        (walk_tool, |n| json!({ "open": { "a": 99, "max": n, "z": 99 } }), "/open/depth"),
        (walk_tool, |n| json!({ "tagged": { "op": "Walk", "max": n } }), "/tagged/depth"),
        (walk_tool, |n| json!({ "untagged": { "max": n } }), "/untagged/depth"),
        (plain_tool, |n| json!({ "open": { "max": n } }), "/open/depth"),
        (flat_tool, |n| json!({ "max": n, "other": 99 }), "/depth"),
    ];
    for (tool, arguments, field) in cases {
        let (status, text, seen) = approved(tool(), &arguments(7));
        assert_eq!(status, Status::Ok, "{text}");
        assert_eq!(
            [text.parse::<Value>().unwrap().pointer(field), seen.pointer(field)],
            [Some(&json!(7)); 2],
            "{field}"
        );
        let (status, text, _) = approved(tool(), &arguments(500));
        assert!(
            status == Status::Invalid && text.contains("depth`: expected an integer from 0 to 10, got 500"),
            "{text}"
        );
    }
}

#[test]
fn a_field_under_two_names_is_refused() {
    for options in [
        json!([{ "max": 1, "depth": 2 }]),
        json!([{ "max": 1, "levels": 2 }]),
        json!([{ "max": 1 }, { "max": 1, "depth": 2 }]),
    ] {
        assert_eq!(approved(walk_tool(), &json!({ "options": options })).0, Status::Invalid, "{options}");
    }
}

#[test]
fn an_alias_is_found_among_many_other_keys() {
    let mut open = Value::from_iter((0..5000).map(|n| (format!("key{n}"), 1)));
    open["max"] = 11.into();
    assert!(
        approved(plain_tool(), &json!({ "open": open })).1.contains("`open.depth`: expected an integer from 0 to 10")
    );
}

fn next() -> u32 {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    COUNT.fetch_add(1, Ordering::Relaxed)
}

fn yes() -> bool {
    true
}

#[derive(Deserialize, JsonSchema)]
struct Mode {
    #[serde(default = "yes")]
    force: bool,
    #[serde(default = "next")]
    serial: u32,
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "op")]
enum Step {
    Remove { mode: Mode },
}

#[derive(Default, Deserialize, JsonSchema)]
struct Unshown;

/// Number things.
#[tool(approval)]
async fn number(
    #[arg(default = next())] first: u32,
    #[serde(default = "next")] second: u32,
    #[arg(default = 3)] third: u32,
    #[arg(default)] _unshown: Unshown,
) -> Value {
    json!({ "first": first, "second": second, "third": third })
}

/// Remove things.
#[tool(approval)]
async fn remove(steps: Vec<Step>, #[serde(flatten)] mode: Mode) -> bool {
    mode.force && steps.iter().all(|Step::Remove { mode: inner }| inner.serial != mode.serial)
}

#[test]
fn the_approver_and_the_claims_get_the_very_default_that_the_function_does() {
    for arguments in [json!({}), json!({ "first": 9000 })] {
        let (_, text, seen) = approved(number_tool(), &arguments);
        assert_eq!(text.parse::<Value>().unwrap(), seen);
    }
    let registry =
        only(number_tool().approval(|_| false).access(|arguments| Claim::write("ids").key(&arguments["first"])));
    let session = Session::builder(&registry).approver(|_| async { Decision::allow() }).build().unwrap();
    let mut events = session.events();
    let outcomes = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap()
        .block_on(session.run([Call::new("", "number", "")]));
    let tool_runtime::EventKind::Queued { access, .. } = events.drain().next().unwrap().kind().clone() else {
        panic!()
    };
    assert_eq!(access.to_string(), format!("write ids/{}", outcomes[0].text().parse::<Value>().unwrap()["first"]));
}

#[test]
fn the_default_of_a_field_is_shown_unless_it_changes_from_call_to_call() {
    let step = |mode| json!({ "op": "Remove", "mode": mode });
    let (_, text, seen) =
        approved(remove_tool(), &json!({ "steps": [step(json!({})), step(json!({ "force": false }))] }));
    let expected = json!({ "force": true, "steps": [step(json!({ "force": true })), step(json!({ "force": false }))] });
    assert_eq!((text.as_str(), seen), ("true", expected));
}

fn present<'de, D: serde::Deserializer<'de>>(source: D) -> Result<Option<Option<String>>, D::Error> {
    Deserialize::deserialize(source).map(Some)
}

/// Assign, unassign, or leave alone.
#[tool]
async fn assign(
    #[serde(default, deserialize_with = "present")]
    #[schemars(with = "Option<String>")]
    owner: Option<Option<String>>,
) -> bool {
    owner.is_some()
}

/// List some, or all.
#[tool]
async fn page(#[arg(default = Some(5))] limit: Option<u8>) -> Option<u8> {
    limit
}

#[test]
fn a_declared_tool_that_tells_null_from_absence_is_not_strict_for_openai() {
    let registry = Registry::builder().tools([assign_tool(), page_tool()]).build().unwrap();
    assert!(offered(Format::OpenAiChat, &registry, true).iter().all(|tool| !tool.2));
}

#[derive(Deserialize, JsonSchema)]
enum Speed {
    /// # Careful
    ///
    /// Checks each file.
    Slow,
    Fast,
}

#[derive(Deserialize, JsonSchema)]
struct Job {
    /// # Speed of the job
    speed: Speed,
}

/// Start a job.
#[tool]
async fn start(#[schemars(title = "The job")] job: Job) -> bool {
    matches!(job.speed, Speed::Fast)
}

#[test]
fn titles_reach_every_provider() {
    for (format, strict) in crate::rules::FORMATS.into_iter().flat_map(|format| [(format, false), (format, true)]) {
        let job = offered(format, &only(start_tool()), strict).remove(0).1["properties"]["job"].take();
        let speed = &job["properties"]["speed"];
        assert_eq!(
            [&job["title"], &speed["title"], &speed["description"]],
            ["The job", "Speed of the job", "Slow: Careful. Checks each file."]
        );
    }
}
