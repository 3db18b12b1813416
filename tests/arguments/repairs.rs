//! What is repaired, and what is not.

use serde_json::{Value, json};
use tool_runtime::RepairKind::{
    self, Case, ControlCharacter, Empty, Name, Null, Repeated, TrailingComma, Unquoted, Unwrapped,
};
use tool_runtime::{Registry, Session, Status};

use crate::support::*;

/// The call arrives as `expected` after these repairs, and is refused if repairs are off.
#[track_caller]
fn assert_repaired(name: &str, arguments: &str, expected: Value, repairs: &[(RepairKind, &str)]) {
    let outcome = run(name, arguments);
    assert_eq!(serde_json::from_str::<Value>(outcome.text()).ok(), Some(expected), "{outcome:?}");
    assert_eq!(Vec::from_iter(outcome.repairs().iter().map(|repair| (repair.kind(), repair.path()))), repairs);
    assert_eq!(run_in(builder().repairs(false), name, arguments).status() == Status::Ok, repairs.is_empty());
}

#[test]
fn no_arguments_mean_an_empty_object() {
    for blank in ["", "  \n", "null"] {
        assert_repaired("ping", blank, json!({}), &[(Empty, "")]);
        assert_eq!(refusal("get", blank), "- missing required field `key`: expected a string");
    }
}

