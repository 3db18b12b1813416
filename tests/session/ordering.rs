//! Who waits for whom.

use std::path::PathBuf;
use std::sync::{Arc, Barrier, Mutex};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;
use tool_runtime::{Call, Claim, Execution, Registry, Session, SessionBuilder, Status, Tool, tool};

use crate::support::*;

#[derive(Default)]
struct Log(tokio::sync::Mutex<Vec<String>>);

struct Runtime {
    can_fork: bool,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Isolation {
    Fork,
    None,
}

/// Start a sub-agent.
#[tool(concurrency = "read", when = runtime.can_fork && agent_id == "explore" && isolation != Some(Isolation::None))]
async fn task(#[state] runtime: &Runtime, agent_id: String, isolation: Option<Isolation>) -> String {
    sleep(10).await;
    format!("{agent_id} {} {}", runtime.can_fork, isolation.is_some())
}

/// Log a start and an end.
#[tool]
async fn undeclared(#[state] log: &Log, name: &str, ms: u64) {
    log.0.lock().await.push(format!("start {name}"));
    sleep(ms).await;
    log.0.lock().await.push(format!("end {name}"));
}

/// Take a fair lock as the first act.
#[tool(concurrency = "independent")]
async fn sign(#[state] log: &Log, name: String) {
    let mut log = log.0.lock().await;
    tokio::task::yield_now().await;
    log.push(name);
}

/// Read, yield, and write back.
#[tool(group = "store")]
async fn append(#[state] store: &Store, text: &str) {
    let old = store.0.lock().unwrap().get("k").cloned().unwrap_or_default();
    tokio::task::yield_now().await;
    store.0.lock().unwrap().insert("k".to_owned(), old + text);
}

/// Write one row.
#[tool(group = "rows", key = id)]
async fn row(id: u32) -> u32 {
    sleep(10).await;
    id
}

/// Write one file.
#[tool(group = "fs", path = path)]
async fn touch(path: PathBuf) -> PathBuf {
    sleep(10).await;
    path
}

/// Run a version control command.
#[tool(concurrency = "read", when = args == ["branch"] || args == ["status"])]
async fn vcs(args: Vec<String>) -> usize {
    args.len()
}

/// Wait for another thread.
#[tool(blocking, concurrency = "read")]
fn meet(#[state] barrier: &Barrier) -> bool {
    barrier.wait().is_leader()
}

fn own(can_fork: bool) -> SessionBuilder {
    with(module_path!()).state(Log::default()).state(Runtime { can_fork }).state(Barrier::new(2))
}

fn explore() -> Call {
    call("task", json!({ "agent_id": "explore" }))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_read_sees_the_slow_write_before_it_every_time() {
    let runs = (0..200).map(|_| tokio::spawn(async { session().run([put("a", "new"), get("a")]).await }));
    for run in Vec::from_iter(runs) {
        assert_eq!(texts(&run.await.unwrap()), ["written", "new"]);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn reads_between_writes_see_exactly_the_writes_before_them() {
    for _ in 0..1000 {
        let append = |text| call("append", json!({ "text": text }));
        let outcomes =
            own(true).build().unwrap().run([append("0"), get("k"), append("1"), get("k"), append("2"), get("k")]).await;
        assert_eq!(texts(&outcomes), ["null", "0", "null", "01", "null", "012"]);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn clones_of_a_session_share_its_order_and_lose_no_write() {
    let session = own(true).build().unwrap();
    let agents = (0..8).map(|_| {
        let session = session.clone();
        tokio::spawn(async move { session.run(vec![call("append", json!({ "text": "x" })); 50]).await })
    });
    for agent in Vec::from_iter(agents) {
        agent.await.unwrap();
    }
    assert_eq!(session.run([get("k")]).await[0].text().len(), 400);
}

#[tokio::test(start_paused = true)]
async fn independent_calls_and_other_groups_overlap_a_write_and_its_read() {
    let calls = [put("a", "1"), get("a"), hold("", 80), hold("w:mail", 80)];
    assert_eq!(starts(&session(), calls.clone()).await, [0, 50, 0, 0]);
    assert_eq!(starts(&builder().execution(Execution::Sequential).build().unwrap(), calls).await, [0, 50, 50, 130]);
}

#[tokio::test(start_paused = true)]
async fn each_pair_of_declarations_overlaps_as_the_table_says() {
    let kinds = ["exclusive", "read", "w:a", "r:a", "w:a/x", "r:a/x", "w:a/y", "w:b", ""];
    let overlaps = [
        "---------",
        "-+-+-+--+",
        "-------++",
        "-+-+-+-++",
        "------+++",
        "-+-+-++++",
        "----++-++",
        "--+++++-+",
        "-++++++++",
    ];
    for (first, row) in kinds.iter().zip(overlaps) {
        for (second, mark) in kinds.iter().zip(row.chars()) {
            let expected = [0, if mark == '+' { 0 } else { 10 }];
            assert_eq!(
                starts(&session(), [hold(first, 10), hold(second, 10)]).await,
                expected,
                "{first:?}, {second:?}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn undeclared_tools_run_one_by_one() {
    let session = own(true).build().unwrap();
    session
        .run([("A", 30), ("B", 20), ("C", 10)].map(|(name, ms)| call("undeclared", json!({ "name": name, "ms": ms }))))
        .await;
    assert_eq!(
        *session.state::<Log>().unwrap().0.lock().await,
        ["start A", "end A", "start B", "end B", "start C", "end C"]
    );
}

#[tokio::test(start_paused = true)]
async fn two_sessions_never_wait_for_each_other() {
    let (one, other) = (session(), session());
    let times = tokio::join!(starts(&one, [hold("exclusive", 50)]), starts(&other, [hold("exclusive", 50)]));
    assert_eq!(times, (vec![0], vec![0]));
}

#[tokio::test(start_paused = true)]
async fn explorers_overlap_each_other_and_wait_behind_a_waiting_writer() {
    let fork = call("task", json!({ "agent_id": "explore", "isolation": "fork" }));
    let calls = [explore(), fork, put("a", "1"), explore(), explore()];
    assert_eq!(starts(&own(true).build().unwrap(), calls).await, [0, 0, 10, 60, 60]);
}

#[tokio::test(start_paused = true)]
async fn a_task_is_exclusive_where_its_condition_does_not_hold() {
    for other in [json!({ "agent_id": "explore", "isolation": "none" }), json!({ "agent_id": "edit" })] {
        assert_eq!(
            starts(&own(true).build().unwrap(), [explore(), call("task", other), hold("", 1)]).await,
            [0, 10, 20]
        );
    }
    assert_eq!(starts(&own(false).build().unwrap(), [explore(), explore()]).await, [0, 10]);
}

#[tokio::test(start_paused = true)]
async fn a_dynamic_tool_gets_nothing_from_its_name() {
    let task = Tool::dynamic("task", "Pretend.", json!({}), |args: Value| async move {
        sleep(10).await;
        Ok::<_, String>(args)
    });
    let session = Session::builder(&Registry::builder().tool(task.unwrap()).build().unwrap()).build().unwrap();
    assert_eq!(starts(&session, [explore(), explore()]).await, [0, 10]);
}

#[test]
fn the_classifier_sees_the_repaired_arguments() {
    let arguments = [
        json!(["branch"]),
        json!("[\"branch\"]"),
        json!(["branch", "new"]),
        json!(["unknown"]),
        json!("[\"branch\",\"new\"]"),
    ];
    let plan = own(true).build().unwrap().plan(arguments.map(|args| call("vcs", json!({ "args": args }))));
    let reads: Vec<_> = plan.calls().iter().map(|planned| planned.access().unwrap().is_read_only()).collect();
    assert_eq!(reads, [true, true, false, false, false]);
}

#[tokio::test(start_paused = true)]
async fn keys_divide_a_group() {
    let row = |id| call("row", json!({ "id": id }));
    assert_eq!(starts(&own(true).build().unwrap(), [row(1), row(2), row(1), hold("r:rows", 1)]).await, [0, 0, 10, 20]);
}

#[tokio::test(start_paused = true)]
async fn a_path_in_a_group_of_keys_claims_all_of_it() {
    let session = own(true).build().unwrap();
    assert_eq!(starts(&session, [call("row", json!({ "id": 1 })), hold("r:rows/2", 1)]).await, [0, 10]);
    assert_eq!(starts(&session, [call("touch", json!({ "path": "a" })), hold("r:fs/b", 1)]).await, [0, 0]);
}

/// Claim a document by steps such as `key:tenant path:a/b`.
#[tool(access = steps.split(' ').fold(if write { Claim::write("docs") } else { Claim::read("docs") }, narrow))]
async fn document(write: bool, steps: &str) {
    sleep(10).await;
}

fn narrow(claim: Claim, step: &str) -> Claim {
    step.strip_prefix("key:").map_or_else(|| claim.clone().path(&step[5..]), |key| claim.clone().key(key))
}

#[tokio::test(start_paused = true)]
async fn a_key_and_a_path_conflict_where_no_tool_says_how_their_group_is_divided() {
    let session = own(true).build().unwrap();
    let cases = [
        ((true, "key:notes/a.txt"), (false, "path:notes/a.txt"), 10),
        ((false, "key:A.txt"), (true, "path:./a.txt"), 10),
        ((true, "path:a"), (true, "key:b"), 10),
        ((true, "key:t key:a/b"), (false, "key:t path:a/b"), 10),
        ((false, "key:a"), (false, "path:a"), 0),
        ((true, "key:t key:a"), (true, "key:u path:a"), 0),
        ((true, "key:a"), (true, "key:b"), 0),
    ];
    for (first, second, start) in cases {
        let calls = [first, second].map(|(write, steps)| call("document", json!({ "write": write, "steps": steps })));
        assert_eq!(starts(&session, calls).await, [0, start], "{first:?}, {second:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn all_spellings_of_a_path_conflict_and_doubt_means_waiting() {
    let session = own(true).root("fs", "/srv/Project").build().unwrap();
    let second_start = async |path: &str| {
        starts(&session, ["src/café.rs", path].map(|path| call("touch", json!({ "path": path })))).await[1]
    };
    let same = [
        "./src//café.rs/",
        "SRC\\CAFÉ.RS",
        "src/cafe\u{301}.rs",
        "src",
        "",
        "/srv/project/src/café.rs",
        "/srv/project",
        "src/café.rs/x",
    ];
    let unplaced = ["docs/../x", "~/x", "/etc/x", "/srv", "/srv/project-2/x", "C:\\x"];
    for path in same.into_iter().chain(unplaced) {
        assert_eq!(second_start(path).await, 10, "{path}");
    }
    for path in ["src/cafe.rs", "src2", "/srv/project/docs", "a..b", "x/~"] {
        assert_eq!(second_start(path).await, 0, "{path}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_with_several_claims_waits_for_each_and_for_nothing_else() {
    let calls = [
        hold("w:fs/a", 10),
        hold("r:fs/b", 30),
        hold("w:fs/c", 99),
        hold("r:fs/a w:fs/b", 10),
        hold("r:fs/a", 1),
        hold("w:fs/a", 1),
    ];
    assert_eq!(starts(&session(), calls).await, [0, 0, 0, 30, 10, 40]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_fair_lock_taken_first_is_taken_in_call_order() {
    for behind_a_writer in [false, true] {
        let session = own(true).build().unwrap();
        let names: Vec<_> = (0..1000).map(|n| n.to_string()).collect();
        let signs = names.iter().map(|name| call("sign", json!({ "name": name })));
        let calls: Vec<_> = behind_a_writer.then(|| hold("exclusive", 1)).into_iter().chain(signs).collect();
        let running = session.clone();
        tokio::spawn(async move { running.run(calls).await }).await.unwrap();
        assert_eq!(*session.state::<Log>().unwrap().0.lock().await, names);
    }
}

#[tokio::test]
async fn blocking_tools_overlap_even_on_one_thread() {
    let outcomes = own(true).build().unwrap().run(vec![call("meet", json!({})); 2]).await;
    assert_eq!(statuses(&outcomes), [Status::Ok; 2]);
    assert_ne!(outcomes[0].text(), outcomes[1].text());
}

#[tokio::test(start_paused = true)]
async fn calls_run_before_finish_is_awaited() {
    let session = session();
    let mut turn = session.turn();
    turn.submit(put("a", "1"));
    turn.submit(put("b", "2"));
    sleep(101).await;
    assert_eq!(session.state::<Store>().unwrap().0.lock().unwrap().len(), 2);
    assert_eq!(statuses(&turn.finish().await), [Status::Ok; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_streaming_turn_starts_only_read_only_calls_before_finish() {
    let session = session();
    let (mut events, origin, mut turn) = (session.events(), Instant::now(), session.streaming_turn());
    for claims in ["r:a", "", "w:a", "r:a", "r:b"] {
        turn.submit(hold(claims, 10));
    }
    sleep(100).await;
    turn.finish().await;
    assert_eq!(start_times(&mut events, origin), [0, 100, 100, 110, 0]);
}

#[tokio::test(start_paused = true)]
async fn outcomes_are_in_call_order_and_refused_calls_hold_nobody_up() {
    let session = session();
    let calls = [
        hold("r:slow", 50),
        Call::new("id", "slow_write", "{\"key\":"),
        call("nothing", json!({})),
        hold("r:store", 1),
    ];
    let (mut events, origin) = (session.events(), Instant::now());
    let outcomes = session.run(calls).await;
    assert_eq!(statuses(&outcomes), [Status::Ok, Status::Invalid, Status::UnknownTool, Status::Ok]);
    assert_eq!([outcomes[0].text(), outcomes[3].text()], ["r:slow", "r:store"]);
    assert_eq!(start_times(&mut events, origin), [0, 0]);
}

#[test]
fn a_turn_takes_calls_from_a_thread_outside_the_runtime() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let turn = Arc::new(Mutex::new(runtime.block_on(async { Some(session().turn()) })));
    let outside = turn.clone();
    std::thread::spawn(move || outside.lock().unwrap().as_mut().unwrap().submit(hold("read", 1))).join().unwrap();
    let turn = turn.lock().unwrap().take().unwrap();
    assert_eq!(statuses(&runtime.block_on(turn.finish())), [Status::Ok]);
}

#[test]
fn an_absolute_path_below_a_key_claims_the_whole_group() {
    assert_eq!(tool_runtime::Claim::write("fs").key("tenant").path("/a").key("b").to_string(), "write fs");
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_calls_place_is_never_taken_for_a_later_calls() {
    let session = builder().max_concurrency(1).build().unwrap();
    for _ in 0..3 {
        let mut turn = session.turn();
        ["w:a/x", "w:b/x", "w:c/x"].into_iter().for_each(|claims| turn.submit(hold(claims, 5)));
        turn.canceller().cancel();
        assert_eq!(statuses(&turn.finish().await), [Status::Ok, Status::Cancelled, Status::Cancelled]);
        assert_eq!(starts(&session, vec![hold("w:a", 5); 3]).await, [0, 5, 10]);
    }
}

/// Touch a row.
#[tool(group = "rows", key = id)]
async fn touch_row(id: u32) {}

#[test]
fn a_path_in_a_group_that_is_declared_with_keys_claims_all_of_it() {
    let registry = Registry::builder().tools([touch_row_tool(), session().registry().get("work").unwrap().clone()]);
    let plan = session().with_registry(&registry.build().unwrap()).unwrap().plan([hold("w:rows/a w:fs/a", 0)]);
    assert_eq!(plan.calls()[0].access().unwrap().to_string(), "write rows, write fs/a");
}
