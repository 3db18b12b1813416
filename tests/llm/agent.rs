//! The loop, with a scripted model.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tool_runtime::Status::{self, Cancelled, Interrupted, Ok as Done};
use tool_runtime::llm::{
    Agent, Conversation, Delta, Error, Model, Request, Response, ScriptedModel, StopReason, ToolChoice, Usage,
};
use tool_runtime::{Call, CallHandle, Registry, Session, tool};

use crate::support::*;

fn statuses(conversation: &Conversation) -> Vec<Status> {
    conversation.messages().iter().flat_map(|message| message.outcomes()).map(|outcome| outcome.status()).collect()
}

/// At 10 ms, the first has ended, the second is running and the third is queued.
fn three_writes(second_ms: u64) -> ScriptedModel {
    let slow = Call::new("2", "put", format!(r#"{{"key":"b","ms":{second_ms}}}"#));
    ScriptedModel::new().calls([keyed("1", "put", "a"), slow, keyed("3", "put", "c")]).text("Done.")
}

#[tokio::test]
async fn it_runs_calls_until_there_is_a_reply_and_sums_the_usage() {
    let step = |response: Response| Ok(response.with_usage(Usage::new(10, 2)));
    let first = Response::new("Looking.", [keyed("c", "put", "a"), keyed("c", "get", "a"), keyed("", "fetch", "a")]);
    let model = ScriptedModel::new()
        .then(step(first))
        .then(step(Response::new("Done.", [])))
        .then(step(Response::new("Again.", [])));
    let session = session();
    let (mut events, mut agent) = (session.events(), Agent::new(model.clone(), session));
    let reply = agent.ask("Go.").await.unwrap();
    assert!(events.drain().any(|event| event.call().id() == "call00002"), "tools see the mended id");
    assert_eq!((reply.text(), reply.usage(), reply.stop_reason()), ("Done.", Usage::new(20, 4), StopReason::End));
    assert_eq!(statuses(&model.seen()[1]), [Done, Done, Status::UnknownTool]);
    assert_eq!(
        Vec::from_iter(model.seen()[1].messages()[1].outcomes().iter().map(|outcome| outcome.id())),
        ["c", "call00002", "call00003"]
    );
    agent.ask("More.").await.unwrap();
    assert_eq!((agent.usage(), agent.conversation().messages().len()), (Usage::new(30, 6), 5));
    assert!(matches!(agent.ask(" ").await, Err(Error::InvalidRequest { .. })));
}

#[tokio::test]
async fn text_cut_off_is_a_reply_and_a_pause_is_not() {
    let stopped = |text, reason| Ok(Response::new(text, []).with_stop_reason(reason));
    let model =
        ScriptedModel::new().then(stopped("Once ", StopReason::Paused)).then(stopped("upon", StopReason::Length));
    let reply = Agent::new(model, session()).ask("Go.").await.unwrap();
    assert_eq!((reply.text(), reply.stop_reason()), ("Once upon", StopReason::Length));
}

#[tokio::test]
async fn it_goes_on_after_the_step_limit_or_an_error_without_running_a_call_twice() {
    let (model, session) = (
        ScriptedModel::new().calls([keyed("1", "put", "a")]).then(Err(Error::provider(429, "busy"))).text("Done."),
        session(),
    );
    let mut agent = Agent::new(model, session.clone()).max_steps(1);
    assert!(matches!(agent.ask("Go.").await, Err(Error::StepLimit { steps: 1, .. })));
    assert!(agent.resume().await.unwrap_err().is_retryable());
    assert_eq!(agent.resume().await.unwrap().text(), "Done.");
    assert_eq!((log(&session), statuses(agent.conversation())), (vec!["put a".to_owned()], vec![Done]));
}

#[tokio::test(start_paused = true)]
async fn a_cancel_leaves_one_truthful_outcome_for_each_call() {
    let session = session();
    let mut agent = Agent::new(three_writes(1000), session.clone());
    let canceller = agent.canceller();
    canceller.cancel();
    let cancel = async {
        tokio::time::sleep(Duration::from_millis(10)).await;
        canceller.cancel();
    };
    assert!(matches!(tokio::join!(agent.ask("Go."), cancel).0, Err(Error::Cancelled)));
    assert_eq!(statuses(agent.conversation()), [Done, Interrupted, Cancelled]);
    assert_eq!(agent.ask("Go on.").await.unwrap().text(), "Done.");
    assert_eq!(log(&session), ["put a", "put b"]);
}

#[tokio::test(start_paused = true)]
async fn a_dropped_future_does_the_same_and_a_late_result_is_still_kept() {
    for (second_ms, finally) in [(1000, Interrupted), (30, Done)] {
        let (model, session) = (three_writes(second_ms), session());
        let mut agent = Agent::new(model.clone(), session.clone());
        assert!(tokio::time::timeout(Duration::from_millis(10), agent.ask("Go.")).await.is_err());
        assert_eq!(statuses(agent.conversation()), [Done, Interrupted, Cancelled]);
        agent.ask("Go on.").await.unwrap();
        assert_eq!((statuses(&model.seen()[1]), log(&session).len()), (vec![Done, finally, Cancelled], 2));
    }
}

#[tokio::test]
async fn a_response_can_be_saved_before_its_writers_start() {
    let (session, seen) = (session(), Arc::new(Mutex::new(Vec::new())));
    let (watched, record) = (session.clone(), seen.clone());
    let model = ScriptedModel::new().calls([keyed("1", "put", "a")]).text("Done.");
    let mut agent = Agent::new(model, session).on_change(move |conversation| {
        record.lock().unwrap().push((statuses(conversation), log(&watched).len()));
        Ok(())
    });
    agent.ask("Go.").await.unwrap();
    assert_eq!(*seen.lock().unwrap(), [(vec![], 0), (vec![Interrupted], 0), (vec![Done], 1), (vec![Done], 1)]);
}

#[tokio::test]
async fn a_tool_that_is_not_on_offer_is_unknown() {
    let model = ScriptedModel::new().calls([keyed("1", "put", "a"), keyed("2", "functions.get", "a")]).text("Done.");
    let mut agent = Agent::new(model, session()).offer(|tool| tool.name() == "get").unwrap();
    agent.ask("Go.").await.unwrap();
    assert_eq!(statuses(agent.conversation()), [Status::UnknownTool, Done]);
    assert!(agent.conversation().messages()[1].outcomes()[0].text().ends_with("The tools are: get."));
}

/// Streams a call that its response then lacks, and notes each request's choice.
#[derive(Default)]
struct Fickle(Mutex<Vec<ToolChoice>>);

impl Model for Fickle {
    async fn respond(&self, request: Request<'_>, on_delta: &mut (dyn FnMut(Delta) + Send)) -> Result<Response, Error> {
        self.0.lock().unwrap().push(request.tool_choice);
        on_delta(Delta::Call(keyed("1", "put", "void")));
        Ok(Response::new("", (request.conversation.messages().len() == 1).then(|| keyed("1", "put", "real"))))
    }
}

#[tokio::test]
async fn the_response_overrules_the_deltas_and_a_call_is_forced_only_after_a_prompt() {
    let (model, session) = (Arc::new(Fickle::default()), session());
    Agent::new(model.clone(), session.clone()).tool_choice(ToolChoice::Required).ask("Go.").await.unwrap();
    assert_eq!(log(&session), ["put real"]);
    assert_eq!(*model.0.lock().unwrap(), [ToolChoice::Required, ToolChoice::Auto]);
}

struct Silent;

impl Model for Silent {
    async fn respond(&self, _: Request<'_>, _: &mut (dyn FnMut(Delta) + Send)) -> Result<Response, Error> {
        std::future::pending().await
    }
}

/// Ask a model that never answers.
#[tool]
async fn consult(#[call] call: &CallHandle) -> Result<String, Error> {
    Ok(Agent::new(Silent, call.session()).ask("Go.").await?.text().to_owned())
}

#[tokio::test(start_paused = true)]
async fn a_sub_agent_is_cancelled_with_its_parent() {
    let mut turn = Session::builder(&Registry::builder().tool(consult_tool()).build().unwrap()).build().unwrap().turn();
    turn.submit(Call::new("1", "consult", "{}"));
    turn.canceller().cancel();
    assert_eq!(turn.finish().await[0].text(), "the agent was cancelled");
}

#[tokio::test]
async fn writers_do_not_start_if_their_response_cannot_be_saved() {
    let (model, session) = (ScriptedModel::new().calls([keyed("1", "put", "a")]), session());
    let save =
        |conversation: &Conversation| if conversation.messages().len() < 2 { Ok(()) } else { Err("disk full".into()) };
    let mut agent = Agent::new(model, session.clone()).on_change(save);
    assert_eq!(agent.ask("Go.").await.unwrap_err().to_string(), "disk full");
    assert_eq!((statuses(agent.conversation()), log(&session).len()), (vec![Cancelled], 0));
}

#[tokio::test]
async fn resuming_a_finished_conversation_asks_nothing_and_its_calls_cannot_run_again() {
    let (model, session) = (ScriptedModel::new().calls([keyed("1", "put", "a")]).text("Done."), session());
    let mut agent = Agent::new(model, session.clone()).max_steps(2);
    agent.ask("Go.").await.unwrap();
    assert_eq!(agent.resume().await.unwrap().text(), "Done.");
    let recorded = agent.conversation().messages()[1].calls();
    assert_eq!(recorded, [keyed("1", "put", "a")]);
    assert_eq!((session.run(recorded.to_vec()).await[0].status(), log(&session).len()), (Status::Invalid, 1));
}

#[tokio::test]
async fn a_call_does_not_run_where_none_was_allowed() {
    let (model, session) = (ScriptedModel::new().calls([keyed("1", "put", "a")]).text("Done."), session());
    let mut agent = Agent::new(model, session.clone()).tool_choice(ToolChoice::None);
    agent.ask("Go.").await.unwrap();
    assert_eq!((statuses(agent.conversation()), log(&session).len()), (vec![Status::Invalid], 0));
}

#[tokio::test]
async fn outcomes_in_another_order_are_recorded_by_position_with_a_warning() {
    let response = Response::new("", [keyed("a", "get", "x"), keyed("b", "get", "y")]);
    let mut outcomes = session().run(response.calls().to_vec()).await;
    for warns in [false, true] {
        let ((logs, _guard), mut conversation) = (crate::spans::Spans::collect(), prompted());
        conversation.push_response(&response);
        conversation.set_outcomes(outcomes.clone());
        assert_eq!(conversation.messages()[1].outcomes()[0].text(), outcomes[0].text());
        assert_eq!(logs.0.lock().unwrap().contains_key("warnings"), warns);
        outcomes.reverse();
    }
}
