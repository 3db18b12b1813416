//! What a model is told about a call that is refused.

use serde_json::json;
use tool_runtime::llm::Conversation;
use tool_runtime::{Claim, Session, Status};

use crate::support::*;

#[test]
fn all_problems_come_at_once_with_their_paths() {
    let outcome = run(
        "add",
        r#"{"rows":[{"name":"","count":256},{"order":"down"},[1],{"name":"ok"}],"ratio":"high","flg":true}"#,
    );
    let expected = r#"Not run: invalid arguments for `add`.
- `ratio`: expected a number or null, got "high"
- `rows[0].count`: expected an integer from 0 to 255, got 256
- `rows[0].name`: expected a string of 1 to 5 characters, got ""
- missing required field `rows[1].name`: expected a string of 1 to 5 characters
- `rows[1].order`: expected one of "asc", "desc", null, got "down"
- `rows[2]`: expected an object with {name}, got [1]
- `rows`: expected an array of at most 3 items, got [{"count":256,"name":""},{"order":"down"},[1],{"name":"ok"}]
- unknown field `flg`; did you mean `flag`? valid: rows, ratio, flag"#;
    assert_eq!(outcome.text(), expected);
}

#[test]
fn an_unknown_key_is_refused_with_the_nearest_name_unless_the_tool_opts_out() {
    assert_eq!(
        refusal("find", r#"{"query":"x","limt":1}"#),
        "- unknown field `limt`; did you mean `limit`? valid: query, limit, tags, order, note"
    );
    assert!(refusal("find", r#"{"search_query":"x"}"#).contains("did you mean `query`?"));
    assert_eq!(refusal("ping", r#"{"a":1}"#), "- unknown field `a`; no fields are expected");
    assert_eq!(run("span", r#"{"from":1,"to":2,"why":{"a":[]}}"#).text(), "[1,2]");
}

#[test]
fn an_unknown_tool_gets_the_nearest_name_and_the_list() {
    let outcome = run("fnid", "{}");
    assert_eq!(outcome.status(), Status::UnknownTool);
    assert!(
        outcome
            .text()
            .starts_with("Not run: there is no tool named `fnid`. Did you mean `find`? The tools are: add, apply, env")
    );
    assert!(!run("fetch", "{}").text().contains("Did you mean"));
}

#[test]
fn each_kind_of_constraint_is_enforced_and_worded() {
    let cases = [
        ("find", r#"{"query":"x","limit":1000}"#),
        ("find", r#"{"query":"x","order":"dsc"}"#),
        ("find", r#"{"query":7.5,"tags":"a"}"#),
        ("find", r#"[1]"#),
        ("mail", r#"{"to":"nobody","code":"abc","pair":[1,"ab"]}"#),
        ("apply", r#"{"op":{"op":"Get"}}"#),
        ("apply", r#"{"op":{"op":"Put"}}"#),
        ("grow", r#"{"tree":{"size":1,"left":{"size":1,"left":{"size":-1}}}}"#),
        ("span", r#"{"from":2,"to":1}"#),
    ];
    let expected = r#"- `limit`: expected an integer from 1 to 100, got 1000
- `order`: expected one of "asc", "desc", null, got "dsc"; did you mean `desc`?
- `query`: expected a string, got 7.5
- `tags`: expected an array or null, got "a"
- expected a JSON object of named arguments, got [1]
- `code`: expected a string matching "^[A-Z]+$", got "abc"
- `pair[1]`: expected a string of exactly 1 character, got "ab"
- `to`: expected a string in the format "email", got "nobody"
- missing required field `op.key`: expected a string
- `op`: expected exactly one of: an object with {op="Get", key}, or an object with {op="Clear"}, got {"op":"Put"}
- `tree.left.left.size`: expected an integer from 0 to 255, got -1
- `from` must not be past `to`"#;
    assert_eq!(cases.map(|(name, arguments)| refusal(name, arguments)).join("\n"), expected);
}

#[test]
fn what_serde_would_let_through_is_refused() {
    for (name, arguments) in
        [("add", r#"{"rows":[["a",1,null]]}"#), ("find", r#"{"query":"x","order":{"asc":null}}"#), ("get", r#"["k"]"#)]
    {
        assert_eq!(run(name, arguments).status(), Status::Invalid, "{arguments}");
    }
}

#[test]
fn the_text_stays_under_four_kibibytes() {
    let long = "\u{1}é".repeat(100_000);
    let keys: serde_json::Map<_, _> = (0..5000).map(|n| (format!("{n}{}", &long[..300]), json!(1))).collect();
    let outcomes = [
        run("find", &json!({ "query": "x", "limit": long }).to_string()),
        run("find", &json!(keys).to_string()),
        run("find", &json!({ "query": "x", "tags": vec![true; 50_000] }).to_string()),
        run("find", &long),
        run(&long, "{}"),
    ];
    for outcome in &outcomes {
        assert!(outcome.status() != Status::Ok && outcome.text().len() < 4096, "{}", outcome.text().len());
    }
    assert!(outcomes[2].text().ends_with("- and 49992 more"));
}

#[test]
fn size_and_nesting_are_limited_exactly() {
    let nested = |levels: usize| format!(r#"{{"data":{}"[["{}}}"#, "[".repeat(levels - 1), "]".repeat(levels - 1));
    assert_eq!(run("save", &nested(64)).status(), Status::Ok);
    for levels in [65, 100_000] {
        assert_eq!(refusal("save", &nested(levels)), "- the arguments are nested deeper than the limit of 64 levels");
    }
    assert_eq!(run_in(builder().max_argument_depth(120), "save", &nested(120)).status(), Status::Ok);
    let tree = r#"{"tree":{"size":1,"left":{"size":1}}}"#;
    assert_eq!(
        [2, 3].map(|depth| run_in(builder().max_argument_depth(depth), "grow", tree).status()),
        [Status::Invalid, Status::Ok]
    );
    let quoted = json!({ "data": 1, "rows": "[[1]]" }).to_string();
    assert_eq!(
        [2, 3].map(|depth| run_in(builder().max_argument_depth(depth), "save", &quoted).status()),
        [Status::Invalid, Status::Ok]
    );

    let sized = |limit| run_in(builder().max_argument_bytes(limit), "get", r#"{"key":"k"}"#);
    assert_eq!(sized(11).status(), Status::Ok);
    assert!(sized(10).text().ends_with("the arguments are 11 bytes, over the limit of 10; send a smaller call"));
    assert!(refusal("get", &" ".repeat((16 << 20) + 1)).contains("over the limit of 16777216"));
}

#[test]
fn a_dynamic_tool_takes_checks_that_no_schema_can_express() {
    let tool = echo("even", json!({}))
        .unwrap()
        .check(|args| if args["n"].as_u64().unwrap() % 2 == 0 { Ok(()) } else { Err("`n` is odd") });
    let outcomes = [r#"{"n":2}"#, r#"{"n":3}"#, "{}"]
        .map(|arguments| run_in(Session::builder(&only(tool.clone())), "even", arguments));
    assert_eq!(outcomes.each_ref().map(|outcome| outcome.status()), [Status::Ok, Status::Invalid, Status::Invalid]);
    assert!(outcomes[1].text().ends_with("- `n` is odd"));
}

#[test]
fn a_schema_that_cannot_be_enforced_is_an_error_at_declaration_and_never_a_fetch() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let remote = json!({ "$ref": format!("http://{}/schema.json", listener.local_addr().unwrap()) });
    for schema in
        [remote, json!({ "type": "string" }), json!(true), json!({ "properties": { "a": { "type": "dict" } } })]
    {
        assert!(
            echo("bad", schema)
                .unwrap_err()
                .to_string()
                .starts_with("the tool `bad` cannot be used: its schema is unusable")
        );
    }
    assert!(listener.accept().is_err());
    assert!(echo(" ", json!({})).is_err());
}

#[test]
fn foreign_text_reaches_a_terminal_as_text() {
    let odd = "a\u{1b}[2J\u{9b}\u{202e}b";
    let schema = json!({ "properties": { odd: { "type": odd } } });
    let shown = [
        run("find", &json!({ "query": "x", "limit": odd, odd: 1 }).to_string()).text().to_owned(),
        run("find", odd).text().to_owned(),
        echo(odd, schema).unwrap_err().to_string(),
        REGISTRY.select([odd]).unwrap_err().to_string(),
        tool_runtime::Access::from([Claim::write(odd).key(odd), Claim::read("fs").path(odd)]).to_string(),
        serde_json::from_value::<Conversation>(json!({ "version": 1, "messages": [{ "role": odd }] }))
            .unwrap_err()
            .to_string(),
    ];
    for text in shown {
        assert!(text.contains("202e") && !text.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{text:?}");
    }
    assert!(refusal("find", r#"{"query":"x","limit":"हिन्दी"}"#).ends_with("got \"हिन्दी\""));
}

#[test]
fn the_options_of_a_number_are_named_whether_they_are_whole_or_not() {
    let registry =
        only(echo("set", json!({ "properties": { "n": { "type": "integer", "enum": [1, 2.5, 3] } } })).unwrap());
    let outcome = run_in(Session::builder(&registry), "set", r#"{"n":2}"#);
    assert!(outcome.text().ends_with("`n`: expected one of 1, 3, got 2"), "{outcome:?}");
}
