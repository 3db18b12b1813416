//! What the events of a run say, and in which order.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};
use tool_runtime::llm::{Agent, Client, Delta, Error, Response, RunEvent, ScriptedModel};
use tool_runtime::store::Store;
use tool_runtime::{Call, CallHandle, Claim, Registry, Resolution, Session, tool};

use crate::server::{Canned, Server};
use crate::support::*;

/// Ask a sub-agent.
#[tool(group = "store")]
async fn delegate(#[call] call: &CallHandle, key: String, #[arg(default)] ms: u64) -> String {
    call.progress(1.0, Some(2.0), "asking");
    let put = Call::new("", "put", json!({ "key": key, "ms": ms }).to_string());
    let reply = Agent::new(ScriptedModel::new().calls([put]).text("Put."), call.session()).ask("Go.").await;
    call.narrow(Claim::write("store").key(key)).unwrap();
    reply.unwrap().text().to_owned()
}

fn delegating() -> Session {
    let tools = Registry::builder().tools(registry().iter().cloned()).tool(delegate_tool()).build().unwrap();
    session().with_registry(&tools).unwrap()
}

/// Turns events into JSON, with a letter for each call and no times.
#[derive(Default)]
struct Reader(Vec<String>);

impl Reader {
    fn json(&mut self, events: impl Iterator<Item = RunEvent>) -> Vec<Value> {
        let read = |event: RunEvent| {
            let mut event = serde_json::to_value(event).unwrap();
            for (key, value) in event.as_object_mut().unwrap() {
                match (key.as_str(), value) {
                    ("id" | "parent" | "after", id @ Value::String(_)) => self.name(id),
                    ("behind", Value::Array(ids)) => ids.iter_mut().for_each(|id| self.name(id)),
                    ("time", time) if time.as_u64() > Some(1_700_000_000_000) => *time = json!(0),
                    _ => {}
                }
            }
            event
        };
        events.map(read).collect()
    }

    fn name(&mut self, id: &mut Value) {
        let known = self.0.iter().position(|known| known == id).unwrap_or(self.0.len());
        self.0.extend((known == self.0.len()).then(|| id.as_str().unwrap().to_owned()));
        *id = char::from(b'a' + known as u8).to_string().into();
    }

