//! One function as several tools, and groups that were surely meant otherwise.

use std::sync::Arc;

use serde_json::json;
use tool_runtime::testing::{Checker, Finding};
use tool_runtime::{BuildError, Claim, Registry, Session, SessionBuilder, Tool, tool};

use crate::spans::Spans;
use crate::support::*;

struct Database(&'static str);

/// Change a table.
#[tool(group = "db", key = table, check = if table == database.0 { Err("that is the database") } else { Ok(()) })]
async fn change(#[state] database: &Database, table: &str) -> String {
    sleep(10).await;
    format!("{table} of {}", database.0)
}

/// Copy a table to a file.
#[tool(access = [Claim::read("db").key(table), Claim::write("fs")])]
async fn dump(table: &str) -> usize {
    table.len()
}

/// Read the database.
#[tool(concurrency = "read", group = "db")]
async fn scan() {}

fn over(tools: impl IntoIterator<Item = Tool>) -> Result<SessionBuilder, BuildError> {
    Ok(Session::builder(&Registry::builder().tools(tools).build()?))
}

fn staging() -> Tool {
    change_tool().renamed("change_staging").unwrap().regrouped("db", "staging").bind(Arc::new(Database("staging")))
}

#[tokio::test(start_paused = true)]
async fn one_function_serves_two_databases_which_do_not_wait_for_each_other() {
    let session = over([change_tool(), staging()]).unwrap().state(Database("live")).build().unwrap();
    let calls = ["change", "change_staging", "change_staging"].map(|name| call(name, json!({ "table": "users" })));
    assert_eq!(starts(&session, calls.clone()).await, [0, 0, 10]);
    assert_eq!(texts(&session.run(calls).await), ["users of live", "users of staging", "users of staging"]);
    let checked = session.run([call("change_staging", json!({ "table": "staging" }))]).await;
    assert!(checked[0].text().contains("that is the database"), "an expression sees the bound value too");
}

#[test]
fn a_bound_tool_needs_no_state_of_the_session_and_an_idle_binding_is_refused() {
    assert!(over([staging()]).unwrap().build().is_ok());
    let error = over([change_tool().bind(Arc::new(7_u8))]).unwrap_err().to_string();
    assert!(error.ends_with("it is bound to a `u8`, but it takes `session::variants::Database`"), "{error}");
    assert!(change_tool().renamed(" ").is_err());
    assert!(over([change_tool(), scan_tool().renamed("change").unwrap()]).is_err());
}

#[test]
fn regrouping_moves_each_kind_of_claim_and_no_other_group() {
    let claims = |tool: Tool, arguments| {
        let call = call(tool.name(), arguments);
        let session = over([tool]).unwrap().state(Database("")).build().unwrap();
        session.plan([call]).calls()[0].access().unwrap().to_string()
    };
    let table = json!({ "table": "t" });
    assert_eq!(claims(scan_tool().regrouped("db", "a"), json!({})), "read a");
    assert_eq!(claims(change_tool().regrouped("db", "a").regrouped("a", "b"), table.clone()), "write b/t");
    assert_eq!(claims(dump_tool().regrouped("db", "a"), table.clone()), "read a/t, write fs");
    assert_eq!(claims(dump_tool().regrouped("db", "a").access(|_| Claim::write("db")), table), "write db");
    assert_eq!(staging().group(), Some("staging"));
}

#[test]
fn groups_that_differ_in_case_and_an_idle_root_are_logged_and_found_by_the_checker() {
    let fresh =
        || over([scan_tool(), scan_tool().renamed("other").unwrap().regrouped("db", "DB")]).unwrap().root("fs", "/");
    let (spans, _guard) = Spans::collect();
    fresh().build().unwrap();
    let warnings = Vec::from_iter(spans.0.lock().unwrap()["warnings"].keys().cloned());
    let expected = [
        r#"`root` names the group "fs", which no tool claims"#,
        r#"the groups "DB" and "db" differ in case alone, and never wait for each other"#,
    ];
    assert_eq!(warnings, expected);

    let finding = Checker::new([call("scan", json!({}))]).check(async || fresh(), async |_| ()).unwrap_err();
    assert!(matches!(finding, Finding::Group { .. }) && expected.iter().all(|line| finding.to_string().contains(line)));
}
