//! Whatever text is sent, a function gets only what its schema allows, and its approver sees just that.
#![no_main]

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tool_runtime::{Decision, Registry, Session, Status, tool};

#[derive(Deserialize, Serialize, JsonSchema)]
struct Row {
    #[serde(default, alias = "max")]
    #[schemars(range(max = 10))]
    depth: u8,
    #[serde(alias = "title")]
    #[schemars(length(min = 1, max = 5))]
    name: String,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(tag = "op", rename_all = "lowercase")]
enum Step {
    Add { row: Row },
    All { steps: Vec<Step> },
}

/// Its schema is plain, so valid text is read in one pass.
#[tool(approval)]
async fn plain(id: i64, #[schemars(length(max = 3))] rows: Vec<Row>, #[arg(default)] flag: bool) -> Value {
    json!({ "id": id, "rows": rows, "flag": flag })
}

/// Its schema has unions and references.
#[tool(approval)]
async fn nested(step: Step, counts: BTreeMap<String, u64>, pair: (bool, String)) -> Value {
    json!({ "step": step, "counts": counts, "pair": pair })
}

static SEEN: Mutex<Value> = Mutex::new(Value::Null);

static SESSION: LazyLock<(Session, Vec<(String, jsonschema::Validator)>)> = LazyLock::new(|| {
    let registry = Registry::builder().tools([plain_tool(), nested_tool()]).build().unwrap();
    let session = Session::builder(&registry).max_result_bytes(usize::MAX).approver(|call| {
        *SEEN.lock().unwrap() = call.arguments().clone();
        async { Decision::allow() }
    });
    let validators =
        registry.iter().map(|tool| (tool.name().into(), jsonschema::validator_for(tool.schema()).unwrap()));
    (session.build().unwrap(), validators.collect())
});

/// Whether `seen` has all of `got`. A nested struct ignores other members.
fn holds(seen: &Value, got: &Value) -> bool {
    match (seen, got) {
        (Value::Object(seen), Value::Object(got)) => {
            got.iter().all(|(key, got)| seen.get(key).is_some_and(|seen| holds(seen, got)))
        }
        (Value::Array(seen), Value::Array(got)) => {
            seen.len() == got.len() && seen.iter().zip(got).all(|(seen, got)| holds(seen, got))
        }
        _ => seen == got,
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (session, validators) = &*SESSION;
    for (name, validator) in validators {
        let outcome = tool_runtime_fuzz::run(session, name, text);
        if outcome.status() == Status::Ok {
            let (got, seen) = (outcome.text().parse().unwrap(), SEEN.lock().unwrap());
            assert!(validator.is_valid(&got) && validator.is_valid(&seen) && holds(&seen, &got), "{seen} {got}");
        } else {
            let is_plain = !outcome.text().contains(|c: char| c.is_control() && c != '\n');
            assert!(outcome.status() == Status::Invalid && outcome.text().len() < 4096 && is_plain, "{outcome:?}");
        }
    }
});
