//! What holds for any input.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use tool_runtime::{Session, Status};

use crate::support::*;

/// Any JSON, made mostly of the keys and values that the tools know.
fn noise() -> impl Strategy<Value = Value> {
    let leaves = json!([
        null,
        true,
        0,
        1,
        100,
        101,
        255,
        256,
        -1,
        -129,
        5.0,
        0.5,
        1e20,
        u64::MAX,
        "",
        "a",
        "ééééé",
        "éééééé",
        "asc",
        "ASC",
        "5",
        "Get",
        "Clear",
        "[]"
    ]);
    let keys = ["name", "count", "order", "op", "key", "at", "size", "left", "asc", "x"];
    prop::sample::select(leaves.as_array().unwrap().clone()).prop_recursive(3, 12, 4, move |inner| {
        let member = (prop::sample::select(keys.to_vec()), inner.clone());
        prop_oneof![
            prop::collection::vec(inner, 0..5).prop_map(Value::from),
            prop::collection::vec(member, 0..3).prop_map(Value::from_iter)
        ]
    })
}

/// A valid call, with up to two values replaced, removed or added anywhere.
fn nearly_valid() -> impl Strategy<Value = (&'static str, Value)> {
    let valid = vec![
        ("find", json!({ "query": "q", "limit": 5, "tags": ["a"], "order": "asc", "note": null })),
        (
            "add",
            json!({ "rows": [{ "name": "a", "count": 1, "order": "desc" }, { "name": "b" }], "ratio": 0.5, "flag": true }),
        ),
        ("apply", json!({ "op": { "op": "Get", "key": "k", "at": 1 } })),
        ("grow", json!({ "tree": { "size": 1, "left": { "size": 2 } } })),
        ("env", json!({ "vars": { "a": 1 } })),
        ("save", json!({ "data": { "a": [1] }, "rows": [1] })),
    ];
    let change = (prop::collection::vec(0..6_usize, 1..4), prop::option::weighted(0.8, noise()));
    (prop::sample::select(valid), prop::collection::vec(change, 0..3)).prop_map(|((name, mut arguments), changes)| {
        changes.into_iter().for_each(|(path, new)| alter(&mut arguments, &path, new));
        (name, arguments)
    })
}

fn alter(value: &mut Value, path: &[usize], new: Option<Value>) {
    match (value, path) {
        (Value::Object(members), [at, rest @ ..]) => {
            let key = members.keys().nth(at % (members.len() + 1)).cloned().unwrap_or_else(|| "x".to_owned());
            match new {
                None if rest.is_empty() => drop(members.remove(&key)),
                new => alter(members.entry(key).or_insert(Value::Null), rest, new),
            }
        }
        (Value::Array(items), [at, rest @ ..]) if !items.is_empty() => {
            let at = at % items.len();
            alter(&mut items[at], rest, new);
        }
        (value, _) => *value = new.unwrap_or_default(),
    }
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_declared_tool_accepts_exactly_what_the_validator_does((name, arguments) in nearly_valid()) {
        let valid = jsonschema::is_valid(REGISTRY.get(name).unwrap().schema(), &arguments);
        let outcome = run_in(builder().repairs(false), name, &arguments.to_string());
        prop_assert_eq!(outcome.status(), if valid { Status::Ok } else { Status::Invalid }, "{}", outcome.text());
    }

    #[test]
    fn a_valid_input_is_never_changed_and_a_repaired_one_is_valid((name, arguments) in nearly_valid()) {
        let schema = REGISTRY.get(name).unwrap().schema();
        let outcome = run_in(Session::builder(&only(echo(name, schema.clone()).unwrap())), name, &format!("{arguments:#}"));
        if jsonschema::is_valid(schema, &arguments) {
            prop_assert_eq!((outcome.text(), outcome.repairs()), (&*arguments.to_string(), &[][..]));
        } else if outcome.status() == Status::Ok {
            prop_assert!(!outcome.repairs().is_empty() && jsonschema::is_valid(schema, &outcome.text().parse().unwrap()));
        }
    }

    #[test]
    fn no_proper_prefix_ever_runs(value in noise(), fenced: bool, cut in any::<prop::sample::Index>()) {
        let text = json!({ "data": value }).to_string();
        let text = if fenced { format!("```json\n{text}\n```") } else { text };
        let prefix = &text[..text.floor_char_boundary(1 + cut.index(text.len() - 1))];
        prop_assert_eq!(run("save", prefix).status(), Status::Invalid);
    }

    #[test]
    fn no_text_panics((name, arguments) in nearly_valid(), at in any::<prop::sample::Index>(), junk in r#"([\[\]{}",:\\`\n\u{0}é e.0-9-]|\\ud800|1e999|null){0,6}"#) {
        let mut text = arguments.to_string();
        text.insert_str(text.floor_char_boundary(at.index(text.len() + 1)), &junk);
        let outcome = run(name, &text);
        prop_assert!(matches!(outcome.status(), Status::Ok | Status::Invalid) && !outcome.text().contains("panicked"), "{:?}", outcome);
    }
}
