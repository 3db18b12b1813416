//! Schemas as servers and their generators write them.

use serde_json::{Value, json};
use tool_runtime::llm::Format;
use tool_runtime::{Claim, Registry, Session, Status};

use crate::rules::{FORMATS, assert_acceptable, offered};
use crate::support::*;

/// A registry of a tool with this schema, which every provider accepts.
fn tool(schema: Value) -> Registry {
    let registry = only(echo("tool", schema).unwrap());
    assert_acceptable(&registry);
    registry
}

fn shown(format: Format, registry: &Registry) -> Value {
    offered(format, registry, false).remove(0).1
}

fn is_strict(format: Format, schema: Value) -> bool {
    offered(format, &tool(schema), true)[0].2
}

#[track_caller]
fn assert_enforced(registry: &Registry, valid: Value, invalid: Value) {
    let status = |arguments: &Value| run_in(Session::builder(registry), "tool", &arguments.to_string()).status();
    assert_eq!([status(&valid), status(&invalid)], [Status::Ok, Status::Invalid]);
}

#[test]
fn a_parameter_whose_name_is_forbidden_is_shown_under_an_alias_that_nobody_else_sees() {
    let names = [
        "$filter".to_owned(),
        "ids[]".to_owned(),
        "ids{}".to_owned(),
        "x".repeat(65),
        "名前".to_owned(),
        "a.b".to_owned(),
    ];
    let properties = Value::from_iter(names.iter().map(|name| (name, json!({ "type": "integer" }))));
    let echo = echo("tool", json!({ "properties": properties, "required": ["$filter"] })).unwrap();
    let registry = only(echo.access(|arguments| Claim::write("rows").key(&arguments["$filter"])));
    assert_acceptable(&registry);
    let schema = shown(Format::Anthropic, &registry);
    assert!(FORMATS.iter().all(|&format| shown(format, &registry) == schema));
    let alias = schema["required"][0].as_str().unwrap();
    assert_eq!(
        (alias, &schema["properties"][alias]["description"]),
        ("__filter_e2ba687d", &json!("(stands for \"$filter\")"))
    );

    let sent = Value::from_iter(schema["properties"].as_object().unwrap().keys().map(|key| (key, 7))).to_string();
    let outcome = run_in(Session::builder(&registry).repairs(false), "tool", &sent);
    assert_eq!(outcome.text().parse::<Value>().unwrap(), Value::from_iter(names.iter().map(|name| (name, 7))));
    let plan = Session::builder(&registry).build().unwrap().plan([tool_runtime::Call::new("", "tool", sent)]);
    assert_eq!(plan.calls()[0].access().unwrap().to_string(), "write rows/7");
    assert_enforced(&registry, json!({ "$filter": 1 }), json!({ alias: "x" }));
    assert_enforced(&registry, json!({ alias: 1 }), json!({ alias: 1, "$filter": 2 }));

    let crowded = tool(json!({ "properties": { "$filter": {}, alias: {} } }));
    assert_eq!(shown(Format::Anthropic, &crowded)["properties"].as_object().unwrap().len(), 2);
}

#[test]
fn a_tuple_of_draft_7_is_shown_in_the_new_way_and_enforced() {
    for draft in [json!("http://json-schema.org/draft-07/schema#"), Value::Null] {
        let at = json!({ "type": "array", "items": [{ "type": "number" }, { "$ref": "#/properties/at/items/0" }], "additionalItems": false });
        let registry = tool(json!({ "$schema": draft, "type": "object", "properties": { "at": at } }));
        assert_eq!(
            shown(Format::Anthropic, &registry)["properties"]["at"]["prefixItems"][0],
            json!({ "type": "number" })
        );
        assert_enforced(&registry, json!({ "at": [1, 2] }), json!({ "at": [1, true] }));
        assert_enforced(&registry, json!({ "at": [1] }), json!({ "at": [1, 2, 3] }));
    }
}

