//! What a session holds on to. It has a binary of its own, because it counts allocations.

use allocation_counter::measure;
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};
use tool_runtime::store::Store;
use tool_runtime::{Call, CallHandle, Checkpoint, Decision, Registry, Session, Status, Tool, tool};

/// Write one key.
#[tool(group = "store", key = key)]
async fn put(key: u32) {
    if key.is_multiple_of(1000) {
        tokio::task::yield_now().await;
    }
}

/// Hold everything for a moment.
#[tool]
async fn pause() {
    tokio::task::yield_now().await;
}

/// Take numbers.
#[tool]
async fn sum(numbers: Vec<u8>) -> usize {
    numbers.len()
}

/// Take words, under a constraint that needs the validator.
#[tool]
async fn labelled(#[schemars(regex(pattern = "^a"))] label: String, words: Vec<String>) -> usize {
    label.len() + words.len()
}

/// Fail in the middle of writing a file.
#[tool(group = "fs", path = path)]
async fn broken(path: &str) {
    // Unlike `panic!`, this prints nothing.
    std::panic::resume_unwind(Box::new("broken"));
}

/// Report progress, with messages of some length.
#[tool]
async fn chatter(#[call] call: &CallHandle, reports: u32, length: usize) {
    (0..reports).for_each(|done| call.progress(done.into(), None, "x".repeat(length)));
}

