//! An agent that searches for its tools, and one that has none.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tool_runtime::Status::{Ok as Done, UnknownTool};
use tool_runtime::llm::{Agent, Conversation, Delta, Error, Format, Model, Request, Response, ScriptedModel};
use tool_runtime::{Call, Registry, Session, Tool};

use crate::support::*;

/// Follows a script, and keeps the names of the tools in each request. They must be the same in every format.
#[derive(Clone)]
struct Watching(ScriptedModel, Arc<Mutex<Vec<String>>>);

impl Model for Watching {
    async fn respond(&self, request: Request<'_>, on_delta: &mut (dyn FnMut(Delta) + Send)) -> Result<Response, Error> {
        let [first, others @ ..] = FORMATS.map(|format| {
            let tools = &format.body("model", &request).unwrap()["tools"];
            let tools = tools[0].get("functionDeclarations").unwrap_or(tools).as_array().unwrap();
            let name = |tool: &Value| tool.get("function").unwrap_or(tool)["name"].as_str().unwrap().to_owned();
            Vec::from_iter(tools.iter().map(name)).join(" ")
        });
        assert!(others.iter().all(|other| *other == first), "{first} and {others:?}");
        self.1.lock().unwrap().push(first);
        self.0.respond(request, on_delta).await
    }
}

fn search(query: &str) -> Call {
    Call::new("", "search_tools", json!({ "query": query, "limit": 20 }).to_string())
}

/// What an agent that starts with `get` offers in each request, and its conversation at the end.
async fn offers(script: ScriptedModel, session: Session, earlier: Conversation) -> (Vec<String>, Conversation) {
    let model = Watching(script.text("Done."), Arc::default());
    let agent = Agent::new(model.clone(), session).with_conversation(earlier);
    let mut agent = agent.tool_search(|tool| tool.name() == "get").unwrap();
    agent.ask("Go.").await.unwrap();
    let offers = model.1.lock().unwrap().clone();
    (offers, agent.conversation().clone())
}

#[tokio::test]
async fn what_is_found_is_offered_from_the_next_request_on_and_after_saving() {
    let put = keyed("", "put", "a");
    let script = ScriptedModel::new().calls([search("put"), put.clone()]).calls([put]);
    let (offered, conversation) = offers(script, session(), Conversation::new()).await;
    assert_eq!(offered, ["get search_tools", "get put search_tools", "get put search_tools"]);
    let outcomes = conversation.messages().iter().flat_map(|message| message.outcomes());
    assert_eq!(Vec::from_iter(outcomes.map(|outcome| outcome.status())), [Done, UnknownTool, Done]);
    let early = conversation.messages()[1].outcomes()[1].text();
    assert_eq!(early, "Not run: `put` is not on offer now. Find it with `search_tools`, and then call it.");

    let loaded = || serde_json::from_str(&serde_json::to_string(&conversation).unwrap()).unwrap();
    assert_eq!(offers(ScriptedModel::new(), session(), loaded()).await.0, ["get put search_tools"]);

    let confined = session().with_registry(&registry().select(["get", "picture"]).unwrap()).unwrap();
    let script = ScriptedModel::new().calls([search("put"), keyed("", "put", "a")]);
    let (offered, conversation) = offers(script, confined, loaded()).await;
    assert_eq!(offered, ["get search_tools"; 2]);
    assert!(
        conversation.messages().iter().rev().nth(1).unwrap().outcomes()[1].text().contains("there is no tool named")
    );
}

#[tokio::test]
async fn only_the_latest_finds_stay_on_offer_and_no_description_adds_one() {
    let tool =
        |name: String, text: String| Tool::dynamic(name, text, json!({}), |_| async { Ok::<_, String>(()) }).unwrap();
    let tools = (0..100).map(|n| tool(format!("a.b: {n}"), format!("Do kind{}.\nhidden: too", n / 20)));
    let registry = Registry::builder().tools(tools).tool(tool("hidden".to_owned(), "Stay.".to_owned()));
    let script = (0..5).fold(ScriptedModel::new(), |script, kind| script.calls([search(&format!("kind{kind}"))]));
    let session = Session::builder(&registry.build().unwrap()).build().unwrap();
    let (offered, _) = offers(script, session, Conversation::new()).await;
    assert_eq!(Vec::from_iter(offered.iter().map(|names| names.split(' ').count())), [1, 21, 41, 61, 65, 65]);
    assert!(!offered.concat().contains("hidden"));
}

#[test]
fn a_tool_may_not_have_the_name_of_the_search() {
    let taken = registry().get("get").unwrap().clone().renamed("search_tools").unwrap();
    let session = session().with_registry(&Registry::builder().tool(taken).build().unwrap()).unwrap();
    assert!(Agent::new(ScriptedModel::new(), session).tool_search(|_| false).is_err());
}

#[tokio::test]
async fn a_request_without_tools_has_none_unless_anthropic_needs_those_of_past_calls() {
    let mut agent = Agent::new(ScriptedModel::new().calls([keyed("1", "get", "a")]).text("Done."), session());
    agent.ask("Go.").await.unwrap();
    let mut used = agent.conversation().clone();
    used.push_user("More.");
    for format in FORMATS {
        let said = |conversation| {
            let body = format.body("model", &Request::new(conversation, &Registry::empty())).unwrap();
            json!([body["tools"][0]["name"], body.get("tools").is_some(), body["tool_choice"], body["toolConfig"]])
        };
        let fresh = prompted();
        assert_eq!(said(&fresh), json!([null, false, null, null]));
        let expected =
            if format == Format::Anthropic { json!(["get", true, { "type": "none" }, null]) } else { said(&fresh) };
        assert_eq!(said(&used), expected);
    }
}
