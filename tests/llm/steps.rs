//! What can happen between two steps.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tool_runtime::llm::{Agent, Conversation, Delta, Error, Model, Request, Response, ScriptedModel, Usage};
use tool_runtime::store::Store;
use tool_runtime::{Call, Registry, Resolution};

use crate::spans::Spans;
use crate::support::*;

fn two_puts() -> ScriptedModel {
    let [first, second] = ["a", "b"].map(|key| costing(10, "", [keyed("", "put", key)]));
    ScriptedModel::new().then(first).then(second).then(costing(30, "Done.", []))
}

/// Follows a script, and keeps the system prompt and the tools of each request.
#[derive(Clone)]
struct Watching(ScriptedModel, Arc<Mutex<Vec<String>>>);

impl Model for Watching {
    async fn respond(&self, request: Request<'_>, on_delta: &mut (dyn FnMut(Delta) + Send)) -> Result<Response, Error> {
        let words = request.system.into_iter().chain(request.registry.iter().map(|tool| tool.name()));
        self.1.lock().unwrap().push(Vec::from_iter(words).join(" "));
        self.0.respond(request, on_delta).await
    }
}

#[tokio::test]
async fn a_step_is_one_request_and_its_calls_and_a_run_has_one_span() {
    let ((spans, _guard), model, session) = (Spans::collect(), two_puts(), session());
    let mut agent = Agent::new(model.clone(), session.clone()).max_steps(1);
    agent.push("Go.");
    assert_eq!((agent.step().await.unwrap(), model.seen().len(), log(&session).len()), (None, 1, 1));
    agent.push("And b.");
    assert_eq!(agent.step().await.unwrap(), None);
    let reply = agent.step().await.unwrap().unwrap();
    assert_eq!((reply.text(), reply.usage()), ("Done.", Usage::new(50, 6)));
    assert_eq!(texts(&model.seen()[2]), ["Go.", "stored", "And b.", "stored"]);
    assert_eq!(spans.0.lock().unwrap()["invoke_agent"]["gen_ai.usage.input_tokens"], "50");

    let again = agent.step().await.unwrap().unwrap();
    assert_eq!((again.text(), again.usage(), model.seen().len()), ("Done.", Usage::default(), 3));
}

#[tokio::test]
async fn a_cancel_between_two_steps_ends_that_run_and_no_other() {
    let model = two_puts();
    let mut agent = Agent::new(model.clone(), session());
    agent.canceller().cancel();
    agent.push("Go.");
    agent.step().await.unwrap();
    agent.canceller().cancel();
    assert!(matches!(agent.step().await, Err(Error::Cancelled)) && model.seen().len() == 1);

    agent.step().await.unwrap();
    agent.end_run();
    agent.canceller().cancel();
    assert_eq!(agent.resume().await.unwrap().usage(), Usage::new(30, 2));
}

#[tokio::test]
async fn the_next_request_has_the_model_tools_and_system_prompt_that_were_set() {
    let (seen, session) = (Arc::default(), session());
    let [first, second] = [two_puts(), two_puts()].map(|script| Watching(script, Arc::clone(&seen)));
    let agent = Agent::new(first.clone(), session.clone()).system("One:");
    let mut agent = agent.offer(|tool| tool.name() != "picture").unwrap();
    agent.push("Go.");
    agent.step().await.unwrap();
    agent.set_model(second.clone());
    agent.set_system("Two:");
    agent.set_session(session.with_registry(&registry().select(["get", "picture"]).unwrap()).unwrap());
    agent.step().await.unwrap();
    agent.set_system("");
    agent.set_session(session.with_registry(&Registry::empty()).unwrap());
    agent.step().await.unwrap();
    assert_eq!(*seen.lock().unwrap(), ["One: get put", "Two: get", ""]);
    assert_eq!((first.0.seen().len(), second.0.seen().len(), log(&session)), (1, 2, vec!["put a".to_owned()]));
}

#[tokio::test]
async fn a_step_that_finishes_pending_calls_makes_no_request() {
    let model = two_puts();
    let mut agent = Agent::new(model.clone(), deferring());
    agent.push("Go.");
    assert!(matches!(agent.step().await, Err(Error::Awaiting { .. })));
    let id = agent.awaiting().next().unwrap().id().to_owned();
    agent.resolve(id, Resolution::approve()).await.unwrap();
    assert_eq!((agent.step().await.unwrap(), model.seen().len()), (None, 1));
    assert_eq!(texts(agent.conversation()), ["Go.", "stored"]);
}

#[tokio::test]
async fn a_journal_has_each_push_each_replaced_history_and_all_usage() {
    let (store, model) = (Store::memory(), two_puts());
    let open = async || Agent::new(model.clone(), session()).with_journal(store.open("chat").await.unwrap());
    let mut agent = open().await;
    agent.push("Go.");
    agent.step().await.unwrap();
    let mut shorter = Conversation::new();
    shorter.push_user("In short.");
    agent.set_conversation(shorter);
    agent.step().await.unwrap();
    agent.push("More.");
    agent.save().await.unwrap();
    drop(agent);

    let mut agent = open().await;
    assert_eq!(texts(agent.conversation()), ["In short.", "stored", "More."]);
    assert_eq!(agent.resume().await.unwrap().usage(), Usage::new(30, 2));
    drop(agent);
    let agent = open().await;
    assert_eq!(agent.step_usage(), [10, 10, 30].map(|input| Usage::new(input, 2)));
    assert_eq!(agent.usage(), Usage::new(50, 6));
}

#[tokio::test]
async fn a_refused_prompt_changes_nothing_and_is_told_once() {
    let mut agent = Agent::new(two_puts(), deferring());
    agent.ask("Go.").await.unwrap_err();
    let before = agent.conversation().clone();
    agent.push(" ");
    assert!(matches!(agent.step().await, Err(Error::InvalidRequest { .. })));
    assert!(matches!(agent.step().await, Err(Error::Awaiting { calls: 1, .. })));
    agent.push(" ");
    assert!(matches!(agent.ask("Fine.").await, Err(Error::InvalidRequest { .. })));
    assert_eq!(agent.conversation(), &before);
}

#[tokio::test]
async fn what_the_listener_has_failed_to_save_is_shown_again() {
    let saved = Arc::new(Mutex::new(Vec::new()));
    let (kept, mut is_full) = (saved.clone(), true);
    let mut agent = Agent::new(two_puts(), session()).on_change(move |conversation| {
        *kept.lock().unwrap() =
            if std::mem::take(&mut is_full) { Err("the disk is full")? } else { texts(conversation) };
        Ok(())
    });
    agent.push("Go.");
    assert!(agent.save().await.is_err() && agent.save().await.is_ok());
    assert_eq!(*saved.lock().unwrap(), ["Go."]);
}

#[tokio::test(start_paused = true)]
async fn the_listener_sees_the_results_that_a_dropped_step_had() {
    let calls = [keyed("1", "get", "a"), Call::new("2", "put", r#"{"key":"a","ms":5000}"#)];
    let (keep, kept) = tokio::sync::watch::channel(Conversation::new());
    let agent = Agent::new(ScriptedModel::new().calls(calls), session());
    let mut agent = agent.on_change(move |conversation| Ok(keep.send(conversation.clone())?));
    tokio::time::timeout(Duration::from_secs(1), agent.ask("Go.")).await.unwrap_err();
    assert_eq!(kept.borrow().messages()[1].outcomes()[0].text(), "value of a");
}