fn put_call(key: u32) -> Call {
    Call::new("", "put", format!(r#"{{"key":{key}}}"#))
}

fn setup() -> (Runtime, Registry) {
    (Builder::new_current_thread().enable_time().build().unwrap(), Registry::collect().unwrap())
}

/// The bytes that dropping `value` frees.
fn held<T>(value: T) -> i64 {
    -measure(|| drop(value)).bytes_current
}

#[test]
fn after_a_million_calls_on_distinct_keys_a_session_holds_no_more_than_a_new_one() {
    let (runtime, registry) = setup();
    let [new, used] = [(); 2].map(|()| Session::builder(&registry).build().unwrap());
    for turn in 0..1000 {
        let outcomes = runtime.block_on(used.run((0..1000).map(|n| put_call(turn * 1000 + n))));
        assert!(outcomes.iter().all(|outcome| outcome.status() == Status::Ok));
    }
    runtime.block_on(used.run([Call::new("", "pause", "{}")].into_iter().chain((0..10_000).map(put_call))));
    drop([used.turn(), used.turn(), used.turn()]);
    let (new, used) = (held(new), held(used));
    assert!(0 < used && used <= new && new < 2048, "{used} bytes against {new}");
}

#[test]
fn with_a_hundred_thousand_paused_turns_a_session_holds_no_more_than_a_new_one() {
    let (runtime, registry) = setup();
    let [new, used] =
        [(); 2].map(|()| Session::builder(&registry).policy(|_| async { Decision::defer() }).build().unwrap());
    let pause = |key| {
        let mut checkpoint = Checkpoint::new([put_call(key), put_call(key)]);
        runtime.block_on(used.advance(&mut checkpoint));
        checkpoint
    };
    let paused = Vec::from_iter((0..100_000).map(pause));
    let (new, used) = (held(new), held(used));
    assert!(0 < used && used <= new, "{used} bytes against {new}");
    assert!(paused.iter().all(|checkpoint| checkpoint.awaiting().count() == 1));
}

#[test]
fn after_turns_on_a_journal_or_side_by_side_a_session_holds_no_more_than_a_new_one() {
    let (runtime, registry) = setup();
    let [new, used] = [(); 2].map(|()| Session::builder(&registry).build().unwrap());
    runtime.block_on(async {
        let calls = [Call::new("", "pause", "{}")].into_iter().chain((0..100).map(put_call));
        Store::memory().open("").await.unwrap().advance(&used, "", calls).await.unwrap();
    });
    drop([used.turn(), used.turn(), used.turn()]);
    let (new, used) = (held(new), held(used));
    assert!(0 < used && used <= new, "{used} bytes against {new}");
}

#[test]
fn a_queued_call_takes_under_a_kibibyte() {
    let (runtime, registry) = setup();
    let _inside = runtime.enter();
    let mut turn = Session::builder(&registry).build().unwrap().turn();
    turn.submit(Call::new("", "pause", "{}"));
    let calls: Vec<_> = (0..8000).map(put_call).collect();
    let bytes = measure(|| calls.iter().for_each(|call| turn.submit(call.clone()))).bytes_current / 8000;
    assert!(bytes < 1024, "{bytes} bytes");
}

#[test]
fn a_dropped_subscription_holds_nothing() {
    let session = Session::builder(&setup().1).build().unwrap();
    drop(session.events());
    assert_eq!(measure(|| (0..10_000).for_each(|_| drop(session.events()))).bytes_current, 0);
}

#[test]
fn unread_progress_takes_bounded_memory() {
    let (runtime, registry) = setup();
    for (reports, length) in [(200_000, 1), (1000, 100_000)] {
        let session = Session::builder(&registry).build().unwrap();
        let _events = session.events();
        let call = Call::new("", "chatter", json!({ "reports": reports, "length": length }).to_string());
        let bytes = measure(|| drop(runtime.block_on(session.run([call])))).bytes_current;
        assert!(bytes < 4 << 20, "{bytes} bytes");
    }
}

#[test]
fn the_mark_of_a_faulted_writer_grows_with_the_length_of_its_path() {
    let (runtime, registry) = setup();
    let _inside = runtime.enter();
    let marked = |segments: usize| {
        let mut turn = Session::builder(&registry).build().unwrap().turn();
        let call = Call::new("", "broken", json!({ "path": "a/".repeat(segments) }).to_string());
        measure(|| turn.submit(call.clone())).bytes_current
    };
    let (short, long) = (marked(12), marked(120));
    assert!(long < 12 * short && long < 64 << 10, "{short} and {long} bytes");
}

#[test]
fn refusing_arguments_takes_memory_in_proportion_to_them() {
    let (runtime, registry) = setup();
    let session = Session::builder(&registry).build().unwrap();
    let peak = |arguments: String| {
        let call = Call::new("", "sum", arguments);
        measure(|| assert_eq!(runtime.block_on(session.run([call]))[0].status(), Status::Invalid)).bytes_max
    };
    let wrong = |count| json!({ "numbers": vec!["x"; count] }).to_string();
    peak(wrong(1));
    assert!(peak(wrong(1 << 17)) < 9 * peak(wrong(1 << 14)));
    assert!(peak(" ".repeat(17 << 20)) < 4096, "too long");
    assert!(peak(format!(r#"{{"numbers":{}"#, "[".repeat(1 << 20))) < 4096, "too deep");
}

#[test]
fn valid_arguments_are_read_without_building_a_value() {
    let (runtime, registry) = setup();
    let session = Session::builder(&registry).build().unwrap();
    let run = |call: Call| measure(|| assert_eq!(runtime.block_on(session.run([call]))[0].status(), Status::Ok));
    let numbers = Call::new("", "sum", json!({ "numbers": vec![1; 100_000] }).to_string());
    assert!(run(numbers).bytes_max < 400_000, "a `Value` takes 32 bytes a number");
    // As a `Value`, each of these strings would be one more allocation.
    let words = Call::new("", "labelled", json!({ "label": "a", "words": vec!["w"; 10_000] }).to_string());
    run(words.clone());
    assert!(run(words).count_total < 11_000);
}

#[test]
fn the_first_repair_takes_memory_in_proportion_to_a_recursive_schema() {
    let runtime = setup().0;
    let held = |types: usize| {
        let next = |n: usize| json!({ "$ref": format!("#/$defs/t{}", n % types) });
        let of = |n| json!({ "type": "object", "properties": { "size": { "type": "integer" }, "a": next(n + 1), "b": next(n * 7) } });
        let schema = json!({ "properties": { "root": next(0) }, "$defs": Value::from_iter((0..types).map(|n| (format!("t{n}"), of(n)))) });
        let tool = Tool::dynamic("tree", "Take a tree.", schema, async |_| Ok::<_, String>(())).unwrap();
        let session = Session::builder(&Registry::builder().tool(tool).build().unwrap()).build().unwrap();
        let call = Call::new("", "tree", r#"{"root":{"a":{"size":"1"}}}"#);
        measure(|| assert_eq!(runtime.block_on(session.run([call]))[0].repairs().len(), 1)).bytes_current
    };
    let (small, large) = (held(30), held(300));
    assert!(large < 12 * small && large < 8 << 20, "{small} and {large} bytes");
}
