//! The forms of a parameter, and of a description.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::json;
use serde_json::value::RawValue;
use tool_runtime::{Access, CallHandle, Claim, Registry, Status, tool};

use crate::{run, session};

type MaybeKey = Option<String>;
const ABOUT: &str = "From a constant.";
const LONG: Duration = Duration::from_secs(60);

/// Borrow.
#[tool(access = [Claim::read("fs").path(path), Claim::write("db").key(text)], timeout = LONG)]
async fn borrowed<'a>(
    text: &'a str,
    path: &Path,
    bytes: &[u8],
    maybe: Option<&str>,
    paths: Option<&[PathBuf]>,
    sized: &u8,
) -> &'a str {
    assert_eq!((path, bytes, maybe, paths, sized), (Path::new("p"), &[1][..], Some("m"), None, &2));
    text
}

fn seven() -> u8 {
    7
}

/// Fall back.
#[tool]
async fn defaults(
    #[arg(default = "x")] text: &str,
    #[arg(default = "y")] mut owned: String,
    #[arg(default)] flag: bool,
    #[serde(default = "seven")] number: u8,
    #[arg(default = Some("z"))] maybe: Option<&str>,
    #[arg(default = &[1, 2])] list: &[u8],
    key: MaybeKey,
) -> String {
    owned.push('!');
    format!("{text} {owned} {flag} {number} {maybe:?} {list:?} {key:?}")
}

#[derive(Deserialize, JsonSchema)]
struct Page {
    #[schemars(range(max = 9))]
    size: u8,
    #[serde(default)]
    from: u8,
}

fn hexadecimal<'de, D: Deserializer<'de>>(source: D) -> Result<u32, D::Error> {
    u32::from_str_radix(&String::deserialize(source)?, 16).map_err(serde::de::Error::custom)
}

/// One.
#[doc = concat!("Tw", "o.")]
#[tool(name = "with-attributes")]
async fn attributes(
    /// The kind.
    r#type: String,
    #[serde(rename = "fileName")] file_name: String,
    #[serde(flatten)] page: Page,
    #[serde(deserialize_with = "hexadecimal")]
    #[schemars(with = "String")]
    color: u32,
    #[cfg(any())] absent: NoSuchType,
    #[cfg(test)] present: u8,
) -> String {
    format!("{type} {file_name} {} {} {color} {present}", page.size, page.from)
}

/// Be constrained.
#[tool]
async fn constrained(
    #[schemars(inner(length(max = 2)))] tags: Option<Vec<String>>,
    #[schemars(required)] note: Option<String>,
) -> bool {
    tags.is_some() && note.is_some()
}

