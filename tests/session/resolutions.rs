//! What becomes of a deferred call, whatever has changed during the pause.

use serde_json::{Value, json};
use tool_runtime::ResolveError::{AlreadyResolved, NotDeferred, UnknownCall};
use tool_runtime::Status::{Denied, Failed, Interrupted, Invalid, Pending, Skipped, UnknownTool};
use tool_runtime::{
    Call, CallHandle, Checkpoint, Claim, Decision, Execution, Hook, Output, Registry, RepairKind, Resolution,
    ResolveError, Session, Status, Tool,
};

use crate::support::*;

const OK: Status = Status::Ok;

fn ask(claims: &str) -> Call {
    hold_then(claims, 0, "ask")
}

fn locate() -> Call {
    Call::new("here", "locate", r#"{"zoom":"3"}"#)
}

fn with_locate(session: &Session) -> Session {
    let schema = json!({ "properties": { "zoom": { "type": "integer" } } });
    let tool = Tool::external("locate", "Ask the browser.", schema).unwrap().fixed_access(Claim::write("browser"));
    session
        .with_registry(&Registry::builder().tools(session.registry().iter().cloned()).tool(tool).build().unwrap())
        .unwrap()
}

async fn resolved(session: &Session, checkpoint: &Checkpoint, resolution: Resolution) -> Checkpoint {
    let mut checkpoint = checkpoint.clone();
    checkpoint.resolve(0, resolution).unwrap();
    let mut checkpoint = serde_json::from_value(serde_json::to_value(checkpoint).unwrap()).unwrap();
    advance(session, &mut checkpoint).await;
    checkpoint
}

#[tokio::test(start_paused = true)]
async fn each_resolution_ends_the_call_in_its_way_and_frees_those_behind() {
    let (lenient, strict) = (deferring(builder()), deferring(builder().skip_after_failure(true)));
    let checkpoint = paused(&lenient, [ask("w:a"), hold("r:a", 0)]).await;
    for (resolution, status, text, behind) in [
        (Resolution::approve(), OK, "w:a", OK),
        (Resolution::deny("too much"), Denied, "Not run: the call was denied: too much", Skipped),
        (Resolution::answer("by hand"), OK, "by hand", OK),
        (Resolution::fail("no line"), Failed, "no line", Skipped),
    ] {
        let ended = resolved(&lenient, &checkpoint, resolution.clone()).await;
        assert_eq!((statuses(ended.outcomes()), ended.outcomes()[0].text()), (vec![status, OK], text));
        assert_eq!(statuses(resolved(&strict, &checkpoint, resolution).await.outcomes()), [status, behind]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_does_not_await_a_resolution_takes_none() {
    let session = deferring(builder());
    let mut checkpoint = paused(&session, [ask("w:a"), ask("w:a"), hold("w:b", 0)]).await;
    checkpoint.resolve(0, Resolution::deny("no")).unwrap();
    let before = checkpoint.clone();
    let refusals = [0, 1, 2, 3].map(|position| checkpoint.resolve(position, Resolution::approve()).unwrap_err());
    assert_eq!(refusals, [AlreadyResolved, NotDeferred, AlreadyResolved, UnknownCall]);
    assert_eq!(checkpoint, before);
}

#[tokio::test(start_paused = true)]
async fn an_edit_is_validated_classified_and_told_to_the_model() {
    let policy = async |call: CallHandle| match call.arguments()["claims"] == "w:vault" {
        true => Decision::deny("not the vault"),
        false => Decision::allow(),
    };
    let session = deferring(builder().policy(policy));
    let checkpoint = paused(&session, [ask("w:a"), hold("r:b", 0), ask("w:c")]).await;
    let edit = async |claims: &str| resolved(&session, &checkpoint, Resolution::edit(ask(claims).arguments())).await;

    let edited = edit("w:c").await;
    assert_eq!((statuses(edited.outcomes()), awaiting(&edited)), (vec![OK, OK, Pending], vec![2]));
    let text = edited.outcomes()[0].text();
    assert!(text.contains(ask("w:c").arguments()) && text.ends_with("\nw:c"), "{text}");

    let overtaken = edit("w:b").await.outcomes()[0].clone();
    assert!(overtaken.status() == Invalid && overtaken.text().contains("which has run already"), "{overtaken:?}");
    assert_eq!(edit("w:vault").await.outcomes()[0].status(), Denied);
    let broken = resolved(&session, &checkpoint, Resolution::edit(r#"{"claims":7"#)).await.outcomes()[0].clone();
    assert!(broken.status() == Invalid && broken.text().contains("changed its arguments"), "{broken:?}");
}

#[tokio::test(start_paused = true)]
async fn an_edit_that_conflicts_with_an_earlier_pending_call_waits_for_it_and_stays_approved() {
    let session = deferring(builder());
    let mut checkpoint = paused(&session, [ask("w:a"), ask("w:b")]).await;
    checkpoint.resolve(1, Resolution::edit(ask("w:a").arguments())).unwrap();
    assert_eq!((advance(&session, &mut checkpoint).await, awaiting(&checkpoint)), (vec![Pending; 2], vec![0]));
    assert_eq!(statuses(resolved(&session, &checkpoint, Resolution::approve()).await.outcomes()), [OK, OK]);
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_is_gone_or_claims_more_never_runs_out_of_order() {
    let session = deferring(builder());
    let checkpoint = paused(&session, [ask("w:a"), put("k", "v")]).await;
    let only = |tool: Tool| session.with_registry(&Registry::builder().tool(tool).build().unwrap()).unwrap();
    let work = session.registry().get("work").unwrap().clone();
    let [gone, wider] = [work.clone().renamed("other").unwrap(), work.fixed_access(Claim::write("store"))].map(only);
    assert_eq!(statuses(resolved(&gone, &checkpoint, Resolution::approve()).await.outcomes()), [UnknownTool, OK]);
    assert_eq!(statuses(resolved(&wider, &checkpoint, Resolution::approve()).await.outcomes()), [Invalid, OK]);
}

#[tokio::test(start_paused = true)]
async fn calls_that_may_race_under_parallel_do_not_overtake_each_other() {
    let tool = Tool::dynamic("any", "Do it.", json!({}), async |_| Ok::<_, String>(())).unwrap();
    let registry = Registry::builder().tool(tool.approval(|arguments| arguments["ask"] == true)).build().unwrap();
    let session = deferring(Session::builder(&registry).execution(Execution::Parallel));
    let checkpoint = paused(&session, [true, false].map(|ask| call("any", json!({ "ask": ask })))).await;
    assert_eq!(statuses(checkpoint.outcomes()), [Pending, OK]);
    assert_eq!(statuses(resolved(&session, &checkpoint, Resolution::approve()).await.outcomes()), [OK, OK]);
}

struct Redact;

impl Hook for Redact {
    async fn after(&self, _: &CallHandle, _: Status, output: &mut Output) {
        output.set_text(output.text().replace("52.5", "***"));
    }
}

#[tokio::test(start_paused = true)]
async fn an_external_call_is_validated_handed_out_in_its_turn_and_answered_through_the_hooks() {
    let session = with_locate(&builder().hook(Redact).max_result_bytes(300).build().unwrap());
    let calls = [locate(), hold("r:browser", 0), locate(), Call::new("", "locate", r#"{"zoom":[]}"#)];
    let mut checkpoint = paused(&session, calls).await;
    assert_eq!(statuses(checkpoint.outcomes()), [Pending, Pending, Pending, Invalid]);
    assert_eq!(Vec::from_iter(checkpoint.awaiting()), [(0, &Call::new("here", "locate", r#"{"zoom":3}"#))]);
    for approval in [Resolution::approve(), Resolution::edit("{}")] {
        assert!(matches!(checkpoint.resolve(0, approval), Err(ResolveError::External)));
    }

    let answer = Output::new("at 52.5").with_image("image/png", [1, 2]);
    let answered = resolved(&session, &checkpoint, Resolution::answer(answer)).await;
    let outcome = &answered.outcomes()[0];
    assert_eq!((outcome.text(), outcome.images().len(), awaiting(&answered)), ("at ***", 1, vec![2]));
    assert_eq!(Vec::from_iter(outcome.repairs().iter().map(|repair| repair.kind())), [RepairKind::Unquoted]);
    assert!(resolved(&session, &checkpoint, Resolution::answer("x".repeat(999))).await.outcomes()[0].is_truncated());
}

#[tokio::test(start_paused = true)]
async fn a_call_that_was_handed_out_is_never_said_not_to_have_run_unless_it_is_denied() {
    let without = session();
    let session = with_locate(&without);
    let checkpoint = paused(&session, [locate(), hold("r:browser", 0)]).await;
    assert_eq!(advance(&without, &mut checkpoint.clone()).await, [Interrupted, Skipped]);
    assert_eq!(
        texts(resolved(&without, &checkpoint, Resolution::answer("here")).await.outcomes()),
        ["here", "r:browser"]
    );
    assert_eq!(statuses(resolved(&session, &checkpoint, Resolution::deny("no")).await.outcomes()), [Denied, OK]);

    let mut turn = session.turn();
    turn.submit(locate());
    turn.canceller().cancel();
    assert_eq!(statuses(&turn.finish().await), [Interrupted]);
}

/// Each copy of `value` with one member left out.
fn thinned(value: &Value) -> Vec<Value> {
    let inner: Vec<(Value, &Value)> = match value {
        Value::Object(all) => all.iter().map(|(key, inner)| (key.as_str().into(), inner)).collect(),
        Value::Array(all) => all.iter().enumerate().map(|(index, inner)| (index.into(), inner)).collect(),
        _ => Vec::new(),
    };
    let mut copies = Vec::new();
    for (place, inner) in inner {
        let mut copy = value.clone();
        copies.extend(place.as_str().and_then(|key| copy.as_object_mut()?.remove(key)).map(|_| copy));
        for thinner in thinned(inner) {
            let mut copy = value.clone();
            *copy.pointer_mut(&format!("/{}", place.to_string().trim_matches('"'))).unwrap() = thinner;
            copies.push(copy);
        }
    }
    copies
}

#[tokio::test(start_paused = true)]
async fn a_checkpoint_that_lacks_any_member_or_is_newer_is_refused_with_the_reason() {
    let session = with_locate(&deferring(builder()));
    let calls = [call("locate", json!({})), ask("w:a/b"), hold("r:a", 0), hold("w:c", 0), get("k").withheld(true)];
    let mut saved = serde_json::to_value(paused(&session, calls).await).unwrap();
    let error =
        |saved: Value| serde_json::from_value::<Checkpoint>(saved.clone()).expect_err(&saved.to_string()).to_string();
    let damaged = thinned(&saved);
    assert!(damaged.len() > 60);
    for saved in damaged.into_iter().chain([json!(null), json!([1]), json!({ "version": 0 })]) {
        assert!(error(saved).starts_with("the checkpoint is damaged"));
    }
    (saved["version"], saved["more"]) = (2.into(), true.into());
    assert!(error(saved).contains("format version 2"));
}
