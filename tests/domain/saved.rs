//! What was seen travels with checkpoints, conversations and journals, to sessions that know nothing else.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tool_runtime::Status::{self, Ok as Done, Pending, Stale};
use tool_runtime::llm::{Agent, Conversation, Message, RunEvent, ScriptedModel};
use tool_runtime::store::{Backend, Error, Log, Store};
use tool_runtime::{Call, CallHandle, Checkpoint, Decision, EventKind, Hook, Registry, Resolution, Session, Tool};

use crate::support::*;

on_each_kind! {
    a_write_that_is_approved_in_another_session_is_checked_against_what_was_seen_before_the_pause,
    a_write_that_ended_before_the_pause_is_the_models_own_in_another_session,
    an_edit_is_checked_against_what_was_seen_of_its_new_resource,
    a_server_with_a_session_for_each_request_knows_its_own_writes_from_those_of_a_copy,
    a_journal_tells_each_new_session_what_was_seen,
    a_write_that_a_crash_has_cut_short_is_stale_by_the_writes_of_others_alone,
    another_session_starts_once_the_outcome_that_it_waited_for_is_saved,
    a_call_that_waits_for_the_save_of_its_own_turn_is_not_contended,
    a_write_that_a_hook_has_deferred_makes_nothing_stale,
    an_agents_events_tell_of_a_wait,
    an_external_call_reads_and_writes_as_of_when_it_was_handed_out,
}

fn reloaded<T: Serialize + DeserializeOwned + PartialEq + std::fmt::Debug>(value: &T) -> T {
    let loaded = serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap();
    assert_eq!(&loaded, value);
    loaded
}

async fn a_write_that_is_approved_in_another_session_is_checked_against_what_was_seen_before_the_pause(desk: &Desk) {
    for (meanwhile, expected) in
        [("w:fs/other", [Done; 3]), ("w:fs/d/c", [Done, Stale, Done]), ("w:db", [Done, Done, Stale])]
    {
        for is_new in [false, true] {
            let (careful, other) = desk.careful_and_other();
            careful.run([quick("r:fs/d r:db")]).await;
            run(&careful, "w:fs/d/a").await;
            let mut checkpoint = Checkpoint::new([quick("w:fs/d/b"), asking("w:fs/d"), quick("r:fs/d w:db")]);
            careful.advance(&mut checkpoint).await;
            assert_eq!(statuses(checkpoint.outcomes()), [Done, Pending, Pending]);
            run(&other, meanwhile).await;
            run(&careful, "r:fs/d r:db").await;

            let mut checkpoint = reloaded(&checkpoint);
            checkpoint.resolve(1, Resolution::approve()).unwrap();
            if is_new { desk.careful() } else { careful }.advance(&mut checkpoint).await;
            assert_eq!(statuses(reloaded(&checkpoint).outcomes()), expected, "{meanwhile}, in a new session: {is_new}");
        }
    }
}

async fn a_write_that_ended_before_the_pause_is_the_models_own_in_another_session(desk: &Desk) {
    let (careful, mut checkpoint) = (desk.careful(), Checkpoint::new([held("slow", "w:fs/a"), asking("w:fs")]));
    run(&careful, "r:fs").await;
    tokio::join!(careful.advance(&mut checkpoint), async {
        desk.started("slow").await;
        desk.let_go("slow");
    });
    checkpoint.resolve(1, Resolution::approve()).unwrap();
    desk.careful().advance(&mut checkpoint).await;
    assert_eq!(statuses(checkpoint.outcomes()), [Done; 2]);
}