#[test]
fn the_spellings_of_other_drafts_and_languages_mean_what_they_should() {
    let number = |schema: Value| json!({ "type": "object", "properties": { "n": schema } });
    let cases = [
        json!({ "properties": { "n": { "maximum": 5, "description": null, "enum": null } }, "required": null }),
        number(json!({ "maximum": 6, "exclusiveMaximum": true, "minimum": 5, "exclusiveMinimum": false })),
        json!({ "$schema": "http://json-schema.org/draft-04/schema#", "properties": { "n": { "maximum": 6, "exclusiveMaximum": true } } }),
        json!({ "$schema": "https://example.invalid/own", "properties": { "n": { "maximum": 5 } }, "required": ["n", "n"] }),
        number(json!({ "$id": "#/properties/n", "maximum": 5, "required": true, "examples": 3 })),
        json!({ "properties": { "n": { "$ref": "#/definitions/Of%3Cu8%3E" } }, "definitions": { "Of<u8>": { "maximum": 5 } } }),
        json!({ "properties": { "n": { "$ref": "#small" }, "m": { "$anchor": "small", "maximum": 5 } } }),
        json!({ "properties": { "n": { "$ref": "T0", "title": "N" }, "m": { "$id": "T0", "maximum": 5 } } }),
        json!({ "$ref": "#/definitions/A", "definitions": { "A": { "$ref": "#/definitions/B" }, "B": number(json!({ "maximum": 5 })) } }),
        json!({ "properties": { "n": { "maximum": 5 }, "more": { "$ref": "#" }, "none": { "properties": [] } } }),
        json!({ "allOf": [{ "oneOf": [number(json!({ "maximum": 5 })), { "required": ["m"] }] }] }),
    ];
    for schema in cases {
        let registry = tool(schema.clone());
        assert_enforced(&registry, json!({ "n": 5 }), json!({ "n": 6 }));
        let shown = shown(Format::Anthropic, &registry);
        assert_eq!([5, 6].map(|n| jsonschema::is_valid(&shown, &json!({ "n": n }))), [true, false], "{schema}");
    }
    let draft_3 = tool(number(json!({ "required": true })));
    assert_enforced(&draft_3, json!({ "n": 1 }), json!({}));
    let dependent =
        tool(json!({ "$schema": "http://json-schema.org/draft-07/schema#", "dependencies": { "a": ["b"] } }));
    assert_enforced(&dependent, json!({ "a": 1, "b": 1 }), json!({ "a": 1 }));
}

#[test]
fn a_pattern_that_openai_cannot_compile_is_described_and_still_enforced() {
    for pattern in [r"^\p{L}+$", r"^(?<word>\P{N}+)$"] {
        let registry =
            tool(json!({ "properties": { "name": { "type": "string", "pattern": pattern } }, "required": ["name"] }));
        for strict in [false, true] {
            let (_, schema, is_strict) = offered(Format::OpenAiChat, &registry, strict).remove(0);
            let described = json!({ "type": "string", "description": format!("(pattern: {})", json!(pattern)) });
            assert_eq!((&schema["properties"]["name"], is_strict), (&described, strict));
        }
        assert_enforced(&registry, json!({ "name": "é" }), json!({ "name": "1" }));
    }
}

#[test]
fn a_definition_that_nothing_uses_is_left_out_and_costs_no_strictness() {
    let unused = json!({ "Map": { "additionalProperties": { "$ref": "#/$defs/Map" } }, "Id": { "type": "string" } });
    let schema = json!({ "properties": { "id": { "$ref": "#/$defs/Id" } }, "required": ["id"], "$defs": unused });
    assert_eq!(shown(Format::Gemini, &tool(schema.clone()))["$defs"], json!({ "Id": { "type": "string" } }));
    assert!(is_strict(Format::OpenAiChat, schema.clone()) && is_strict(Format::Anthropic, schema));
}

#[test]
fn a_tool_for_which_null_may_mean_something_is_not_strict_where_null_stands_for_absence() {
    let with =
        |owner: Value| json!({ "properties": { "patch": { "type": "object", "properties": { "owner": owner } } } });
    let cases = [
        (json!({ "type": ["string", "null"] }), false),
        (json!({ "anyOf": [{ "type": "string" }, { "type": "null" }], "default": "me" }), false),
        (json!({ "type": ["string", "null"], "default": null }), true),
        (json!({ "type": "string" }), true),
    ];
    for (owner, expected) in cases {
        assert_eq!(
            (is_strict(Format::OpenAiResponses, with(owner.clone())), is_strict(Format::Anthropic, with(owner))),
            (expected, true)
        );
    }
}

#[test]
fn a_union_beside_an_objects_own_members_is_not_strict() {
    let branch = |tag| json!({ "type": "object", "properties": { "op": { "type": "string", "const": tag } }, "required": ["op"] });
    let step =
        json!({ "type": "object", "properties": { "id": { "type": "integer" } }, "oneOf": [branch("a"), branch("b")] });
    for format in [Format::OpenAiChat, Format::Anthropic] {
        assert!(!is_strict(format, json!({ "properties": { "step": step } })));
        assert!(is_strict(format, json!({ "properties": { "step": { "oneOf": step["oneOf"] } } })));
    }
}

