//! The JSON Schema Test Suite, and the Berkeley Function Calling Leaderboard's functions.

use serde_json::{Map, Value, json};
use tool_runtime::llm::Format;
use tool_runtime::{Registry, Session, Status};

use crate::data;
use crate::rules::{assert_acceptable, offered};
use crate::support::*;

#[test]
#[ignore = "needs the public test data"]
fn each_verdict_is_that_of_the_json_schema_test_suite() {
    // A schema with `$id` goes to `jsonschema`. A plain one is checked in one pass, as a declared tool's is.
    fn name(keywords: &mut Map<String, Value>) {
        keywords.entry("$id").or_insert("https://example.invalid/inner".into());
    }
    let named = verdicts(name);
    let plain = verdicts(|keywords| {
        let text = Value::from(keywords.clone()).to_string();
        if text.contains("$ref") || text.contains("$dynamicRef") {
            name(keywords)
        } else {
            _ = keywords.remove("$schema")
        }
    });
    assert_eq!([named, plain], [(vec![], 1250, 22), (vec![], 1250, 22)]);
}

/// The tests whose verdicts are wrong, how many there are in all, and how many schemas need a remote file.
fn verdicts(prepare: fn(&mut Map<String, Value>)) -> (Vec<String>, u32, u32) {
    let (mut checked, mut remote, mut wrong) = (0, 0, Vec::new());
    for file in data::path("json-schema-suite/draft2020-12").read_dir().unwrap() {
        for group in data::values(file.unwrap().path())[0].as_array().unwrap() {
            let mut inner = group["schema"].clone();
            inner.as_object_mut().into_iter().for_each(prepare);
            let tool =
                echo("check", json!({ "type": "object", "properties": { "value": inner }, "required": ["value"] }));
            // A schema with a meta-schema of its own declares, but means what that remote file says.
            if tool.is_err() || group["schema"]["$schema"].as_str().is_some_and(|meta| meta.contains("localhost")) {
                assert!(group["schema"].to_string().contains("localhost:1234"), "{}: {tool:?}", group["description"]);
                remote += 1;
                continue;
            }
            let registry = only(tool.unwrap());
            for test in group["tests"].as_array().unwrap() {
                let outcome = run_in(
                    Session::builder(&registry).repairs(false),
                    "check",
                    &json!({ "value": test["data"] }).to_string(),
                );
                wrong.extend(
                    (test["valid"] != (outcome.status() == Status::Ok))
                        .then(|| format!("{}: {}", group["description"], test["description"])),
                );
                checked += 1;
            }
        }
    }
    (wrong, checked, remote)
}

/// Turns the leaderboard's type names into those of JSON Schema.
pub fn translate(schema: &mut Value) {
    match schema["type"].as_str() {
        Some("dict") => schema["type"] = "object".into(),
        Some("float") => schema["type"] = "number".into(),
        Some("tuple") => schema["type"] = "array".into(),
        Some("any") => drop(schema.as_object_mut().unwrap().remove("type")),
        _ => {}
    }
    schema.get_mut("items").into_iter().for_each(translate);
    schema
        .get_mut("properties")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flatten()
        .for_each(|(_, inner)| translate(inner));
}

/// Takes the first acceptable value of each member. An empty string stands for leaving it out.
fn choose(answer: &Value) -> Value {
    let member = |(key, options): (&String, &Value)| match options.as_array() {
        Some(options) => options.iter().find(|option| **option != "").map(|first| (key.clone(), choose(first))),
        None => Some((key.clone(), options.clone())),
    };
    match answer {
        Value::Object(members) => members.iter().filter_map(member).collect(),
        Value::Array(items) => items.iter().map(choose).collect(),
        other => other.clone(),
    }
}

#[test]
#[ignore = "needs the public test data"]
fn the_leaderboards_functions_render_everywhere_and_their_answers_arrive_unchanged() {
    let (mut functions, mut unchanged, mut broken) = (0, 0, Vec::new());
    for set in ["BFCL_v4_parallel_multiple.json", "BFCL_v4_live_parallel_multiple.json"] {
        let [questions, answers] =
            ["", "possible_answer/"].map(|folder| data::values(data::path(&format!("bfcl/{folder}{set}"))));
        for (question, answer) in questions.iter().zip(&answers) {
            let declare = |function: &Value| {
                let mut schema = function["parameters"].clone();
                translate(&mut schema);
                echo(function["name"].as_str().unwrap(), schema).unwrap()
            };
            let registry = Registry::builder()
                .tools(question["function"].as_array().unwrap().iter().map(declare))
                .build()
                .unwrap();
            functions += registry.iter().len();
            assert_acceptable(&registry);
            for (name, arguments) in
                answer["ground_truth"].as_array().unwrap().iter().flat_map(|call| call.as_object().unwrap())
            {
                let alias = offered(Format::OpenAiChat, &registry.select([name]).unwrap(), false).remove(0).0;
                let arguments = choose(arguments);
                let outcome = run_in(Session::builder(&registry), &alias, &arguments.to_string());
                if jsonschema::is_valid(registry.get(name).unwrap().schema(), &arguments) {
                    assert_eq!((outcome.name(), outcome.text()), (name.as_str(), &*arguments.to_string()));
                    unchanged += 1;
                } else {
                    broken.push(format!("{} {}", question["id"].as_str().unwrap(), outcome.status()));
                }
            }
        }
    }
    // These answers break their own schemas. Those that still run send `null` for an optional member.
    let expected = [
        "parallel_multiple_21 invalid",
        "parallel_multiple_94 invalid",
        "live_parallel_multiple_2-2-0 invalid",
        "live_parallel_multiple_8-7-0 ok",
        "live_parallel_multiple_8-7-0 ok",
        "live_parallel_multiple_12-10-1 ok",
        "live_parallel_multiple_21-18-0 invalid",
    ];
    assert_eq!((functions, unchanged), (615, 655));
    assert_eq!(broken, expected);
}
