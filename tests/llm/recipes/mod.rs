//! The recipes of the manual, each on a journal.

mod budget;
mod compaction;
mod ending;
mod fallback;
mod planning;
mod steer;

use serde_json::json;
use tool_runtime::llm::{Agent, Client, Error, Format, Model, ScriptedModel};
use tool_runtime::store::Store;
use tool_runtime::{Call, Registry, Session};

use crate::server::{Canned, Server};
use crate::support::*;

async fn open(store: &Store, model: impl Model, session: &Session) -> Agent {
    Agent::new(model, session.clone()).with_journal(store.open("chat").await.unwrap())
}

async fn prompted(store: &Store, model: impl Model, session: &Session) -> Agent {
    let mut agent = open(store, model, session).await;
    agent.push("Go.");
    agent
}

/// The nth step gets the nth key, and costs 10 n tokens of input.
fn gets(keys: &str) -> ScriptedModel {
    let steps = (1..).zip(keys.chars()).map(|(n, key)| costing(10 * n, "", [keyed("", "get", &key.to_string())]));
    steps.fold(ScriptedModel::new(), ScriptedModel::then).text("Done.")
}

#[test]
fn the_manual_shows_these_very_files() {
    let shown = include_str!("../../../docs/recipes.md").split("```").filter_map(|block| block.strip_prefix("rust\n"));
    let files = [
        include_str!("steer.rs"),
        include_str!("budget.rs"),
        include_str!("compaction.rs"),
        include_str!("fallback.rs"),
        include_str!("ending.rs"),
        include_str!("planning.rs"),
    ];
    assert_eq!(Vec::from_iter(shown), files);
}

#[tokio::test]
async fn a_message_that_comes_during_a_step_or_with_the_reply_is_answered() {
    let (model, (typed, mut inbox)) = (gets("a").text("Noted."), tokio::sync::mpsc::channel(2));
    let mut lines = ["Hurry.", "Thanks."].into_iter();
    let agent = prompted(&Store::memory(), model.clone(), &session()).await;
    let mut agent = agent.on_delta(move |_| {
        lines.next().into_iter().flat_map(|line| [" ", line]).for_each(|line| typed.try_send(line.into()).unwrap())
    });
    assert_eq!(steer::run(&mut agent, &mut inbox).await.unwrap().text(), "Noted.");
    assert_eq!(texts(&model.seen()[2]), ["Go.", "value of a", "Hurry.", "Done.", "Thanks."]);
}

#[tokio::test]
async fn a_budget_holds_across_a_restart() {
    let (store, model, session) = (Store::memory(), gets("abc"), session());
    assert_eq!(budget::run(&mut prompted(&store, model.clone(), &session).await, 30).await.unwrap(), None);
    let mut agent = open(&store, model.clone(), &session).await;
    agent.push("Well?");
    assert_eq!((budget::run(&mut agent, 30).await.unwrap(), model.seen().len()), (None, 2));
    assert_eq!(texts(&store.read("chat").await.unwrap().conversation().unwrap())[3], "Well?");
    assert_eq!(store.read("chat").await.unwrap().usage().unwrap().input_tokens, 30);
    assert_eq!(budget::run(&mut agent, 100).await.unwrap().unwrap().text(), "Done.");
    assert_eq!(log(&session), ["get a", "get b", "get c"]);
}

#[tokio::test]
async fn compaction_keeps_the_latest_calls_with_their_results() {
    let (store, summing) = (Store::memory(), ScriptedModel::new().text("a and b are known."));
    let mut writer = Agent::new(summing.clone(), Session::builder(&Registry::empty()).build().unwrap());
    compaction::run(&mut prompted(&store, gets("abcd"), &session()).await, &mut writer, 35).await.unwrap();
    assert_eq!(texts(&summing.seen()[0])[..3], ["Go.", "value of a", "value of b"]);
    let saved = store.read("chat").await.unwrap().conversation().unwrap();
    assert_eq!(texts(&saved), ["So far: a and b are known.", "value of c", "value of d", "Done."]);
}

#[tokio::test]
async fn another_provider_takes_over_once_and_no_call_runs_again() {
    let put = Canned::new(200, stream(Format::Anthropic, "", &[keyed("1", "put", "a")], false).concat());
    let first = Server::start([put, Canned::new(529, "overloaded")]).await;
    let second = Server::start([Canned::new(200, stream(Format::Gemini, "Done.", &[], false).concat())]).await;
    let (client, session) = (Client::new(Format::Anthropic, &first.url, "m").max_retries(0), session());
    let mut agent = prompted(&Store::memory(), client, &session).await;
    let reply = fallback::run(&mut agent, Client::new(Format::Gemini, &second.url, "m")).await.unwrap();
    assert_eq!((reply.text(), log(&session).len()), ("Done.", 1));
    assert!(history(&second.requests()[0].1)[2].to_string().contains("stored"));

    let down = || ScriptedModel::new().then(Err(Error::provider(503, "down")));
    let failed = fallback::run(&mut prompted(&Store::memory(), down(), &session).await, down()).await;
    assert!(matches!(failed, Err(Error::Provider { .. })));
}

#[tokio::test]
async fn a_valid_call_of_the_tool_ends_the_run_once_its_message_is_done() {
    let tools = Registry::builder().tools(registry().iter().cloned()).tool(ending::escalate_tool()).build().unwrap();
    let session = session().with_registry(&tools).unwrap();
    let [bad, good] =
        [json!({}), json!({ "reason": "fraud" })].map(|given| Call::new("", "escalate", given.to_string()));
    let model = ScriptedModel::new().calls([bad]).calls([good, keyed("", "put", "a")]);
    let ending = ending::run(&mut prompted(&Store::memory(), model, &session).await).await.unwrap();
    assert_eq!((&*ending, log(&session).len()), ("A person will take over: fraud", 1));
}

#[tokio::test]
async fn nothing_is_written_until_the_plan_is_accepted() {
    for (plan, reply, done) in [("Put b.", "Done.", &["get a", "put b"][..]), ("Burn it.", "Burn it.", &["get a"])] {
        let looking = ScriptedModel::new().calls([keyed("", "get", "a"), keyed("", "put", "a")]);
        let (model, session) = (looking.text(plan).calls([keyed("", "put", "b")]).text("Done."), session());
        let mut agent = prompted(&Store::memory(), model, &session).await;
        let given = planning::run(&mut agent, session.clone(), |plan| plan.starts_with("Put")).await.unwrap();
        assert_eq!(
            (given.text(), &log(&session)[..]),
            (reply, &Vec::from_iter(done.iter().map(|line| line.to_string()))[..])
        );
    }
}