async fn an_edit_is_checked_against_what_was_seen_of_its_new_resource(desk: &Desk) {
    let (careful, other) = desk.careful_and_other();
    run(&careful, "r:fs/b").await;
    run(&other, "w:fs/b").await;
    let mut checkpoint = Checkpoint::new([quick("r:fs/b"), asking("w:fs/a")]);
    careful.advance(&mut checkpoint).await;
    checkpoint.resolve(1, Resolution::edit(r#"{"claims":"w:fs/b"}"#)).unwrap();
    careful.advance(&mut checkpoint).await;
    assert_eq!(statuses(checkpoint.outcomes()), [Done, Stale]);
}

async fn an_external_call_reads_and_writes_as_of_when_it_was_handed_out(desk: &Desk) {
    let external = |(name, claims)| Tool::external(name, "Ask.", json!({})).unwrap().fixed_access(access(claims));
    let tools = Registry::builder().tools([("look", "r:db#1"), ("change", "w:db#2")].map(external)).build().unwrap();
    let [careful, other] = [desk.careful(), desk.careful()];
    run(&other, "r:db#2").await;
    let mut checkpoint = Checkpoint::new(["look", "change"].map(|name| Call::new("", name, "{}")));
    careful.with_registry(&tools).unwrap().advance(&mut checkpoint).await;
    assert_eq!([run(&other, "w:db#1").await, run(&other, "w:db#2").await], [Done, Stale]);

    let (mut checkpoint, careful) = (reloaded(&checkpoint), desk.careful());
    (0..2).for_each(|position| checkpoint.resolve(position, Resolution::answer("so")).unwrap());
    careful.with_registry(&tools).unwrap().advance(&mut checkpoint).await;
    assert_eq!(statuses(reloaded(&checkpoint).outcomes()), [Done; 2]);
    assert_eq!([run(&careful, "w:db#1").await, run(&careful, "w:db#2").await], [Stale, Done]);
}

/// One request: a new agent in a new session makes one call.
async fn request(desk: &Desk, conversation: &Conversation, claims: &str) -> (Status, Conversation) {
    let model = ScriptedModel::new().calls([quick(claims)]).text("Done.");
    let mut agent = Agent::new(model, desk.careful()).with_conversation(reloaded(conversation));
    soon(agent.ask("Go.")).await.unwrap();
    let last = agent.conversation().messages().iter().flat_map(Message::outcomes).last().unwrap().status();
    (last, agent.conversation().clone())
}

async fn a_server_with_a_session_for_each_request_knows_its_own_writes_from_those_of_a_copy(desk: &Desk) {
    let mut conversation = Conversation::new();
    for claims in ["r:fs/d", "w:fs/d/a", "w:fs/d/b", "w:fs/d/c", "w:fs/d/a", "w:fs/d"] {
        let status;
        (status, conversation) = request(desk, &conversation, claims).await;
        assert_eq!(status, Done, "{claims}");
    }
    assert_eq!(request(desk, &conversation, "w:fs/d").await.0, Done);
    assert_eq!(request(desk, &conversation, "w:fs/d").await.0, Stale);

    let own_loop = desk.careful();
    own_loop.recall(conversation.messages().iter().flat_map(Message::outcomes));
    assert_eq!(run(&own_loop, "w:fs/d").await, Stale);
}

async fn a_journal_tells_each_new_session_what_was_seen(desk: &Desk) {
    let (store, [_, other]) = (Store::memory(), desk.sessions());
    let advance = async |turn: &str, claims: &str| {
        let mut journal = store.open("chat").await.unwrap();
        journal.advance(&desk.careful(), turn, [quick(claims)]).await.unwrap().outcomes()[0].status()
    };
    assert_eq!([advance("1", "r:fs/a").await, advance("2", "w:fs/a").await, advance("3", "w:fs/a").await], [Done; 3]);
    run(&other, "w:fs/a").await;
    assert_eq!(advance("4", "w:fs/a").await, Stale);
}

/// A journal whose commits wait while it is slow.
#[derive(Clone, Default)]
struct Disk(tokio::sync::watch::Sender<(Mood, Vec<String>)>);

#[derive(Clone, Copy, Default, PartialEq)]
enum Mood {
    #[default]
    Quick,
    Slow,
}

impl Backend for Disk {
    type Log = Self;

    async fn open(&self, _: &str) -> Result<Self, Error> {
        Ok(self.clone())
    }

    async fn read(&self, _: &str) -> Result<Vec<String>, Error> {
        Ok(self.0.borrow().1.clone())
    }

    async fn list(&self) -> Result<Vec<String>, Error> {
        Ok(Vec::new())
    }
}

impl Log for Disk {
    async fn append(&mut self, _: u64, commit: &str) -> Result<(), Error> {
        drop(self.0.subscribe().wait_for(|(mood, _)| *mood == Mood::Quick).await);
        self.0.send_modify(|(_, commits)| commits.push(commit.to_owned()));
        Ok(())
    }

    async fn delete(&mut self) -> Result<(), Error> {
        Ok(())
    }
}

async fn a_write_that_a_crash_has_cut_short_is_stale_by_the_writes_of_others_alone(desk: &Desk) {
    let (disk, (careful, other)) = (Disk::default(), desk.careful_and_other());
    let mut journal = Store::new(disk.clone()).open("").await.unwrap();
    journal.advance(&careful, "1", [quick("r:fs/a r:fs/b")]).await.unwrap();
    run(&other, "w:fs/b").await;
    let calls = [held("cut", "w:fs/a"), quick("r:fs/a w:fs/b")];
    let left = tokio::select! {
        _ = journal.advance(&careful, "2", calls) => unreachable!(),
        left = async { desk.started("cut").await; disk.0.borrow().clone() } => left,
    };
    desk.let_go("cut");

    let reopen = async || Store::new(Disk(tokio::sync::watch::Sender::new(left.clone()))).open("").await.unwrap();
    let mut journal = reopen().await;
    journal.advance(&desk.careful(), "later", [quick("r:fs/b")]).await.unwrap();
    assert_eq!(statuses(soon(journal.resume(&desk.careful(), "2")).await.unwrap().outcomes()), [Done, Stale]);

    // To a second copy of the journal, that was somebody else's write.
    let resumed = soon(reopen().await.resume(&desk.careful(), "2")).await.unwrap();
    assert_eq!(statuses(resumed.outcomes()), [Status::Interrupted, Status::Skipped]);
    assert!(resumed.outcomes()[0].text().ends_with("so find out whether it has taken effect."));
}

async fn another_session_starts_once_the_outcome_that_it_waited_for_is_saved(desk: &Desk) {
    let (disk, [a, b]) = (Disk::default(), desk.sessions());
    let mut journal = Store::new(disk.clone()).open("").await.unwrap();
    let others = async {
        desk.started("writer").await;
        disk.0.send_modify(|(mood, _)| *mood = Mood::Slow);
        desk.let_go("writer");
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        let waiting = Running::waiting(&b, quick("r:fs")).await;
        disk.0.send_modify(|(mood, _)| *mood = Mood::Quick);
        waiting.status().await
    };
    let (saved, status) = tokio::join!(journal.advance(&a, "1", [held("writer", "w:fs")]), others);
    assert_eq!((saved.unwrap().is_done(), status), (true, Done));
}

async fn a_call_that_waits_for_the_save_of_its_own_turn_is_not_contended(desk: &Desk) {
    let ([session], mut journal) = (desk.sessions(), Store::memory().open("").await.unwrap());
    let mut events = session.events();
    assert!(soon(journal.advance(&session, "1", [quick("w:fs"), quick("w:fs")])).await.unwrap().is_done());
    assert!(!events.drain().any(|event| matches!(event.kind(), EventKind::Contended { .. })));
}

async fn a_write_that_a_hook_has_deferred_makes_nothing_stale(desk: &Desk) {
    struct Defers;

    impl Hook for Defers {
        async fn before(&self, _: &CallHandle) -> Decision {
            Decision::defer()
        }
    }
    let careful = desk.careful();
    run(&careful, "r:fs").await;
    assert_eq!(run(&desk.builder(1).hook(Defers).build().unwrap(), "w:fs").await, Pending);
    assert_eq!(run(&careful, "w:fs").await, Done);
}

async fn an_agents_events_tell_of_a_wait(desk: &Desk) {
    let [a, b]: [Session; 2] = desk.sessions();
    let _holding = desk.holding(&a, "a", "w:fs").await;
    let mut agent = Agent::new(ScriptedModel::new().calls([quick("r:fs")]).text("Done."), b);
    let mut events = agent.events();
    let run =
        tokio::spawn(async move { agent.ask("Go.").await.map(|_| json!(agent.conversation())["version"].clone()) });
    while !matches!(soon(events.recv()).await.unwrap(), RunEvent::CallContended { .. }) {}
    desk.let_go("a");
    assert_eq!(soon(run).await.unwrap().unwrap(), 1, "without the check there are no marks");
}

#[tokio::test]
async fn marks_open_whole_and_are_stale_in_a_domain_that_does_not_know_them() {
    let (text, desk) = (include_str!("conversation-v2-marks.json"), Desk::local());
    let conversation: Conversation = serde_json::from_str(text).unwrap();
    assert_eq!(json!(conversation), text.parse::<Value>().unwrap());
    let mut agent = Agent::new(ScriptedModel::new().text("Done."), desk.careful()).with_conversation(conversation);
    let id = agent.awaiting().next().unwrap().id().to_owned();
    agent.resolve(id, Resolution::approve()).await.unwrap();
    agent.resume().await.unwrap();
    let outcomes = agent.conversation().messages().iter().flat_map(Message::outcomes);
    assert_eq!(Vec::from_iter(outcomes.map(|outcome| outcome.status())), [Done, Stale, Done, Stale]);
}

#[tokio::test]
async fn what_was_seen_in_a_younger_domain_is_stale_and_its_mark_fits_a_double() {
    let older = Desk::local();
    let mut seen = Checkpoint::new([quick("r:fs")]);
    // The younger one's numbers begin at a later microsecond.
    std::thread::sleep(std::time::Duration::from_millis(1));
    Desk::local().careful().advance(&mut seen).await;
    let careful = older.careful();
    careful.recall(seen.outcomes());
    assert_eq!(run(&careful, "w:fs").await, Stale);
    let mark = &serde_json::to_value(&seen).unwrap()["calls"][0]["entry"]["state"]["ended"]["mark"];
    assert!(["domain", "number"].iter().all(|key| mark[key].as_u64().unwrap() < 1 << 53), "{mark}");
    assert_eq!(format!("{:?}", older.domains[0]), r#"Domain { groups: {"db", "fs"}, .. }"#);
}
