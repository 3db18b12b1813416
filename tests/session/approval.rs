//! The approver and hooks.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio::time::Instant;
use tool_runtime::Status::{Cancelled, Denied, Failed, Ok as Done, Panicked};
use tool_runtime::{CallHandle, Decision, Hook, Output, Registry, Session, Status, tool};

use crate::support::*;

/// Write a value, with approval.
#[tool(group = "store", approval, timeout = "100ms")]
async fn guarded(#[state] store: &Store, #[arg(default = 1)] value: u32) {
    store.0.lock().unwrap().insert("k".to_owned(), value.to_string());
}

type Log = Arc<Mutex<Vec<String>>>;

struct Note(Log, String);

impl Drop for Note {
    fn drop(&mut self) {
        self.0.lock().unwrap().push(self.1.clone());
    }
}

/// Logs, and acts on the calls whose `then` is its name with an order.
struct Obedient(&'static str, Log);

impl Obedient {
    fn order(&self, call: &CallHandle) -> String {
        call.arguments()["then"]
            .as_str()
            .and_then(|then| then.strip_prefix(self.0))
            .unwrap_or_default()
            .trim()
            .to_owned()
    }
}

impl Hook for Obedient {
    async fn before(&self, call: &CallHandle) -> Decision {
        self.1.lock().unwrap().push(format!("{} before {}", self.0, call.access()));
        match self.order(call).as_str() {
            "deny" => Decision::deny("not today"),
            "answer" => Decision::answer("from the cache"),
            "panic before" => panic!("early"),
            _ => Decision::allow().hold(Note(self.1.clone(), format!("{} released", self.0))),
        }
    }

    async fn after(&self, call: &CallHandle, status: Status, output: &mut Output) {
        assert_ne!(self.order(call), "panic after");
        self.1.lock().unwrap().push(format!("{} after {status}", self.0));
        output.set_text(format!("{}({})", self.0, output.text()));
    }
}

fn hooked() -> (Session, Log) {
    let log = Log::default();
    (builder().hook(Obedient("outer", log.clone())).hook(Obedient("inner", log.clone())).build().unwrap(), log)
}

#[tokio::test(start_paused = true)]
async fn a_late_approval_holds_the_claim_and_is_not_charged_to_the_timeout() {
    for (allow, expected) in [(true, ["0", "null", "1"]), (false, ["0", "Not run: the call was denied: no", "0"])] {
        let approver = move |_| async move {
            sleep(500).await;
            if allow { Decision::allow() } else { Decision::deny("no") }
        };
        let session = with(module_path!()).approver(approver).build().unwrap();
        session.run([put("k", "0")]).await;
        assert_eq!(texts(&session.run([get("k"), call("guarded", json!({})), get("k")]).await), expected);
    }
}

#[tokio::test]
async fn the_approver_sees_what_the_function_gets_and_only_calls_that_need_it() {
    let seen = Arc::new(Mutex::new(Vec::<Value>::new()));
    let record = seen.clone();
    let approver = move |call: CallHandle| {
        record.lock().unwrap().push(json!([call.id(), call.tool().name(), call.arguments()]));
        async { Decision::allow() }
    };
    let calls =
        [call("functions.guarded", json!({ "value": "7" })), hold("", 0), call("guarded", json!({ "value": null }))];
    with(module_path!()).approver(approver).build().unwrap().run(calls).await;
    assert_eq!(
        *seen.lock().unwrap(),
        [json!(["id", "guarded", { "value": 7 }]), json!(["id", "guarded", { "value": 1 }])]
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_that_awaits_approval_takes_no_slot_and_can_be_cancelled() {
    let session = builder().max_concurrency(1).approver(|_| std::future::pending()).build().unwrap();
    let (origin, mut turn) = (Instant::now(), session.turn());
    turn.submit(hold_then("w:a", 1, "ask"));
    turn.submit(hold("w:b", 1));
    sleep(10).await;
    turn.canceller().cancel();
    assert_eq!((statuses(&turn.finish().await), origin.elapsed()), (vec![Cancelled, Done], millis(10)));
}

#[tokio::test]
async fn an_approver_that_panics_denies() {
    let session = builder().approver(|_| async { panic!("asleep") }).build().unwrap();
    let outcomes = session.run([hold_then("w:a", 0, "ask"), hold("w:a", 0)]).await;
    assert_eq!(statuses(&outcomes), [Denied, Done]);
    assert!(outcomes[0].text().ends_with("the approver panicked: asleep"));
}

#[test]
fn building_names_each_tool_that_lacks_something() {
    let registry = Registry::builder().tool(guarded_tool()).build().unwrap();
    assert_eq!(
        Session::builder(&registry).build().unwrap_err().to_string(),
        "the session lacks what its tools need: `.state(..)` with a `session::support::Store`, or `.state_arc(..)` with \
         an `Arc` of it (for `guarded`); an `.approver(..)` (for `guarded`)"
    );
}

#[tokio::test(start_paused = true)]
async fn hooks_nest_and_their_guards_last_as_long_as_the_claim() {
    let (session, log) = hooked();
    let outcomes = session.run([hold_then("w:a", 5, "fail"), hold("r:a", 5)]).await;
    assert_eq!((outcomes[0].status(), outcomes[0].text()), (Failed, "outer(inner(it failed))"));
    let expected = [
        "outer before write a",
        "inner before write a",
        "inner after failed",
        "outer after failed",
        "inner released",
        "outer released",
        "outer before read a",
    ];
    assert_eq!(log.lock().unwrap()[..7], expected);
}

#[tokio::test]
async fn a_hook_can_deny_or_answer_and_its_panic_is_contained() {
    let orders = ["inner deny", "inner answer", "outer answer", "inner panic before"];
    let outcomes = hooked().0.run(orders.map(|order| hold_then("w:a", 0, order))).await;
    assert_eq!(statuses(&outcomes), [Denied, Done, Done, Denied]);
    assert_eq!(
        texts(&outcomes)[..3],
        ["outer(Not run: the call was denied: not today)", "outer(from the cache)", "from the cache"]
    );

    let outcome = &hooked().0.run([hold_then("w:secret", 0, "inner panic after")]).await[0];
    assert_eq!(outcome.status(), Panicked);
    assert!(!outcome.text().contains("w:secret"));
}

#[tokio::test]
async fn a_policy_is_asked_before_the_approver_and_the_hooks_and_spares_them_what_it_refuses() {
    let log = Log::default();
    let noting = |who: &'static str| {
        let log = log.clone();
        move |call: CallHandle| {
            log.lock().unwrap().push(who.to_owned());
            let claims = call.arguments()["claims"].as_str().unwrap().to_owned();
            async move {
                assert_ne!(claims, format!("r:{who}"));
                if claims == format!("w:{who}") { Decision::deny("never") } else { Decision::allow() }
            }
        }
    };
    let session = builder().hook(Obedient("hook", log.clone())).approver(noting("approver"));
    let session = session.policy(noting("one")).policy(noting("two")).build().unwrap();
    let asked = async |claims, then| {
        let status = session.run([hold_then(claims, 0, then)]).await[0].status();
        let names = std::mem::take(&mut *log.lock().unwrap());
        (status, Vec::from_iter(names.iter().map(|line| line.split(' ').next().unwrap())).join(" "))
    };
    assert_eq!(asked("w:a", "ask").await, (Done, "one two approver hook hook hook".to_owned()));
    assert_eq!(asked("w:a", "ok").await, (Done, "one two hook hook hook".to_owned()));
    assert_eq!(asked("w:two", "ask").await, (Denied, "one two".to_owned()));
    assert_eq!(asked("r:one", "ask").await, (Denied, "one".to_owned()));
}

#[test]
fn a_decision_shows_its_ruling_and_nothing_that_it_holds() {
    assert_eq!(format!("{:?}", Decision::deny("no").hold("a key")), r#"Deny("no")"#);
}
