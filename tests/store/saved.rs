//! Stored forms. The file of each version must open in every release, and is never edited.

use serde_json::{Value, json};
use tool_runtime::Status::{self, Denied, Failed, Interrupted, Invalid, Pending, Skipped};
use tool_runtime::llm::{Agent, Conversation, ScriptedModel};
use tool_runtime::store::{Error, Store};
use tool_runtime::{Checkpoint, Resolution};

use crate::support::*;

const OK: Status = Status::Ok;

/// What comes of the turn that the files hold. The ids of its calls are `a` to `l`.
const ENDED: [Status; 12] = [OK, Invalid, Interrupted, Skipped, OK, OK, OK, Denied, OK, Failed, Pending, Pending];

fn journal() -> Disk {
    Disk::with(include_str!("journal-v1.jsonl").lines().map(From::from).collect())
}

#[tokio::test(start_paused = true)]
async fn a_checkpoint_of_version_1_opens_whole_and_goes_on_with_its_keys() {
    let (text, told) = (include_str!("checkpoint-v1.json"), Told::default());
    let mut checkpoint: Checkpoint = serde_json::from_str(text).unwrap();
    assert_eq!(serde_json::to_value(&checkpoint).unwrap(), text.parse::<Value>().unwrap());
    told.session().advance(&mut checkpoint).await;
    assert_eq!((statuses(&checkpoint), &*told.started()), (ENDED.to_vec(), "efg"));
    assert_eq!(
        (&*told.starts()[0].2, checkpoint.outcomes()[8].images()[0].data()),
        ("ee726d2e-1bd0-46f3-b7f2-156f882db930", &b"PNG"[..])
    );
}

async fn goes_on(store: &Store) {
    let (contents, told) = (store.read("desk").await.unwrap(), Told::default());
    assert_eq!(contents.turn("t"), Some(&serde_json::from_str(include_str!("checkpoint-v1.json")).unwrap()));
    let saved: Conversation = serde_json::from_str(include_str!("conversation-v2-paused.json")).unwrap();
    assert_eq!(contents.conversation().unwrap(), saved);

    let mut journal = store.open("desk").await.unwrap();
    assert_eq!(statuses(&journal.resume(&told.session(), "t").await.unwrap()), ENDED);
    let mut agent = Agent::new(ScriptedModel::new().text("Done."), told.session()).with_journal(journal);
    let id = agent.awaiting().next().unwrap().id().to_owned();
    agent.resolve(&id, Resolution::approve()).await.unwrap();
    assert_eq!((agent.resume().await.unwrap().text(), told.started()), ("Done.", format!("efg{id}z")));
}

#[tokio::test(start_paused = true)]
async fn a_journal_of_version_1_opens_whole_and_goes_on() {
    goes_on(&journal().store()).await;
}

#[tokio::test]
async fn a_sqlite_store_of_version_1_opens_whole_and_goes_on() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("agent.db");
    let database = rusqlite::Connection::open(&path).unwrap();
    database.execute_batch(include_str!("sqlite-v1.sql")).unwrap();
    for (number, commit) in (0..).zip(journal().commits()) {
        database.execute("INSERT INTO tool_runtime_commits VALUES (1, ?, ?)", (number, commit)).unwrap();
    }
    goes_on(&Store::sqlite(path).await.unwrap()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_postgres_store_of_version_1_opens_whole_and_goes_on() {
    let server = crate::server::Server::start(&[]);
    server.query(include_str!("postgres-v1.sql"));
    for (number, commit) in journal().commits().iter().enumerate() {
        server.query(&format!("INSERT INTO tool_runtime_commits VALUES (1, {number}, $text${commit}$text$)"));
    }
    goes_on(&Store::postgres(server.url()).await.unwrap()).await;
}

#[test]
fn a_paused_conversation_of_version_2_opens_whole() {
    let text = include_str!("conversation-v2-paused.json");
    let conversation: Conversation = serde_json::from_str(text).unwrap();
    assert_eq!(serde_json::to_value(&conversation).unwrap(), text.parse::<Value>().unwrap());
    assert_eq!(conversation.awaiting().count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_damaged_or_newer_journal_is_refused_and_left_as_it_is() {
    let commits = journal().commits();
    let open = async |commits: Vec<String>| {
        let disk = Disk::with(commits.clone());
        let error = disk.store().open("").await.unwrap_err();
        assert_eq!(disk.commits(), commits);
        error
    };
    let random = &mut fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let (mut damaged, number) = (commits.clone(), random.usize(..commits.len() - 1));
        let at = random.usize(..commits[number].len());
        match random.u8(..4) {
            0 => drop(damaged.remove(number)),
            1 => damaged.swap(number, number + 1),
            2 => damaged[number].truncate(at),
            _ => damaged[number].replace_range(at..=at, "#"),
        }
        let error = open(damaged).await;
        assert!(
            matches!(error, Error::Damaged { .. }) && error.to_string().contains(&format!("commit {number}:")),
            "{error}"
        );
    }
    let of_version =
        |version: u64| [commits.clone(), vec![json!({ "version": version, "more": [] }).to_string()]].concat();
    assert!(matches!(open(of_version(2)).await, Error::Newer { version: 2, .. }));
    assert!(matches!(open(of_version(0)).await, Error::Damaged { .. }));
}

#[tokio::test]
async fn a_record_that_is_as_it_was_written_but_makes_no_sense_is_refused() {
    let checkpoint: Value = include_str!("checkpoint-v1.json").parse().unwrap();
    let (entry, past_the_end) = (&checkpoint["calls"][0]["entry"], ENDED.len());
    let cases = [
        (json!({ "turn": { "key": "t", "checkpoint": checkpoint } }), "a turn begins twice"),
        (json!({ "call": { "turn": 0, "index": past_the_end, "entry": entry } }), "a call that there is not"),
        (json!({ "conversation": { "call": { "index": 2, "entry": entry } } }), "no pending call"),
    ];
    for (record, reason) in cases {
        let (mut commits, records) = (journal().commits(), json!([record]));
        let fnv = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        let checksum = format!("{:016x}", records.to_string().bytes().fold(0xcbf2_9ce4_8422_2325, fnv));
        commits.push(
            json!({ "version": 1, "number": commits.len(), "checksum": checksum, "records": records }).to_string(),
        );
        let error =
            Disk::with(commits).store().read("").await.and_then(|contents| contents.conversation()).unwrap_err();
        assert!(matches!(error, Error::Damaged { .. }) && error.to_string().contains(reason), "{error}");
    }
}

#[test]
fn a_call_that_was_admitted_or_has_run_is_refused_without_its_claims() {
    let checkpoint: Value = include_str!("checkpoint-v1.json").parse().unwrap();
    let is_refused = |&index: &usize| {
        let mut damaged = checkpoint.clone();
        damaged["calls"][index]["entry"]["footprint"] = Value::Null;
        serde_json::from_value::<Checkpoint>(damaged).is_err()
    };
    // The others are invalid, or still wait for an earlier call.
    assert_eq!(Vec::from_iter((0..ENDED.len()).filter(is_refused)), [0, 2, 4, 5, 6, 7, 8, 9, 10]);
}
