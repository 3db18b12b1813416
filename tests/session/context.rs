//! Snapshots, and the order in which their updates apply.

use serde_json::json;
use tool_runtime::{Call, CallHandle, EventKind, Execution, Session, Snapshot, Status, tool};

use crate::support::*;

#[derive(Clone, Default)]
struct Notes(String);

/// Return the notes, and add `text` after `ms`.
#[tool(access = access(claims))]
async fn note(#[context] notes: Snapshot<Notes>, claims: &str, text: String, ms: u64) -> Result<String, &'static str> {
    sleep(ms).await;
    let fails = text == "!";
    notes.update(move |notes| {
        assert_ne!(text, "?");
        notes.0 += &text;
    });
    sleep(5).await;
    if fails { Err("failed") } else { Ok(notes.0.clone()) }
}

/// Add a note through a sub-agent.
#[tool(concurrency = "read")]
async fn delegate_note(#[call] call: &CallHandle, text: &str) {
    call.session().run([add("read", text, 20)]).await;
}

fn add(claims: &str, text: &str, ms: u64) -> Call {
    call("note", json!({ "claims": claims, "text": text, "ms": ms }))
}

fn own() -> Session {
    with(module_path!()).context(Notes::default()).build().unwrap()
}

fn notes(session: &Session) -> String {
    session.context::<Notes>().unwrap().0.clone()
}

#[tokio::test(start_paused = true)]
async fn the_updates_of_a_batch_of_reads_apply_after_it_in_call_order() {
    let session = own();
    let calls = [
        add("read", "a", 30),
        add("read", "b", 20),
        add("read", "c", 10),
        add("exclusive", "X", 0),
        add("read", "d", 0),
    ];
    assert_eq!(texts(&session.run(calls).await), ["", "", "", "abc", "abcX"]);
    assert_eq!(notes(&session), "abcXd");
}

#[tokio::test(start_paused = true)]
async fn a_writer_updates_inline_and_a_reader_does_not() {
    for (claims, meanwhile) in [("w:a", "x"), ("read", "")] {
        let session = own();
        let mut turn = session.turn();
        turn.submit(add(claims, "x", 0));
        sleep(2).await;
        assert_eq!(notes(&session), meanwhile);
        turn.finish().await;
        assert_eq!(notes(&session), "x");
    }
}

#[tokio::test(start_paused = true)]
async fn a_context_orders_the_calls_that_take_it_and_no_others() {
    let session = own();
    let calls = [add("r:a", "a", 5), add("w:b", "b", 5), add("", "c", 5), hold("w:d", 5)];
    assert_eq!(starts(&session, calls).await, [0, 10, 20, 0]);
    assert_eq!(notes(&session), "abc");
}

#[tokio::test(start_paused = true)]
async fn an_unrelated_writer_does_not_apply_updates_out_of_order() {
    let session = own();
    session.run([add("r:a", "1", 30), add("r:a", "2", 0), hold("w:b", 10), hold("w:b", 10)]).await;
    assert_eq!(notes(&session), "12");
}

#[tokio::test(start_paused = true)]
async fn in_a_sequential_session_each_reader_sees_those_before() {
    let session = with(module_path!()).context(Notes::default()).execution(Execution::Sequential).build().unwrap();
    assert_eq!(texts(&session.run([add("read", "a", 0), add("read", "b", 0)]).await), ["", "a"]);
}

#[tokio::test(start_paused = true)]
async fn an_update_survives_a_failure_and_one_that_panics_spares_the_others() {
    let session = own();
    let outcomes = session.run([add("read", "!", 0), add("read", "?", 0), add("read", "z", 0)]).await;
    assert_eq!(statuses(&outcomes), [Status::Failed, Status::Ok, Status::Ok]);
    assert_eq!(notes(&session), "!z");
}

#[tokio::test(start_paused = true)]
async fn an_update_that_panics_leaves_the_outcome_that_the_events_have_shown() {
    for last in ["read", "exclusive"] {
        let session = own();
        let mut events = session.events();
        let outcomes = session.run([add("read", "?", 0), add(last, "z", 0)]).await;
        let shown = events.drain().filter_map(|event| match event.kind() {
            EventKind::Ended { outcome, .. } => Some(outcome.clone()),
            _ => None,
        });
        let shown = Vec::from_iter(shown);
        assert_eq!((statuses(&outcomes), texts(&outcomes)), (statuses(&shown), texts(&shown)));
    }
}