    /// The type of each event, with its call and how that or the run has ended.
    fn brief(&mut self, events: impl Iterator<Item = RunEvent>) -> String {
        let words = |event: &Value| {
            Vec::from_iter(["type", "id", "status", "reason"].iter().filter_map(|&key| event[key].as_str())).join(" ")
        };
        Vec::from_iter(self.json(events).iter().map(words)).join(", ")
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_is_told_in_the_json_that_the_manual_shows() {
    let calls = [keyed("", "put", "a"), keyed("", "get", "a")];
    let mut agent =
        Agent::new(ScriptedModel::new().then(costing(10, "", calls)).then(costing(20, "Done.", [])), session());
    let mut events = agent.events();
    agent.ask("Go.").await.unwrap();
    let shown = include_str!("../../docs/events.md").split("```").find_map(|block| block.strip_prefix("jsonl\n"));
    let shown = Vec::from_iter(shown.unwrap().lines().map(|line| line.parse::<Value>().unwrap()));
    let mut told = Reader::default().json(events.drain());
    let counts = told.iter_mut().flat_map(|event| event.as_object_mut().unwrap().values_mut());
    counts.filter_map(Value::as_object_mut).for_each(|usage| usage.retain(|_, count| *count != 0));
    assert!(told == shown, "{}", Vec::from_iter(told.iter().map(Value::to_string)).join("\n"));
    drop(agent);
    assert_eq!(events.recv().await, None);
}

#[tokio::test]
async fn what_a_retry_voids_is_taken_back_in_each_format() {
    for format in FORMATS {
        let [start, end] = stream(format, "Look.", &[keyed("1", "put", "a"), keyed("2", "put", "b")], false);
        let done = stream(format, "Done.", &[], false).concat();
        let server = Server::start([start.clone(), start + &end, done].map(|body| Canned::new(200, body))).await;
        let mut agent = Agent::new(Client::new(format, &server.url, "m").stream(true), session());
        let mut events = agent.events();
        agent.ask("Go.").await.unwrap();

        let told = Reader::default().json(events.drain());
        let (void, rest) = told.split_at(told.iter().position(|event| event["type"] == "restart").unwrap());
        let ids = |events: &[Value]| {
            BTreeSet::from_iter(events.iter().filter_map(|event| event["id"].as_str()).map(String::from))
        };
        assert!(!ids(void).is_empty() && ids(void).is_disjoint(&ids(rest)), "{format}: {told:?}");
        let all = |kind| {
            String::from_iter(
                rest.iter().filter(|event| event["type"] == kind).filter_map(|event| event["text"].as_str()),
            )
        };
        let expected = ["Look.Done.", r#"{"key":"a"}{"key":"b"}"#, "storedstored"];
        assert_eq!(["text", "arguments", "call_ended"].map(all), expected, "{format}");
    }
}

#[tokio::test]
async fn reasoning_and_fragments_are_shown_and_a_message_that_fails_is_void() {
    let fragment = Delta::Arguments { index: 0, name: "get".into(), text: r#"{"ke"#.into() };
    let script = ScriptedModel::new().then(Ok(Response::new("", [keyed("", "get", "a")]))).then(Err(Error::EndedEarly));
    let agent = Agent::new(Streaming(vec![Delta::Reasoning("Hm.".into()), fragment], script), session());
    let mut agent =
        agent.on_delta(|delta| assert!(matches!(delta, Delta::Call(_)), "a released listener sees {delta:?}"));
    let mut events = agent.events();
    agent.ask("Go.").await.unwrap_err();
    let told = Reader::default().json(events.drain());
    assert_eq!(Vec::from_iter(told[3..6].iter().map(|event| &event["text"])), ["Hm.", r#"{"ke"#, r#"y":"a"}"#]);
    let [.., void, ended] = &told[..] else { panic!() };
    let ending = json!([void["type"], ended["reason"], ended["message"], ended["retryable"]]);
    assert_eq!(ending, json!(["restart", "failed", "the stream ended early", true]));
}

#[tokio::test(start_paused = true)]
async fn a_call_keeps_its_id_across_a_pause_and_a_restart_and_ends_once() {
    let model = ScriptedModel::new().calls([keyed("", "put", "a"), keyed("", "get", "a")]).text("Done.");
    let (store, mut reader) = (Store::memory(), Reader::default());
    let open = async || Agent::new(model.clone(), deferring()).with_journal(store.open("chat").await.unwrap());
    let mut agent = open().await;
    let mut events = agent.events();
    agent.ask("Go.").await.unwrap_err();
    let message = "message_started, arguments a, call_queued a, arguments b, call_queued b, message_ended";
    let paused = format!("prompt, run_started, {message}, usage, call_awaiting a, run_ended paused");
    assert_eq!(reader.brief(events.drain()), paused);
    drop(agent);

    let mut agent = open().await;
    assert_eq!(
        reader.brief(agent.conversation().events()),
        format!("history_replaced, prompt, {message}, call_awaiting a")
    );
    let mut events = agent.events();
    agent.resolve(reader.0[0].clone(), Resolution::approve()).await.unwrap();
    agent.step().await.unwrap();
    agent.end_run();
    let ran = "call_started a, call_ended a ok, call_started b, call_ended b ok";
    let resumed = format!("call_resolved a, run_started, call_queued a, call_queued b, {ran}, run_ended stopped");
    assert_eq!(reader.brief(events.drain()), resumed);
}

#[tokio::test]
async fn a_new_prompt_ends_the_calls_that_were_pending() {
    let locate = Call::new("", "locate", "{}");
    let mut agent = Agent::new(ScriptedModel::new().calls([keyed("", "put", "a"), locate]), deferring());
    let (mut events, mut reader) = (agent.events(), Reader::default());
    agent.ask("Go.").await.unwrap_err();
    let told = reader.json(events.drain());
    assert_eq!(Vec::from_iter(told.iter().filter_map(|event| event["external"].as_bool())), [false, true]);
    agent.push("Never mind.");
    assert_eq!(reader.brief(events.drain()), "call_ended a cancelled, call_ended b interrupted, prompt");
    agent.set_conversation(prompted());
    assert_eq!(reader.brief(events.drain()), "history_replaced, prompt");
    assert!(matches!(prompted().events().next(), Some(RunEvent::HistoryReplaced { length: 1, .. })));
}

#[tokio::test(start_paused = true)]
async fn the_calls_of_a_sub_agent_are_told_and_those_of_another_agent_are_not() {
    let session = delegating();
    let mut agent = Agent::new(ScriptedModel::new().calls([keyed("", "delegate", "a")]).text("Done."), session.clone());
    let mut events = agent.events();
    let (_, reply) =
        tokio::join!(biased; session.run([Call::new("", "put", r#"{"key":"z","ms":5}"#)]), agent.ask("Go."));
    reply.unwrap();
    let mut told = Reader::default().json(events.drain());
    told.retain(|event| event["type"].as_str().unwrap().starts_with("call_"));
    let fields = ["type", "id", "parent", "behind", "after", "message", "claims"];
    let brief =
        |event: &Value| Value::from_iter(fields.iter().map(|&key| event[key].clone()).filter(|value| !value.is_null()));
    let expected = json!([
        ["call_queued", "a", ["b"], ["write store"]],
        ["call_started", "a", "b"],
        ["call_progress", "a", "asking"],
        ["call_queued", "c", "a", [], ["write store"]],
        ["call_started", "c"],
        ["call_ended", "c"],
        ["call_narrowed", "a", ["write store/a"]],
        ["call_ended", "a"],
    ]);
    assert_eq!(Value::from_iter(told.iter().map(brief)), expected);
}

#[tokio::test(start_paused = true)]
async fn after_a_dropped_step_each_call_has_ended_and_so_has_the_run() {
    for journal in [None, Some(Store::memory().open("chat").await.unwrap())] {
        let calls = [Call::new("", "delegate", r#"{"key":"a","ms":900}"#), keyed("", "get", "a")];
        let (has_journal, agent) = (journal.is_some(), Agent::new(ScriptedModel::new().calls(calls), delegating()));
        let mut agent = journal.into_iter().fold(agent, Agent::with_journal);
        let (mut events, mut reader) = (agent.events(), Reader::default());
        tokio::time::timeout(Duration::from_millis(10), agent.ask("Go.")).await.unwrap_err();
        tokio::time::sleep(Duration::from_secs(1)).await;
        let told = reader.brief(events.drain());
        assert!(told.ends_with("run_ended cancelled"), "{told}");
        agent.push("Never mind.");
        let told = told + &reader.brief(events.drain());
        let ends = ["a", "b", "c"].map(|id| told.matches(&format!("call_ended {id}")).count());
        assert_eq!(ends, [1; 3], "with a journal: {has_journal}; {told}");
    }
}
