//! Views of one session: with other tools, or another execution.

use std::sync::{Arc, Mutex};

use serde_json::json;
use tokio::time::Instant;
use tool_runtime::Status::{Denied, Ok as Done, Skipped, UnknownTool};
use tool_runtime::llm::{Agent, ScriptedModel};
use tool_runtime::{BuildError, CallHandle, Claim, Decision, Execution, Registry, Session, Snapshot, Tool, tool};

use crate::nesting::{own, under};
use crate::support::*;

/// Take `ms`, and declare nothing.
#[tool]
async fn unsaid(ms: u64, #[arg(default)] panics: bool) {
    sleep(ms).await;
    assert!(!panics);
}

/// Take `ms`, alone.
#[tool(concurrency = "exclusive")]
async fn alone(ms: u64) {
    sleep(ms).await;
}

mod later {
    use super::*;

    /// Count, with state that the other tools do not need.
    #[tool(group = "counter")]
    pub async fn count(#[state] step: &u32, #[context] total: Snapshot<u32>) {
        let step = *step;
        total.update(move |total| *total += step);
    }

    /// Write a key of a group that others divide by path.
    #[tool(group = "fs", key = name)]
    pub async fn by_key(name: &str) -> usize {
        sleep(10).await;
        name.len()
    }
}

fn of(tools: impl IntoIterator<Item = Tool>) -> Registry {
    Registry::builder().tools(tools).build().unwrap()
}

fn view(session: &Session, names: &[&str]) -> Session {
    session.with_registry(&session.registry().select(names).unwrap()).unwrap()
}

fn undeclared() -> Session {
    with(module_path!()).state(2_u32).context(0_u32).build().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_view_shares_order_state_limits_and_events() {
    let session = builder().max_concurrency(2).build().unwrap();
    let (reader, mut events, origin) = (view(&session, &["read_back", "work"]), session.events(), Instant::now());
    let (_, seen) = tokio::join!(
        session.run([put("a", "1"), hold("w:x", 20)]),
        reader.run([get("a"), hold("w:y", 1), put("a", "2")])
    );
    assert_eq!((seen[0].text(), seen[2].status()), ("1", UnknownTool));
    assert_eq!(start_times(&mut events, origin), [0, 0, 50, 20]);
}

#[tokio::test]
async fn a_view_may_have_new_tools_if_the_session_has_what_they_need() {
    let counting = of([later::count_tool()]);
    let error = session().with_registry(&counting).unwrap_err();
    assert!(matches!(&error, BuildError::Missing { needs, .. } if needs.len() == 2), "{error}");
    let asking = of([unsaid_tool().approval(|_| true)]);
    let empty = Session::builder(&Registry::empty()).state(2_u32).context(0_u32).build().unwrap();
    assert!(empty.with_registry(&asking).unwrap_err().to_string().contains("approver"));

    empty.with_registry(&counting).unwrap().run(vec![call("count", json!({})); 2]).await;
    assert_eq!(*empty.context::<u32>().unwrap(), 4);
    assert_eq!(statuses(&empty.run([call("count", json!({}))]).await), [UnknownTool]);
}

#[tokio::test(start_paused = true)]
async fn a_view_confines_child_sessions_and_an_offer_does_not() {
    let (session, sneak) = (own().build().unwrap(), under("w:store", &[put("a", "1")]));
    let confined = view(&session, &["delegate", "read_back"]).run([sneak.clone()]).await;
    assert!(confined[0].text().contains("unknown tool") && !confined[0].text().contains("work"), "{confined:?}");
    assert_eq!(session.run([get("a")]).await[0].text(), "no such key");

    let agent = Agent::new(ScriptedModel::new().calls([sneak]).text("Done."), session.clone());
    agent.offer(|tool| tool.name() == "delegate").unwrap().ask("Go.").await.unwrap();
    assert_eq!(session.run([get("a")]).await[0].text(), "1");
}

#[tokio::test(start_paused = true)]
async fn a_key_and_a_path_in_one_group_conflict_across_views() {
    let session = session();
    let keyed = session.with_registry(&of([later::by_key_tool()])).unwrap();
    let (mut events, origin) = (session.events(), Instant::now());
    let by_key = |name| call("by_key", json!({ "name": name }));
    tokio::join!(session.run([hold("w:fs/src/a", 30)]), keyed.run([by_key("src/a"), by_key("other")]));
    assert_eq!(start_times(&mut events, origin), [0, 30, 30]);
}

#[tokio::test(start_paused = true)]
async fn each_execution_has_its_own_overlaps_in_one_order() {
    let session = undeclared();
    let [unsaid, alone] = ["unsaid", "alone"].map(|name| call(name, json!({ "ms": 10 })));
    let calls = [unsaid.clone(), hold("w:a", 10), hold("r:a", 10), hold("w:b", 10), unsaid.clone(), alone, unsaid];
    assert_eq!(starts(&session, calls.clone()).await, [0, 10, 20, 10, 30, 40, 50]);
    let with = |execution| session.with_execution(execution);
    assert_eq!(starts(&with(Execution::Sequential), calls.clone()).await, [0, 10, 20, 30, 40, 50, 60]);
    assert_eq!(starts(&with(Execution::Parallel), calls).await, [0, 0, 10, 0, 0, 20, 30]);

    let (careful, mut events, origin) = (with(Execution::Sequential), session.events(), Instant::now());
    tokio::join!(careful.run([hold("w:a", 10)]), session.run([hold("w:b", 10)]));
    assert_eq!(start_times(&mut events, origin), [0, 10]);
}

#[tokio::test(start_paused = true)]
async fn under_parallel_a_call_that_declares_nothing_is_still_exclusive_for_faults_and_nesting() {
    let registry = Registry::builder().tools(own().build().unwrap().registry().clone().iter().cloned());
    let session = own().build().unwrap().with_registry(&registry.tool(unsaid_tool()).build().unwrap()).unwrap();
    let open = session.with_execution(Execution::Parallel);
    let nested = open.run([under("w:store", &[call("unsaid", json!({ "ms": 1 }))])]).await;
    assert!(nested[0].text().starts_with("[\"denied"), "{nested:?}");

    let mut turn = open.turn();
    turn.submit(call("unsaid", json!({ "ms": 1, "panics": true })));
    sleep(5).await;
    turn.submit(get("a"));
    assert_eq!(turn.finish().await[1].status(), Skipped);
}

#[tokio::test]
async fn a_view_passes_the_policies_of_its_session() {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = asked.clone();
    let policy = move |call: CallHandle| {
        log.lock().unwrap().push(call.access().to_string());
        std::future::ready(if call.access().is_read_only() { Decision::allow() } else { Decision::deny("frozen") })
    };
    let session = Session::builder(&Registry::empty()).policy(policy).build().unwrap();
    let tools = [unsaid_tool(), alone_tool().fixed_access(Claim::read("a"))];
    let calls = ["unsaid", "alone"].map(|name| call(name, json!({ "ms": 0 })));
    assert_eq!(statuses(&session.with_registry(&of(tools)).unwrap().run(calls).await), [Denied, Done]);
    assert_eq!(asked.lock().unwrap().len(), 2);
}