#[tokio::test(start_paused = true)]
async fn the_readers_of_a_sequential_streaming_turn_see_updates_that_stand_only_once_it_is_finished() {
    let through_child = |text| call("delegate_note", json!({ "text": text }));
    for (finished, expected) in [(true, "abcd"), (false, "")] {
        let session = with(module_path!()).context(Notes::default()).execution(Execution::Sequential).build().unwrap();
        let mut turn = session.streaming_turn();
        for call in [add("read", "a", 0), through_child("b"), add("read", "c", 0), add("read", "d", 0)] {
            turn.submit(call);
        }
        sleep(100).await;
        assert_eq!(notes(&session), "");
        if finished {
            assert_eq!(texts(&turn.finish().await), ["", "null", "ab", "abc"]);
        } else {
            drop(turn);
        }
        assert_eq!(notes(&session), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn the_exclusive_call_of_another_turn_applies_no_update_of_a_message_that_still_streams() {
    for (finished, expected) in [(true, "Xa"), (false, "X")] {
        let session = own();
        let mut turn = session.streaming_turn();
        turn.submit(add("read", "a", 0));
        assert_eq!(texts(&session.run([add("exclusive", "X", 0)]).await), [""]);
        if finished {
            turn.finish().await;
        } else {
            drop(turn);
        }
        assert_eq!(notes(&session), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_dropped_streaming_turn_discards_its_updates() {
    for (streaming, expected) in [(true, ""), (false, "a")] {
        let session = own();
        let mut turn = if streaming { session.streaming_turn() } else { session.turn() };
        turn.submit(add("read", "a", 0));
        sleep(2).await;
        drop(turn);
        sleep(10).await;
        assert_eq!(notes(&session), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn the_reads_of_a_sub_agent_stand_where_its_parent_does() {
    let session = own();
    session.run([call("delegate_note", json!({ "text": "a" })), add("read", "b", 0)]).await;
    assert_eq!(notes(&session), "ab");
}

#[tokio::test(start_paused = true)]
async fn a_retry_never_sees_the_updates_of_a_dropped_streaming_turn_that_is_still_winding_down() {
    let session = own();
    let mut turn = session.streaming_turn();
    for call in [add("read", "early", 0), add("r:a", "late", 20), hold("r:other", 500)] {
        turn.submit(call);
    }
    sleep(10).await;
    drop(turn);
    assert_eq!(texts(&session.run([add("w:b", "retry", 0)]).await), [""]);
    sleep(2000).await;
    assert_eq!(notes(&session), "retry");
}

/// Update the notes from a task that outlives the call.
#[tool(concurrency = "read")]
async fn note_later(#[context] notes: Snapshot<Notes>) {
    tokio::spawn(async move {
        sleep(10).await;
        notes.update(|notes| notes.0 += "late");
    });
}

#[tokio::test(start_paused = true)]
async fn an_update_that_comes_after_its_turn_is_not_lost() {
    let session = own();
    session.run([call("note_later", json!({}))]).await;
    sleep(20).await;
    assert_eq!(notes(&session), "late");
}

#[tokio::test(start_paused = true)]
async fn the_end_of_a_childs_turn_applies_none_of_its_parents_updates() {
    let session = own();
    session.run([add("read", "a", 50), add("read", "b", 0), call("delegate_note", json!({ "text": "c" }))]).await;
    assert_eq!(notes(&session), "abc");
}

/// Add each letter of `text` as a note of its own.
#[tool(concurrency = "read")]
async fn spell(#[context] notes: Snapshot<Notes>, text: &str) {
    text.chars().for_each(|letter| notes.update(move |notes| notes.0.push(letter)));
}

#[tokio::test(start_paused = true)]
async fn the_updates_of_one_reader_all_apply_in_their_order() {
    let session = own();
    session.run([call("spell", json!({ "text": "abc" }))]).await;
    assert_eq!(notes(&session), "abc");
}

/// Add a note through a sub-agent, whose turn is never finished or dropped.
#[tool(concurrency = "read")]
async fn leave_note(#[call] call: &CallHandle) {
    let mut turn = call.session().turn();
    turn.submit(add("read", "a", 0));
    sleep(20).await;
    std::mem::forget(turn);
}

#[tokio::test(start_paused = true)]
async fn the_updates_of_a_child_turn_that_is_left_open_come_before_its_parents_end() {
    let outcomes = own().run([call("leave_note", json!({})), add("exclusive", "X", 0)]).await;
    assert_eq!(outcomes[1].text(), "a");
}
