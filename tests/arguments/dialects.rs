//! Schemas, and what each provider is shown of them.

use serde_json::{Value, json};
use tool_runtime::llm::Format;
use tool_runtime::{Registry, Session, Status};

use crate::rules::{assert_acceptable, offered};
use crate::support::*;

fn shown(format: Format, name: &str, strict: bool) -> (Value, bool) {
    let (_, schema, strict) = offered(format, &REGISTRY.select([name]).unwrap(), strict).remove(0);
    (schema, strict)
}

#[test]
fn a_declared_schema_is_compact() {
    let expected = json!({
        "type": "object",
        "properties": {
            "query": { "type": "string" },
            "limit": { "type": "integer", "minimum": 1, "maximum": 100, "default": 10 },
            "tags": { "type": ["array", "null"], "items": { "type": "string" } },
            "order": { "type": ["string", "null"], "enum": ["asc", "desc", null], "description": "Sort order\nasc: up\ndesc: down" },
            "note": { "type": ["string", "null"] },
        },
        "required": ["query"],
        "additionalProperties": false,
    });
    assert_eq!(*REGISTRY.get("find").unwrap().schema(), expected);
    assert_eq!(
        REGISTRY.get("save").unwrap().schema()["properties"],
        json!({ "data": {}, "rows": { "type": "array", "items": {}, "default": [] } })
    );
    assert_eq!(
        REGISTRY.get("span").unwrap().schema()["properties"]["to"],
        json!({ "type": "integer", "minimum": 0, "maximum": u64::MAX })
    );
    assert_eq!(REGISTRY.get("add").unwrap().schema()["properties"]["rows"]["items"]["required"], json!(["name"]));
}

#[test]
fn every_tool_is_acceptable_in_every_dialect() {
    let odd = [
        json!({ "type": "object" }),
        json!({ "$schema": "http://json-schema.org/draft-07/schema#", "title": "T", "properties": { "a": true, "b": false, "c": { "type": "array" } } }),
        json!({ "$ref": "#/$defs/a", "$defs": { "a": { "type": "object", "properties": { "x": { "type": "string" } }, "required": ["x"] } } }),
        json!({ "oneOf": [{ "properties": { "op": { "const": "a" } } }, { "properties": { "op": { "const": "b" } } }] }),
    ];
    let odd = odd.into_iter().enumerate().map(|(n, schema)| echo(&format!("odd.{n}"), schema).unwrap());
    let registry = Registry::builder().tools(REGISTRY.iter().cloned()).tools(odd).build().unwrap();
    assert_acceptable(&registry);
}