#[derive(Deserialize, JsonSchema)]
struct Metres(#[schemars(range(max = 9))] f64);

/// Measure.
#[tool]
async fn measure(length: Metres) -> f64 {
    length.0
}

#[tokio::test]
async fn a_newtype_is_what_it_wraps_and_a_float_has_no_format() {
    assert_eq!(measure_tool().schema()["properties"]["length"], json!({ "type": "number", "maximum": 9 }));
    assert_eq!(text("measure", r#"{"length":1.5}"#).await, "1.5");
    assert!(text("measure", r#"{"length":10}"#).await.starts_with("Not run"));
}

#[derive(Deserialize, JsonSchema)]
struct Raw {
    #[schemars(with = "Vec<u8>")]
    json: Box<RawValue>,
}

/// Pass JSON on.
#[tool]
async fn relay(raw: Raw) -> String {
    raw.json.get().to_owned()
}

#[tokio::test]
async fn a_raw_value_is_read_and_validated() {
    assert_eq!(text("relay", r#"{"raw":{"json":[1,2]}}"#).await, "[1,2]");
    assert!(text("relay", r#"{"raw":{"json":[256]}}"#).await.starts_with("Not run"));
}

#[test]
fn constraints_reach_through_options_and_items() {
    let tags = json!({ "type": ["array", "null"], "items": { "type": "string", "maxLength": 2 } });
    let properties = json!({ "tags": tags, "note": { "type": "string" } });
    let expected =
        json!({ "type": "object", "properties": properties, "required": ["note"], "additionalProperties": false });
    assert_eq!(*constrained_tool().schema(), expected);
}

#[tool(description = ABOUT)]
async fn open(first: u8, #[serde(flatten)] rest: BTreeMap<String, u8>) -> u8 {
    first + rest.values().sum::<u8>()
}

trait Clock: Send + Sync {
    fn now(&self) -> u8;
}

impl Clock for u8 {
    fn now(&self) -> u8 {
        *self
    }
}

/// Use what the model never sees.
#[tracing::instrument(skip_all)]
#[tool(access = if clock.now() > 0 { Access::read() } else { Access::exclusive() })]
async fn hidden(#[state] clock: &dyn Clock, #[call] call: &CallHandle) -> String {
    format!("{} {} {}", clock.now(), call.id(), call.access())
}

/// Be instrumented from below.
#[tool]
#[tracing::instrument]
async fn instrumented(
    /// A number.
    #[arg(default = 1)]
    n: u8,
) -> u8 {
    n
}

/// Be absent.
#[tool]
#[cfg(any())]
async fn below(_: NoSuchType) {}

/// Be absent.
#[cfg(any())]
#[tool]
async fn above(_: NoSuchType) {}

async fn text(name: &str, arguments: &str) -> String {
    run(session(module_path!()).state_arc::<dyn Clock>(Arc::new(3)), name, arguments).await.text().to_owned()
}

#[tokio::test]
async fn borrowed_parameters_are_lent_and_the_function_stays_a_function() {
    assert_eq!(text("borrowed", r#"{"text":"t\n","path":"p","bytes":[1],"maybe":"m","sized":2}"#).await, "t\n");
    assert_eq!(borrowed("t", Path::new("p"), &[1], Some("m"), None, &2).await, "t");
}

#[tokio::test]
async fn defaults_are_shown_and_applied_and_an_alias_of_option_is_optional() {
    assert_eq!(text("defaults", "{}").await, r#"x y! false 7 Some("z") [1, 2] None"#);
    assert_eq!(text("defaults", r#"{"maybe":null,"key":"k"}"#).await, r#"x y! false 7 None [1, 2] Some("k")"#);
    let tool = defaults_tool();
    assert_eq!(
        (&tool.schema()["required"], &tool.schema()["properties"]["number"]["default"]),
        (&json!(null), &json!(7))
    );
}

#[tokio::test]
async fn attributes_mean_what_they_mean_on_a_field() {
    let tool = attributes_tool();
    assert_eq!((tool.name(), tool.description(), open_tool().description()), ("with-attributes", "One.\nTwo.", ABOUT));
    assert_eq!(tool.schema()["required"], json!(["type", "fileName", "size", "color", "present"]));
    assert_eq!(tool.schema()["properties"]["type"], json!({ "type": "string", "description": "The kind." }));
    let arguments = r#"{"type":"t","fileName":"f","size":9,"color":"ff","present":1}"#;
    assert_eq!(text(tool.name(), arguments).await, "t f 9 0 255 1");
    assert!(text(tool.name(), &arguments.replace('9', "10")).await.contains("`size`: expected an integer from 0 to 9"));
    assert!(text(tool.name(), &arguments.replace("ff", "zz")).await.contains("`color`: invalid digit"));
    assert_eq!(text("open", r#"{"first":1,"a":2,"b":3}"#).await, "6");
}

#[tokio::test]
async fn hidden_parameters_stay_out_of_the_schema_and_other_attributes_keep_working() {
    assert_eq!(hidden_tool().schema()["properties"], json!({}));
    assert_eq!(
        (text("hidden", "{}").await, text("instrumented", "{}").await),
        ("3 1 read everything".to_owned(), "1".to_owned())
    );
    let session = session(module_path!()).state_arc::<dyn Clock>(Arc::new(3));
    assert_eq!(run(session, "below", "{}").await.status(), Status::UnknownTool);
}

#[test]
fn a_flattened_untagged_enum_is_refused_when_the_registry_is_built() {
    let error = Registry::builder().module("macros::registry::union").build().unwrap_err().to_string();
    assert!(
        error.starts_with("the tool `apply` cannot be used") && error.ends_with("remove `#[serde(flatten)]` from `op`"),
        "{error}"
    );
}
