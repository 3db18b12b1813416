//! An agent that pauses for a resolution, with nothing but its saved conversation.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tool_runtime::ResolveError::{AlreadyResolved, UnknownCall};
use tool_runtime::Status::{Cancelled, Denied, Interrupted, Pending, Skipped};
use tool_runtime::llm::{Agent, Conversation, Error, Format, Response, RunEvent, ScriptedModel};
use tool_runtime::{Call, Resolution, Session, Status};

use crate::support::*;

const OK: Status = Status::Ok;

fn calls() -> [Call; 3] {
    [keyed("1", "get", "a"), keyed("2", "put", "a"), keyed("3", "get", "a")]
}

/// A paused agent, and the id that awaits.
async fn paused(model: ScriptedModel, session: &Session) -> (Agent, String) {
    let mut agent = Agent::new(model, session.clone());
    assert!(matches!(agent.ask("Go.").await, Err(Error::Awaiting { .. })));
    let id = agent.awaiting().next().unwrap().id().to_owned();
    (agent, id)
}

fn saved(conversation: &Conversation) -> (Value, Conversation) {
    let json = serde_json::to_value(conversation).unwrap();
    let loaded: Conversation = serde_json::from_value(json.clone()).unwrap();
    assert_eq!(&loaded, conversation);
    (json["version"].clone(), loaded)
}

fn statuses(conversation: &Conversation) -> Vec<Status> {
    conversation.messages()[1].outcomes().iter().map(|outcome| outcome.status()).collect()
}