#[test]
fn a_union_at_the_root_moves_into_the_description_and_is_still_enforced() {
    let schema = json!({ "anyOf": [{ "properties": { "id": { "type": "integer" } }, "required": ["id"] }, { "required": ["name"] }] });
    let registry = only(echo("either", schema).unwrap());
    let (_, shown, strict) = offered(Format::Anthropic, &registry, true).remove(0);
    assert_eq!((&shown["properties"], strict), (&json!({ "id": { "type": "integer" } }), false));
    assert!(shown["description"].as_str().unwrap().contains(r#"{"required":["name"]}"#));
    assert_eq!(run_in(Session::builder(&registry), "either", "{}").status(), Status::Invalid);
}

#[test]
fn openai_strict_requires_everything_and_what_it_then_sends_is_accepted() {
    let (schema, strict) = shown(Format::OpenAiResponses, "find", true);
    assert!(strict);
    assert_eq!(
        schema["properties"]["limit"],
        json!({ "type": ["integer", "null"], "minimum": 1, "maximum": 100, "description": "(default: 10)" })
    );
    let sent = json!({ "query": "x", "limit": null, "tags": null, "order": null, "note": null });
    assert!(jsonschema::is_valid(&schema, &sent));
    assert_eq!(run("find", &sent.to_string()).text(), r#"["x",10,null,null,null]"#);
    let empty = json!({ "type": "object", "properties": {}, "required": [], "additionalProperties": false });
    assert_eq!(shown(Format::OpenAiChat, "ping", true).0, empty);
    assert_eq!(
        offered(Format::OpenAiChat, &only(echo("bare", json!({ "type": "object" })).unwrap()), true)[0].1,
        empty
    );
}

#[test]
fn a_tool_that_cannot_be_strict_goes_out_without_it() {
    let strict = |format, name| shown(format, name, true).1;
    assert_eq!(
        ["env", "save", "mail", "grow", "apply"].map(|name| strict(Format::OpenAiChat, name)),
        [false, false, false, true, true]
    );
    assert_eq!(["env", "grow", "add"].map(|name| strict(Format::Anthropic, name)), [false, false, true]);
    assert!(shown(Format::OpenAiChat, "env", true).0["properties"]["vars"]["additionalProperties"].is_object());
}

#[test]
fn a_schema_past_openais_limits_goes_out_without_strict() {
    let options = |count, length| json!({ "type": "string", "enum": Vec::from_iter((0..count).map(|n| format!("{n:0length$}"))) });
    let nested =
        |levels| (0..levels).fold(options(1, 1), |inner, _| json!({ "type": "object", "properties": { "a": inner } }));
    let strict = |inner| {
        let registry = only(echo("big", json!({ "properties": { "a": inner }, "required": ["a"] })).unwrap());
        offered(Format::OpenAiChat, &registry, true)[0].2
    };
    assert_eq!([options(1000, 4), options(250, 99), nested(9)].map(strict), [true; 3]);
    assert_eq!([options(1001, 4), options(251, 99), options(3, 50_000), nested(10)].map(strict), [false; 4]);
}

#[test]
fn anthropic_strict_describes_bounds_and_keeps_to_its_budget() {
    let limit = json!({ "type": "integer", "description": "(default: 10, maximum: 100, minimum: 1)" });
    assert_eq!(shown(Format::Anthropic, "find", true).0["properties"]["limit"], limit);
    let count = |schema: Value| {
        let registry = Registry::builder()
            .tools((0..30).map(|n| echo(&format!("t{n}"), schema.clone()).unwrap()))
            .build()
            .unwrap();
        offered(Format::Anthropic, &registry, true).iter().filter(|tool| tool.2).count()
    };
    assert_eq!(count(json!({})), 20);
    assert_eq!(count(json!({ "properties": { "a": { "type": "string" }, "b": { "type": "string" } } })), 12);
    assert_eq!(count(json!({ "properties": { "a": { "type": ["string", "null"] } }, "required": ["a"] })), 16);
}

#[test]
fn gemini_gets_plain_enums() {
    assert_eq!(
        shown(Format::Gemini, "apply", false).0["properties"]["op"]["anyOf"][1]["properties"]["op"],
        json!({ "type": "string", "enum": ["Clear"] })
    );
}

#[test]
fn forbidden_names_get_distinct_stable_aliases_that_map_back() {
    let names = ["1st".to_owned(), "kv.get".to_owned(), "kv_get".to_owned(), "x".repeat(70), "x".repeat(71)];
    let registry = Registry::builder().tools(names.iter().map(|name| echo(name, json!({})).unwrap())).build().unwrap();
    assert_acceptable(&registry);
    let offered = offered(Format::OpenAiChat, &registry, false);
    assert_eq!([&offered[1].0, &offered[2].0], ["kv_get_02f57dfa", "kv_get"]);
    for (name, tool) in names.iter().zip(&offered) {
        let outcome = run_in(Session::builder(&registry).repairs(false), &tool.0, "{}");
        assert_eq!((outcome.name(), outcome.status()), (name.as_str(), Status::Ok));
    }
}

mod types {
    use schemars::JsonSchema;
    use serde::Deserialize;
    use serde_json::{Value, json};

    #[derive(Deserialize, JsonSchema)]
    enum Level {
        Low,
        /// Loud.
        High,
    }

    type Integers = (i8, i16, i32, i64, isize, u8, u16, u32, usize);

    /// Take many types.
    #[tool_runtime::tool]
    async fn typed(integers: Integers, level: Level, op: Option<crate::support::Op>) -> bool {
        integers.0 == 0 && matches!(level, Level::Low) && op.is_none()
    }

    #[test]
    fn each_integer_has_its_bounds_and_each_enum_its_variants() {
        let properties = typed_tool().schema()["properties"].clone();
        let bounds = properties["integers"]["prefixItems"]
            .as_array()
            .unwrap()
            .iter()
            .map(|item| json!([item["minimum"], item["maximum"], item["format"]]));
        let expected = json!([
            [i8::MIN, i8::MAX, null],
            [i16::MIN, i16::MAX, null],
            [i32::MIN, i32::MAX, null],
            [i64::MIN, i64::MAX, null],
            [isize::MIN, isize::MAX, null],
            [0, u8::MAX, null],
            [0, u16::MAX, null],
            [0, u32::MAX, null],
            [0, usize::MAX, null],
        ]);
        assert_eq!(bounds.collect::<Value>(), expected);
        assert_eq!(
            properties["level"],
            json!({ "type": "string", "enum": ["Low", "High"], "description": "High: Loud." })
        );
        assert_eq!(properties["op"]["anyOf"][1], json!({ "type": "null" }));
    }
}
