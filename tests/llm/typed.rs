//! Replies of a type.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tool_runtime::Resolution;
use tool_runtime::llm::{Agent, Client, Error, Format, Quirk, Response, ScriptedModel, StopReason, ToolChoice};

use crate::server::{Canned, Server};
use crate::support::*;

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct City {
    city: String,
    country: String,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Plan {
    #[schemars(range(max = 9))]
    #[serde(alias = "nights")]
    days: u8,
    note: Option<String>,
    #[serde(default)]
    then: Vec<Plan>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Yes,
    Later { days: u8 },
}

const OSLO: &str = r#"{"city":"Oslo","country":"Norway"}"#;

async fn read<T: DeserializeOwned + JsonSchema>(reply: &str) -> T {
    let read = Agent::new(ScriptedModel::new().text(reply), session()).ask_for("Go.").await;
    read.unwrap_or_else(|error| panic!("{reply}: {error}"))
}

/// The requests of a run in which the model makes a call, and then gives `reply`.
async fn requests<T: DeserializeOwned + JsonSchema>(
    format: Format,
    set: fn(Client) -> Client,
    reply: &str,
) -> Vec<Value> {
    let messages = [stream(format, "", &[keyed("1", "put", "a")], false), stream(format, reply, &[], false)];
    let server = Server::start(messages.map(|message| Canned::new(200, message.concat()))).await;
    let (client, session) = (set(Client::new(format, &server.url, "m")), session());
    let mut agent = Agent::new(client, session.clone()).system("Be brief.").tool_choice(ToolChoice::Required);
    agent.ask_for::<T>("Go.").await.unwrap();
    assert_eq!(log(&session), ["put a"]);
    server.requests().into_iter().map(|(_, body)| body).collect()
}

/// The fields of a request that hold the reply to a schema, without the name of that and its words.
fn structured(body: &Value) -> Option<Value> {
    fn bare(value: &Value) -> Value {
        let Value::Object(fields) = value else { return value.clone() };
        let is_kept = |key: &&String| !["name", "title", "description", "responseModalities"].contains(&key.as_str());
        fields.keys().filter(is_kept).map(|key| (key.clone(), bare(&fields[key]))).collect()
    }
    let keys = ["response_format", "text", "output_config", "generationConfig"];
    keys.into_iter().find_map(|key| Some(json!({ key: bare(body.get(key)?) })))
}

#[tokio::test]
async fn each_format_has_its_own_structured_output_beside_the_tools() {
    let properties = json!({ "city": { "type": "string" }, "country": { "type": "string" } });
    let schema = json!({ "type": "object", "properties": properties, "required": ["city", "country"], "additionalProperties": false });
    let expected = [
        json!({ "response_format": { "type": "json_schema", "json_schema": { "strict": true, "schema": schema } } }),
        json!({ "text": { "format": { "type": "json_schema", "strict": true, "schema": schema } } }),
        json!({ "output_config": { "format": { "type": "json_schema", "schema": schema } } }),
        json!({ "generationConfig": { "responseMimeType": "application/json", "responseJsonSchema": schema } }),
    ];
    for (format, expected) in FORMATS.into_iter().zip(expected) {
        for body in requests::<City>(format, |client| client, OSLO).await {
            assert_eq!((structured(&body), body["tools"].is_array()), (Some(expected.clone()), true), "{format}");
        }
    }
}

#[tokio::test]
async fn where_a_provider_cannot_hold_the_schema_it_follows_the_system_prompt() {
    let recursive = requests::<Plan>(Format::Anthropic, |client| client, r#"{"days":1}"#).await;
    let asked =
        requests::<Plan>(Format::OpenAiChat, |client| client.quirk(Quirk::ReplySchemaInPrompt), r#"{"days":1}"#).await;
    for body in recursive.iter().chain(&asked) {
        let text = body.to_string();
        assert!(
            structured(body).is_none() && text.contains(r"Be brief.\n\nYour final reply") && text.contains("maximum"),
            "{text}"
        );
    }
}

#[tokio::test]
async fn a_reply_as_models_write_it_is_read_as_a_clean_one() {
    let clean = Plan { days: 3, note: None, then: Vec::new() };
    for reply in [
        r#"{"days":3}"#,
        r#"{"nights":3}"#,
        r#" {"days":"3","note":null,"then":null}"#,
        "```json\n{\"days\": 3.0}\n```",
        "Here it is:\n```\n{\"days\": 3}\n```\nEnjoy!",
    ] {
        assert_eq!(read::<Plan>(reply).await, clean);
    }
    assert_eq!(read::<Plan>(r#"{"days":3,"note":"```1```"}"#).await.note.unwrap(), "```1```");
}

#[tokio::test]
async fn a_type_that_is_no_object_is_read_with_or_without_its_wrapper() {
    for reply in [r#"{"value":[1,2]}"#, "[1, 2]", "```json\n[1,\"2\"]\n```"] {
        assert_eq!(read::<Vec<u8>>(reply).await, [1, 2]);
    }
    for reply in [r#"{"value":"yes"}"#, r#""yes""#, "yes"] {
        assert_eq!(read::<Verdict>(reply).await, Verdict::Yes);
    }
    assert_eq!(read::<BTreeMap<String, u8>>(r#"{"a":1}"#).await, [("a".to_owned(), 1)].into());
    assert_eq!(read::<Verdict>(r#"{"later":{"days":2}}"#).await, Verdict::Later { days: 2 });
    assert_eq!((read::<bool>("true").await, read::<Option<u8>>(r#"{"value":null}"#).await), (true, None));
    assert_eq!(read::<Vec<Plan>>(r#"[{"days":1,"then":[{"days":2}]}]"#).await[0].then[0].days, 2);
}

#[tokio::test]
async fn the_model_is_told_what_is_wrong_twice_and_then_the_caller_is() {
    let cut = Response::new(r#"{"days":1}"#, []).with_stop_reason(StopReason::Length);
    let model =
        ScriptedModel::new().text(r#"{"days":10,"noet":""}"#).then(Ok(cut)).text("Three.").text(r#"{"days":3}"#);
    let mut agent = Agent::new(model.clone(), session());
    let error = agent.ask_for::<Plan>("Go.").await.unwrap_err();
    assert!(matches!(error, Error::InvalidReply { .. }) && error.to_string().contains("one JSON object"), "{error}");
    let told = texts(&model.seen()[2]);
    assert!(
        ["days", "9", "`note`"].iter().all(|part| told[2].contains(part)) && told[4].contains("cut off"),
        "{told:?}"
    );
    assert_eq!(agent.resume_for::<Plan>().await.unwrap().days, 3);

    let refusal = Response::new("I cannot.", []).with_stop_reason(StopReason::Refusal);
    let refused = Agent::new(ScriptedModel::new().then(Ok(refusal)), session()).ask_for::<String>("Go.").await;
    assert!(refused.unwrap_err().to_string().ends_with("a refusal: I cannot."));
}

#[tokio::test]
async fn a_typed_run_goes_on_after_a_pause_and_gives_its_reply_again() {
    let model = ScriptedModel::new().calls([keyed("1", "put", "a")]).text(OSLO);
    let mut agent = Agent::new(model, deferring());
    assert!(matches!(agent.ask_for::<City>("Go.").await, Err(Error::Awaiting { .. })));
    let id = agent.awaiting().next().unwrap().id().to_owned();
    agent.resolve(id, Resolution::approve()).await.unwrap();
    for _ in 0..2 {
        assert_eq!(agent.resume_for::<City>().await.unwrap(), serde_json::from_str(OSLO).unwrap());
    }
}

#[tokio::test]
async fn a_reply_is_not_repaired_in_a_session_that_repairs_no_arguments() {
    let exact = tool_runtime::Session::builder(&tool_runtime::Registry::empty()).repairs(false).build().unwrap();
    let model = ScriptedModel::new().text(r#"{"days":"1"}"#).text(r#"{"days":2}"#);
    assert_eq!(Agent::new(model, exact).ask_for::<Plan>("Go.").await.unwrap().days, 2);
}

#[tokio::test]
async fn words_around_a_string_are_not_taken_for_it() {
    for reply in [r#"Here it is: {"value":"Paris"}"#, "```\nParis\n```"] {
        let mut agent = Agent::new(ScriptedModel::new().text(reply).text("Paris"), session());
        assert_eq!(agent.ask_for::<String>("Go.").await.unwrap(), "Paris");
    }
}

#[tokio::test]
async fn a_correction_forces_no_call_even_in_a_later_run() {
    let format = Format::OpenAiChat;
    let canned = |text, calls: &[_]| Canned::new(200, stream(format, text, calls, false).concat());
    let script = [canned("", &[keyed("1", "put", "a")]), canned("No.", &[]), Canned::new(400, "no"), canned(OSLO, &[])];
    let server = Server::start(script).await;
    let mut agent = Agent::new(Client::new(format, &server.url, "m"), session()).tool_choice(ToolChoice::Required);
    agent.ask_for::<City>("Go.").await.unwrap_err();
    agent.resume_for::<City>().await.unwrap();
    let forced = server.requests().into_iter().map(|(_, body)| body["tool_choice"] == "required");
    assert_eq!(Vec::from_iter(forced), [true, false, false, false]);
}

/// The keys of `value`, down to a schema.
fn outline(value: &Value) -> Value {
    match value {
        Value::Object(fields) if fields.contains_key("properties") => json!("a schema"),
        Value::Object(fields) => fields.iter().map(|(key, value)| (key.clone(), outline(value))).collect(),
        Value::Bool(_) => json!("a flag"),
        other => other.clone(),
    }
}

#[tokio::test]
#[ignore = "needs the public test data"]
async fn our_structured_output_has_the_shape_of_one_that_each_provider_accepted() {
    let accepted = accepted_requests();
    for format in FORMATS {
        let ours = outline(&structured(&requests::<City>(format, |client| client, OSLO).await[0]).unwrap());
        let theirs =
            accepted.iter().filter(|(own, feature, _)| *own == format.to_string() && feature == "structured_output");
        let theirs = Vec::from_iter(theirs.filter_map(|(.., request)| Some(outline(&structured(&request["body"])?))));
        assert!(theirs.contains(&ours), "{ours} is not among {theirs:?}");
    }
}