#[test]
fn json_inside_strings_is_read_at_any_depth() {
    let quoted = r#"{"query":"x","tags":"[\"a\",\"b\"]","limit":"3"}"#;
    assert_repaired(
        "find",
        quoted,
        json!(["x", 3, ["a", "b"], null, null]),
        &[(Unquoted, "limit"), (Unquoted, "tags")],
    );
    assert_repaired("get", r#""{\"key\":\"k\"}""#, json!({ "key": "k" }), &[(Unquoted, "")]);
    let nested = r#"{"rows":["{\"name\":\"a\",\"count\":\"2\"}"],"ratio":"0.5","flag":"true"}"#;
    let repairs = [(Unquoted, "flag"), (Unquoted, "ratio"), (Unquoted, "rows[0]"), (Unquoted, "rows[0].count")];
    assert_repaired("add", nested, json!([[{ "name": "a", "count": 2, "order": null }], 0.5, true]), &repairs);
    assert_repaired(
        "apply",
        r#"{"op":{"op":"Get","key":"1","at":"5"}}"#,
        json!({ "op": "Get", "key": "1", "at": 5 }),
        &[(Unquoted, "op.at")],
    );
    assert_repaired("env", r#"{"vars":{"a":"-1"}}"#, json!({ "a": -1 }), &[(Unquoted, "vars.a")]);
}

#[test]
fn a_string_that_is_valid_stays_a_string() {
    assert_repaired("find", r#"{"query":"[1]","note":"null"}"#, json!(["[1]", 10, null, null, "null"]), &[]);
    assert_repaired(
        "find",
        r#"{"query":"[1]","note":"null","limit":"1"}"#,
        json!(["[1]", 1, null, null, "null"]),
        &[(Unquoted, "limit")],
    );
    assert_repaired("save", r#"{"data":"{\"a\":1}"}"#, json!(["{\"a\":1}", []]), &[]);
}

#[test]
fn a_whole_float_is_an_integer_and_nothing_is_ever_rounded() {
    for five in ["5.0", "5e0", "0.5e1", "500e-2"] {
        assert_repaired("find", &format!(r#"{{"query":"x","limit":{five}}}"#), json!(["x", 5, null, null, null]), &[]);
    }
    let digits = "5.0000000000000000001";
    assert_repaired(
        "find",
        &format!(r#"{{"query":"{digits}","limit":5.0}}"#),
        json!([digits, 5, null, null, null]),
        &[],
    );
    let wide = r#"{"from":1e15,"to":18446744073709551615}"#;
    assert_repaired("span", wide, json!([10_u64.pow(15), u64::MAX]), &[]);
    assert!(refusal("span", r#"{"from":0,"to":9007199254740993.0}"#).contains("in plain digits"));
    for wrong in ["5.5", "-1.0", "1e20", "1000", "\"three\"", "\"5.5\"", "5.0000000000000000001", "\"1,000\"", "true"] {
        let text = refusal("find", &format!(r#"{{"query":"x","limit":{wrong}}}"#));
        assert!(text.starts_with("- `limit`: "), "{text}");
    }
    assert!(refusal("span", r#"{"from":0,"to":18446744073709551616}"#).starts_with("- `to`: "));
}

#[test]
fn cut_off_arguments_are_never_completed() {
    for cut in
        [r#"{"key":"k","value":"first half""#, r#"{"key":"k","value":"fir"#, "{", r#"{"key":"k","value":"v"}{"key":"#]
    {
        assert_eq!(refusal("put", cut), "- the arguments were cut off before their end; send a smaller call");
    }
    assert!(refusal("find", r#"{"query":"x","tags":"[\"a\""}"#).starts_with("- `tags`: expected "));
}

#[test]
fn several_objects_are_one_call_only_if_they_are_the_same() {
    assert_repaired("get", r#"{"key":"a"} {"key": "a"}"#, json!({ "key": "a" }), &[(Repeated, "")]);
    assert_repaired(
        "get",
        r#"{"key":"a",}{"key":"a",}"#,
        json!({ "key": "a" }),
        &[(TrailingComma, ""), (Repeated, "")],
    );
    assert_eq!(refusal("get", r#"{"key":"a"}{"key":"b"}"#), "- 2 JSON objects in one call; send one call each");
}

#[test]
fn null_for_an_optional_member_is_its_absence_at_any_depth() {
    assert_repaired(
        "find",
        r#"{"query":"x","limit":null,"tags":null}"#,
        json!(["x", 10, null, null, null]),
        &[(Null, "limit")],
    );
    let row = json!([[{ "name": "a", "count": 0, "order": null }], null, null]);
    assert_repaired("add", r#"{"rows":[{"name":"a","count":null}]}"#, row, &[(Null, "rows[0].count")]);
    assert_eq!(refusal("find", r#"{"query":null}"#), "- `query`: expected a string, got null");
    assert!(refusal("find", r#"{"query":"x","limt":null}"#).contains("unknown field `limt`"));
    assert!(refusal("env", r#"{"vars":{"a":null}}"#).starts_with("- `vars.a`"));
}

#[test]
fn raw_line_breaks_fences_and_trailing_commas_lose_nothing() {
    assert_repaired(
        "put",
        "{\"key\":\"k\",\n\"value\":\"a\n\tb,}\"}",
        json!({ "key": "k", "value": "a\n\tb,}" }),
        &[(ControlCharacter, "")],
    );
    for wrapped in ["```json {\"key\":\"```\"}```", "```\r\n{\"key\":\"```\"}\r\n```\n", "\u{feff}{\"key\":\"```\"}"] {
        assert_repaired("get", wrapped, json!({ "key": "```" }), &[(Unwrapped, "")]);
    }
    assert_repaired(
        "find",
        r#"{"query":",]","tags":["a", ],}"#,
        json!([",]", 10, ["a"], null, null]),
        &[(TrailingComma, "")],
    );
    for wrong in [r#"{"query":"x","tags":[,]}"#, r#"{'query':'x'}"#, r#"{"query":"x"} thanks"#] {
        assert!(refusal("find", wrong).starts_with("- the arguments are not valid JSON"));
    }
}

#[test]
fn a_variant_in_the_wrong_case_is_taken_if_one_fits() {
    assert_repaired(
        "find",
        r#"{"query":"x","order":"DESC"}"#,
        json!(["x", 10, null, "desc", null]),
        &[(Case, "order")],
    );
    assert_repaired("apply", r#"{"op":{"op":"clear"}}"#, json!({ "op": "Clear" }), &[(Case, "op.op")]);
    let units = only(echo("unit", json!({ "properties": { "of": { "enum": ["mb", "MB"] } } })).unwrap());
    assert_eq!(run_in(Session::builder(&units), "unit", r#"{"of":"Mb"}"#).status(), Status::Invalid);
}

#[test]
fn a_repeated_key_has_two_readings_at_any_depth() {
    let cases = [
        ("get", r#"{"key":"a","key":"b"}"#),
        ("get", r#"{"key":"a","k\u0065y":"b"}"#),
        ("env", r#"{"vars":{"key":1,"key":2}}"#),
        ("save", r#"{"data":[{"key":1,"key":2}]}"#),
        ("span", r#"{"from":1,"to":2,"key":1,"key":2}"#),
    ];
    for (name, arguments) in cases {
        let text = refusal(name, arguments);
        assert!(text.contains("key`") && text.contains("is repeated"), "{text}");
    }
}

#[test]
fn a_name_with_an_invented_prefix_or_case_resolves_if_one_tool_fits() {
    for name in ["functions.get", "default_api.get", "default_api:get", "Get"] {
        assert_repaired(name, r#"{"key":"k"}"#, json!({ "key": "k" }), &[(Name, "")]);
        assert_eq!(run(name, r#"{"key":"k"}"#).name(), "get");
    }
    let twins = Registry::builder().tools(["get", "GET"].map(|name| echo(name, json!({})).unwrap())).build().unwrap();
    let statuses = ["GET", "x.GET", "Get"].map(|name| run_in(Session::builder(&twins), name, "{}").status());
    assert_eq!(statuses, [Status::Ok, Status::Ok, Status::UnknownTool]);
}

#[test]
fn a_dynamic_tool_is_repaired_through_references_and_gets_its_values_unchanged() {
    let schema = json!({ "properties": { "n": { "$ref": "#/$defs/n" }, "other": true }, "$defs": { "n": { "type": "integer" } } });
    let registry = only(echo("count", schema).unwrap());
    let text = |arguments| run_in(Session::builder(&registry), "count", arguments).text().to_owned();
    assert_eq!([text(r#"{"n":"5","other":"5"}"#), text(r#"{"n":5.0}"#)], [r#"{"n":5,"other":"5"}"#, r#"{"n":5.0}"#]);
}

#[test]
fn an_integer_is_taken_for_a_string_digit_for_digit_and_no_other_number_is() {
    for digits in ["4", "-17", "18446744073709551615", "123456789012345678901234567890"] {
        let outcome = run("get", &format!(r#"{{"key":{digits}}}"#));
        assert_eq!(
            (outcome.text(), outcome.repairs()[0].kind()),
            (&*json!({ "key": digits }).to_string(), RepairKind::Quoted)
        );
    }
    for number in ["4.10", "4.0", "1e3", "-0", "1e30"] {
        assert!(
            refusal("get", &format!(r#"{{"key":{number}}}"#)).starts_with("- `key`: expected a string"),
            "{number}"
        );
    }
    let alike = r#"{"key":123456789012345678901234567890,"value":123456789012345678901234567891}"#;
    assert!(refusal("put", alike).starts_with("- `key`: expected a string"));
    let either = only(
        echo("either", json!({ "properties": { "n": { "type": ["integer", "string"], "maximum": 5 } } })).unwrap(),
    );
    assert_eq!(run_in(tool_runtime::Session::builder(&either), "either", r#"{"n":6}"#).status(), Status::Invalid);
}

#[test]
fn a_call_may_need_ten_thousand_repairs_and_no_more() {
    let quoted = |count| json!({ "query": "x", "tags": vec![1; count] }).to_string();
    assert_eq!(run("find", &quoted(10_000)).repairs().len(), 10_000);
    assert!(
        refusal("find", &quoted(10_001))
            .starts_with("- over 10000 values need a repair, such as: read an integer as a string")
    );
}