#[tokio::test]
async fn a_paused_conversation_goes_on_in_another_agent_and_is_then_of_version_1_again() {
    let (model, [before, after]) = (ScriptedModel::new().calls(calls()).text("Done."), [deferring(), deferring()]);
    let (agent, id) = paused(model.clone(), &before).await;
    let (version, conversation) = saved(agent.conversation());
    assert_eq!((version, statuses(&conversation)), (json!(2), vec![OK, Pending, Pending]));

    let mut agent = Agent::new(model.clone(), after.clone()).with_conversation(conversation);
    assert!(matches!(agent.resume().await, Err(Error::Awaiting { calls: 1, .. })) && model.seen().len() == 1);
    agent.resolve(&id, Resolution::edit(r#"{"key":"b"}"#)).await.unwrap();
    assert!(matches!(agent.resolve(&id, Resolution::approve()).await, Err(Error::Resolve(AlreadyResolved))));
    let mut agent = Agent::new(model.clone(), after.clone()).with_conversation(saved(agent.conversation()).1);
    assert_eq!(agent.resume().await.unwrap().text(), "Done.");
    assert_eq!([log(&before), log(&after)], [&["get a"][..], &["put b", "get a"]]);
    assert_eq!((saved(agent.conversation()).0, statuses(&model.seen()[1])), (json!(1), vec![OK; 3]));
    assert_eq!(agent.conversation().messages()[1].outcomes()[1].id(), id);
}

#[tokio::test(start_paused = true)]
async fn the_listener_sees_a_resumed_writer_as_interrupted_before_it_starts_and_can_stop_it() {
    let (session, seen) = (deferring(), Arc::new(Mutex::new(Vec::new())));
    let (agent, id) = paused(ScriptedModel::new().calls(calls()).text("Done."), &session).await;
    let (keep, tools, mut refusals) = (seen.clone(), session.clone(), 1);
    let mut agent = agent.on_change(move |conversation| {
        if statuses(conversation)[1] == Interrupted && std::mem::take(&mut refusals) > 0 {
            return Err("the disk is full".into());
        }
        keep.lock().unwrap().push((saved(conversation).1, log(&tools).len()));
        Ok(())
    });
    agent.resolve(&id, Resolution::approve()).await.unwrap();
    assert!(matches!(agent.resume().await, Err(Error::Other(_))));
    assert_eq!((statuses(agent.conversation()), log(&session).len()), (vec![OK, Pending, Pending], 1));
    agent.resume().await.unwrap();

    let seen = seen.lock().unwrap().clone();
    let (crashed, ran) = seen.iter().find(|(conversation, _)| statuses(conversation)[1] == Interrupted).unwrap();
    assert_eq!((*ran, &seen.last().unwrap().0), (1, agent.conversation()));
    let (model, session) = (ScriptedModel::new().text("Check."), deferring());
    Agent::new(model.clone(), session.clone()).with_conversation(crashed.clone()).resume().await.unwrap();
    assert_eq!((statuses(&model.seen()[0]), log(&session).len()), (vec![OK, Interrupted, Skipped], 0));
}

#[tokio::test]
async fn a_new_prompt_cancels_what_is_pending_and_keeps_what_was_resolved() {
    let locate = |id| Call::new(id, "locate", "{}");
    let calls = [keyed("1", "put", "a"), keyed("2", "get", "a"), locate("3"), locate("4"), locate("5")];
    let (model, session) = (ScriptedModel::new().calls(calls).text("Fine."), deferring());
    let (mut agent, id) = paused(model.clone(), &session).await;
    let ids = Vec::from_iter(agent.awaiting().map(|call| call.id().to_owned()));
    let mut events = agent.events();
    agent.resolve(&ids[2], Resolution::answer("Here.")).await.unwrap();
    agent.resolve(&ids[3], Resolution::deny("no")).await.unwrap();
    let denials = events.drain().map(|event| matches!(event, RunEvent::CallResolved { denied: true, .. }));
    assert_eq!(Vec::from_iter(denials), [false, true]);
    agent.ask("Never mind.").await.unwrap();
    assert_eq!(statuses(&model.seen()[1]), [Cancelled, Cancelled, Interrupted, OK, Denied]);
    assert!(matches!(agent.resolve(&id, Resolution::approve()).await, Err(Error::Resolve(AlreadyResolved))));
    assert_eq!((saved(agent.conversation()).0, log(&session).len()), (json!(1), 0));
}

#[tokio::test]
async fn a_late_approval_cannot_reach_a_call_that_the_model_gave_the_same_id() {
    let session = deferring();
    let (_, old) = paused(ScriptedModel::new().calls(calls()), &session).await;
    let (mut agent, new) = paused(ScriptedModel::new().calls(calls()), &session).await;
    for id in [&*old, "2"] {
        assert!(matches!(agent.resolve(id, Resolution::approve()).await, Err(Error::Resolve(UnknownCall))));
    }
    let recent: Conversation = agent.conversation().messages().iter().skip(1).cloned().collect();
    assert_eq!(Vec::from_iter(recent.awaiting().map(Call::id)), [new]);
}

#[tokio::test]
async fn its_own_provider_gets_the_message_back_with_the_ids_that_it_gave() {
    for format in FORMATS {
        let response = decode(format, &stream(format, "", &[keyed("own_id", "put", "a")], false).concat()).unwrap();
        let mut unpaused = Agent::new(ScriptedModel::new().then(Ok(response.clone())).text("Done."), session());
        unpaused.ask("Go.").await.unwrap();

        let (mut agent, id) = paused(ScriptedModel::new().then(Ok(response)).text("Done."), &deferring()).await;
        agent.resolve(&id, Resolution::approve()).await.unwrap();
        agent.resume().await.unwrap();
        let conversation = saved(agent.conversation()).1;
        assert_eq!(body(format, &conversation), body(format, unpaused.conversation()), "{format}");
        assert!(format == Format::Anthropic || body(Format::Anthropic, &conversation).to_string().contains(&id));
    }
}

#[tokio::test(start_paused = true)]
async fn a_dropped_resume_keeps_what_awaits_and_a_cancel_ends_it() {
    let slow = Call::new("1", "put", r#"{"key":"a","ms":5000}"#);
    for (cancels, expected) in [(false, [Interrupted, Pending]), (true, [Interrupted, Interrupted])] {
        let session = deferring();
        let (mut agent, id) =
            paused(ScriptedModel::new().calls([slow.clone(), Call::new("2", "locate", "{}")]), &session).await;
        agent.resolve(&id, Resolution::approve()).await.unwrap();
        let canceller = agent.canceller();
        let cancel = async {
            tokio::time::sleep(Duration::from_millis(10)).await;
            cancels.then(|| canceller.cancel());
        };
        let (ended, ()) = tokio::join!(tokio::time::timeout(Duration::from_secs(2), agent.resume()), cancel);
        assert_eq!(ended.map(|ended| matches!(ended, Err(Error::Cancelled))).ok(), cancels.then_some(true));
        assert_eq!(statuses(&saved(agent.conversation()).1), expected);
        assert_eq!(matches!(agent.resume().await, Err(Error::Awaiting { .. })), !cancels);
        assert_eq!(log(&session), ["put a"]);
    }
}

#[tokio::test]
async fn pending_outcomes_from_another_loop_are_saved_and_never_run() {
    let (session, mut conversation) = (deferring(), prompted());
    conversation.push_response(&Response::new("", calls()));
    conversation.set_outcomes(session.run(calls()).await);
    let (model, (version, conversation)) = (ScriptedModel::new().text("Done."), saved(&conversation));
    Agent::new(model.clone(), session).with_conversation(conversation).resume().await.unwrap();
    assert_eq!((version, statuses(&model.seen()[0])), (json!(2), vec![OK, Cancelled, Cancelled]));
}

#[tokio::test]
async fn finishing_pending_calls_costs_none_of_the_steps_that_are_allowed() {
    let (agent, id) = paused(ScriptedModel::new().calls(calls()).text("Done."), &deferring()).await;
    let mut agent = agent.max_steps(1);
    agent.resolve(id, Resolution::approve()).await.unwrap();
    assert_eq!(agent.resume().await.unwrap().text(), "Done.");
}

#[tokio::test]
async fn an_outcome_takes_the_id_of_its_call_and_leaves_its_repairs_behind() {
    let (mut conversation, quoted) = (prompted(), |id| [Call::new(id, "put", r#"{"key":"a","ms":"0"}"#)]);
    conversation.push_response(&Response::new("", quoted("own")));
    conversation.set_outcomes(session().run(quoted("other")).await);
    assert_eq!(saved(&conversation).1.messages()[1].outcomes()[0].id(), "own");
}