#[test]
fn a_list_of_no_choices_is_not_strict() {
    let schema = |choices| json!({ "properties": { "n": { "type": "number", "enum": choices } } });
    for format in [Format::Anthropic, Format::OpenAiChat] {
        assert_eq!([json!([1]), json!([])].map(|choices| is_strict(format, schema(choices))), [true, false]);
    }
}

#[test]
fn gemini_refuses_more_tools_than_it_takes_before_any_request() {
    let registry = |count| {
        Registry::builder().tools((0..count).map(|n| echo(&format!("t{n:03}"), json!({})).unwrap())).build().unwrap()
    };
    assert!(Format::Gemini.tools(&registry(512)).is_ok() && Format::OpenAiChat.tools(&registry(513)).is_ok());
    assert!(
        Format::Gemini.tools(&registry(513)).unwrap_err().to_string().contains("no room from `t512` on; offer fewer")
    );
}

/// `levels` definitions, each a union of two references to the next.
fn ladder(levels: usize) -> Value {
    let next = |level: usize| json!({ "$ref": format!("#/$defs/d{level}") });
    let step = |level| {
        if level == levels {
            json!({ "type": "integer" })
        } else {
            json!({ "anyOf": [next(level + 1), next(level + 1)] })
        }
    };
    json!({ "properties": { "n": next(0) }, "$defs": Value::from_iter((0..=levels).map(|level| (format!("d{level}"), step(level)))) })
}

#[test]
fn a_ladder_of_unions_is_explained_without_trying_each_way_down_and_has_a_limit() {
    let registry = tool(ladder(200));
    assert_eq!(run_in(Session::builder(&registry), "tool", r#"{"n":"7"}"#).text(), r#"{"n":7}"#);
    let refusal = run_in(Session::builder(&registry), "tool", r#"{"n":[]}"#);
    assert!(refusal.text().contains("`n`: expected an integer"), "{refusal:?}");
    assert!(
        echo("tool", ladder(20_000)).unwrap_err().to_string().ends_with("a chain of over 512 references and branches")
    );
}

#[test]
fn a_long_line_of_definitions_that_hold_each_other_is_enforced() {
    let holding = |level: usize| json!({ "type": "object", "properties": { "n": { "$ref": format!("#/$defs/d{}", level % 3000) } } });
    let mut schema = holding(0);
    schema["$defs"] = Value::from_iter((0..3000).map(|level| (format!("d{level}"), holding(level + 1))));
    assert_enforced(&tool(schema), json!({ "n": { "n": {} } }), json!({ "n": { "n": 1 } }));
}

#[test]
fn a_long_chain_at_each_level_lowers_the_limit_on_nesting_to_what_fits_on_the_stack() {
    for (levels, deepest) in [(250, 4), (40, 24), (7, 120)] {
        let mut schema = ladder(levels);
        schema["$defs"][format!("d{levels}")] = json!({ "type": "array", "items": { "$ref": "#/$defs/d0" } });
        let registry = only(echo("tool", schema).unwrap());
        let run = |depth: usize, inner: &str| {
            let arguments = format!(r#"{{"n":{}{inner}{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1));
            run_in(Session::builder(&registry).max_argument_depth(120), "tool", &arguments)
        };
        assert_eq!([run(deepest, "").status(), run(deepest, "true").status()], [Status::Ok, Status::Invalid]);
        assert!(run(deepest + 1, "").text().contains(&format!("{deepest} levels")), "{:?}", run(deepest + 1, ""));
    }
}

#[test]
fn a_malformed_keyword_that_an_older_draft_ignores_is_not_sent() {
    let inner = json!({ "type": "integer", "prefixItems": [], "deprecated": "soon", "dependentRequired": { "a": 1 } });
    let draft = "http://json-schema.org/draft-07/schema#";
    let registry = tool(json!({ "$schema": draft, "properties": { "n": inner } }));
    assert_eq!(shown(Format::Anthropic, &registry)["properties"]["n"], json!({ "type": "integer" }));
    assert_enforced(&registry, json!({ "n": 1 }), json!({ "n": "x" }));

    let registry = tool(json!({ "properties": { "n": { "$schema": draft, "anyOf": [inner] } } }));
    assert!(!shown(Format::Anthropic, &registry).to_string().contains("prefixItems"));

    let unread = json!({ "prefixItems": [{ "patternProperties": { "ids[]": {} } }] });
    let registry = tool(json!({ "$schema": draft, "properties": { "n": unread } }));
    assert_eq!(shown(Format::Anthropic, &registry)["properties"]["n"], json!({ "prefixItems": [{}] }));
}
