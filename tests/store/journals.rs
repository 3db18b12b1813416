//! What a journal saves and when, with a paused clock and commits that take time or fail.

use std::time::Duration;

use tokio::time::{Instant, timeout};
use tool_runtime::Status::{Interrupted, Pending, Skipped};
use tool_runtime::llm::{self, Agent, Conversation, ScriptedModel};
use tool_runtime::store::{Error, Journal, Store};
use tool_runtime::{Call, CallHandle, Checkpoint, Decision, EventKind, Hook, Resolution, Session, Status};

use crate::support::*;

const OK: Status = Status::Ok;

async fn open(disk: &Disk) -> Journal {
    disk.store().open("").await.unwrap()
}

async fn stored(disk: &Disk) -> Checkpoint {
    disk.store().read("").await.unwrap().turn("t").unwrap().clone()
}

/// What the disk holds after `calls` have run for `ms`.
async fn crash(session: &Session, calls: impl IntoIterator<Item = Call>, ms: u64) -> Disk {
    let disk = Disk::default();
    timeout(Duration::from_millis(ms), open(&disk).await.advance(session, "t", calls)).await.unwrap_err();
    disk.copy()
}

#[tokio::test]
async fn the_store_in_memory_passes_the_suite() {
    let store = Store::memory();
    tool_runtime::testing::check_store(&store, &store).await;
}

#[tokio::test(start_paused = true)]
#[should_panic = "an empty log is not listed"]
async fn the_suite_names_what_a_back_end_breaks() {
    let store = Disk::with(vec!["shared by all keys".to_owned()]).store();
    tool_runtime::testing::check_store(&store, &store).await;
}

#[tokio::test(start_paused = true)]
async fn an_outcome_and_the_starts_that_it_allows_share_one_commit_and_come_after_it() {
    let (disk, told, origin) = (Disk::default(), Told::default(), Instant::now());
    let session = told.session();
    let mut events = session.events();
    let calls = [call("a", "once", "w:x", 100), call("b", "once", "r:x", 100), call("c", "once", "w:x", 100)];
    let done = open(&disk).await.advance(&session, "t", calls).await.unwrap();
    let starts = Vec::from_iter(told.starts().iter().map(|(_, time, _)| (*time - origin).as_millis()));
    let ends = events.drain().filter(|event| matches!(event.kind(), EventKind::Ended { .. }));
    let ends = Vec::from_iter(ends.map(|event| (event.time() - origin.into_std()).as_millis()));
    assert_eq!((starts, ends, origin.elapsed().as_millis()), (vec![10, 120, 230], vec![120, 230, 340], 340));
    assert_eq!((disk.commits().len(), stored(&disk).await), (4, done));
}

#[tokio::test(start_paused = true)]
async fn a_start_that_comes_due_during_a_commit_waits_for_the_next() {
    let (told, origin) = (Told::default(), Instant::now());
    let calls = [("a", "w:x", 100), ("b", "w:y", 104), ("c", "w:x", 0), ("d", "w:y", 0)];
    let calls = calls.map(|(id, claims, ms)| call(id, "once", claims, ms));
    open(&Disk::default()).await.advance(&told.session(), "t", calls).await.unwrap();
    let starts = Vec::from_iter(told.starts().iter().map(|(_, time, _)| (*time - origin).as_millis()));
    assert_eq!(starts, [10, 10, 120, 130]);
}

#[tokio::test(start_paused = true)]
async fn writers_that_start_together_and_end_together_share_their_commits() {
    for (count, most) in [(16, 2), (1000, 4)] {
        let disk = Disk::default();
        let calls = (0..count).map(|n| call("a", "once", &format!("w:{n}"), 100));
        assert!(open(&disk).await.advance(&Told::default().session(), "t", calls).await.unwrap().is_done());
        assert!(disk.commits().len() <= most, "{} commits for {count}", disk.commits().len());
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_of_another_turn_waits_for_the_save_of_an_outcome_or_a_narrowing_that_it_depends_on() {
    let (told, origin) = (Told::default(), Instant::now());
    let (session, mut journal) = (told.session(), open(&Disk::default()).await);
    let late = async {
        sleep(115).await;
        session.run([call("d", "once", "r:y", 0), call("e", "once", "w:z", 0)]).await
    };
    let (logged, ..) = tokio::join!(
        journal.advance(&session, "t", [call("a", "once narrow", "w:x w:y", 100)]),
        session.run([call("b", "once", "r:x", 0), call("c", "once", "r:y", 0)]),
        late,
    );
    logged.unwrap();
    let starts = told.starts().into_iter().map(|(id, time, _)| format!("{id}{}", (time - origin).as_millis()));
    assert_eq!(Vec::from_iter(starts), ["a10", "b70", "e115", "c120", "d120"]);
}

#[tokio::test(start_paused = true)]
async fn after_a_crash_each_call_goes_on_as_far_as_is_safe() {
    let told = Told::default();
    let calls = [
        call("a", "once", "w:a", 10),
        call("b", "once", "w:b", 1000),
        call("c", "once", "r:b", 0),
        call("d", "again", "w:d", 1000),
        call("e", "once", "w:d", 0),
        call("f", "once", "r:f", 1000),
        call("g", "again narrow", "w:g w:h", 100),
        call("h", "once", "r:h", 0),
        call("i", "once", "w:g w:f", 0),
        call("j", "once ask", "w:j", 0),
    ];
    let disk = crash(&told.session(), calls.clone(), 100).await;
    assert_eq!(told.started(), "abdfg");

    let again = Told::default();
    let done = open(&disk).await.advance(&again.session(), "t", calls).await.unwrap();
    assert_eq!(statuses(&done), [OK, Interrupted, Skipped, OK, OK, OK, Interrupted, Skipped, OK, Pending]);
    assert_eq!((again.started(), done.awaiting().count()), ("dfei".to_owned(), 1));
    let keys = |told: &Told| {
        Vec::from_iter(told.starts().into_iter().filter(|(id, ..)| "df".contains(id)).map(|start| start.2))
    };
    assert_eq!(keys(&again), keys(&told));
}

#[tokio::test(start_paused = true)]
async fn an_approval_stands_when_its_call_runs_again() {
    let allowing = Told::default().builder().approver(|_| async { Decision::allow() }).build().unwrap();
    let disk = crash(&allowing, [call("a", "again ask", "w:a", 1000), call("b", "once ask", "r:b", 1000)], 100).await;
    assert_eq!(statuses(&open(&disk).await.resume(&Told::default().session(), "t").await.unwrap()), [OK, OK]);
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_a_crash_has_cut_short_counts_as_never_started() {
    let disk = crash(&Told::default().session(), [call("a", "once", "r:a", 1000)], 100).await;
    let refusing = Told::default().builder().policy(|_| async { Decision::deny("not today") }).build().unwrap();
    assert_eq!(statuses(&open(&disk).await.resume(&refusing, "t").await.unwrap()), [Status::Denied]);
}

#[tokio::test(start_paused = true)]
async fn a_repair_from_before_a_pause_outlasts_a_crash() {
    let (disk, session) = (Disk::default(), Told::default().session());
    let quoted = Call::new("a", "again", r#"{"claims":"w:a","ms":"1000","how":"ask"}"#);
    let mut journal = open(&disk).await;
    journal.advance(&session, "t", [quoted]).await.unwrap();
    journal.resolve("t", 0, Resolution::approve()).await.unwrap();
    timeout(Duration::from_millis(100), journal.resume(&session, "t")).await.unwrap_err();
    let done = open(&disk.copy()).await.resume(&session, "t").await.unwrap();
    assert_eq!((statuses(&done), done.outcomes()[0].repairs().len()), (vec![OK], 1));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_was_started_and_cannot_run_again_is_interrupted_and_still_skips_its_dependants() {
    let (told, calls) = (Told::default(), [call("a", "again", "w:a", 1000), call("b", "once", "r:a", 0)]);
    let session = told.session();
    let disk = crash(&session, calls, 100).await;
    let once = session.registry().get("once").unwrap();
    let view = |tools: Vec<_>| {
        session.with_registry(&tool_runtime::Registry::builder().tools(tools).build().unwrap()).unwrap()
    };
    let refusing = told.builder().policy(|_| async { Decision::deny("not today") }).build().unwrap();
    for changed in
        [view(vec![once.clone()]), view(vec![once.clone(), once.clone().renamed("again").unwrap()]), refusing]
    {
        assert_eq!(statuses(&open(&disk.copy()).await.resume(&changed, "t").await.unwrap()), [Interrupted, Skipped]);
    }
    assert_eq!(told.started(), "a");
}

#[tokio::test(start_paused = true)]
async fn when_the_store_fails_nothing_more_starts_and_a_second_try_loses_nothing() {
    let calls = || [call("a", "once", "w:a", 20), call("b", "once", "w:a", 20), call("c", "once", "w:c", 100)];
    for (saved, fate, failures) in
        (0..4).flat_map(|saved| [(saved, Fate::Refused, 2), (saved, Fate::InDoubt, 2), (saved, Fate::Refused, 1)])
    {
        let (disk, told) = (Disk::default(), Told::default());
        disk.next([vec![Fate::Saved; saved], vec![fate; failures]].concat());
        let (session, mut journal) = (told.session(), open(&disk).await);
        let error = journal.advance(&session, "t", calls()).await.unwrap_err();
        assert_eq!(error.to_string(), "the store failed: the disk is full");
        assert_eq!(told.started(), ["", "ac", "acb", "acb"][saved]);

        let done = journal.advance(&session, "t", calls()).await.unwrap();
        assert_eq!((statuses(&done), told.started().len(), stored(&disk).await), (vec![OK; 3], 3, done));
    }
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_was_with_a_hook_when_the_store_failed_does_not_start() {
    struct Slow;

    impl Hook for Slow {
        async fn before(&self, _: &CallHandle) -> Decision {
            sleep(5 * COMMIT).await;
            Decision::allow()
        }
    }
    let (disk, told) = (Disk::default(), Told::default());
    let session = told.builder().hook(Slow).build().unwrap();
    disk.next([Fate::Refused]);
    open(&disk).await.advance(&session, "t", [call("a", "once", "r:a", 0)]).await.unwrap_err();
    assert_eq!((&*told.started(), statuses(&stored(&disk).await)), ("", vec![Pending]));
}

#[tokio::test(start_paused = true)]
async fn an_outcome_that_was_being_saved_when_the_future_was_dropped_has_its_event() {
    let session = Told::default().session();
    let mut events = session.events();
    crash(&session, [call("a", "once", "w:a", 20)], 35).await;
    assert_eq!(events.drain().filter(|event| matches!(event.kind(), EventKind::Ended { .. })).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_future_that_is_dropped_at_any_moment_runs_no_writer_twice_and_none_is_lost() {
    for ms in 0..65 {
        let (disk, told) = (Disk::default(), Told::default());
        let calls = || [call("a", "once", "w:a", 20), call("b", "once", "w:a", 20)];
        let (session, mut journal) = (told.session(), open(&disk).await);
        timeout(Duration::from_millis(ms), journal.advance(&session, "t", calls())).await.unwrap_err();
        let done = journal.advance(&session, "t", calls()).await.unwrap();
        let expected = match ms {
            10..30 => ([Interrupted, Skipped], "a"),
            40..60 => ([OK, Interrupted], "ab"),
            _ => ([OK, OK], "ab"),
        };
        // Where two things happen at once, either may come first.
        if ms % 10 != 0 {
            assert_eq!((&statuses(&done)[..], &*told.started()), (&expected.0[..], expected.1), "at {ms} ms");
        }
        assert!(["", "a", "ab"].contains(&&*told.started()) && stored(&disk).await == done, "at {ms} ms");
    }
}

#[tokio::test(start_paused = true)]
async fn a_holder_that_may_have_lost_its_journal_cancels_its_calls() {
    let (disk, told, origin) = (Disk::default(), Told::default(), Instant::now());
    let (session, mut journal) = (told.session(), open(&disk).await);
    let calls = [call("a", "once", "w:a", 60_000), call("b", "once", "w:a", 0)];
    let (lost, ()) = tokio::join!(journal.advance(&session, "t", calls), async {
        sleep(100).await;
        disk.lost.notify_waiters();
    });
    assert!(matches!(lost, Err(Error::Lost)) && origin.elapsed().as_secs() == 0 && told.started() == "a");
    assert_eq!(statuses(&journal.resume(&session, "t").await.unwrap()), [OK, OK]);
}

#[tokio::test(start_paused = true)]
async fn a_resolution_is_saved_once_and_one_that_failed_has_no_effect() {
    let (disk, session) = (Disk::default(), Told::default().session());
    let mut journal = open(&disk).await;
    journal.advance(&session, "t", [call("a", "once ask", "w:a", 0)]).await.unwrap();
    disk.next([Fate::InDoubt]);
    journal.resolve("t", 0, Resolution::approve()).await.unwrap_err();
    assert_eq!(statuses(&journal.resume(&session, "t").await.unwrap()), [Pending]);
    assert_eq!(stored(&disk).await.awaiting().count(), 1);

    journal.resolve("t", 0, Resolution::deny("no")).await.unwrap();
    let mut journal = open(&disk).await;
    assert!(matches!(journal.resolve("t", 0, Resolution::approve()).await, Err(Error::Resolve(_))));
    assert_eq!(statuses(&journal.resume(&session, "t").await.unwrap()), [Status::Denied]);
}

#[tokio::test(start_paused = true)]
async fn a_key_names_one_turn_which_runs_once_and_then_writes_no_more() {
    let (disk, told) = (Disk::default(), Told::default());
    let (session, mut journal) = (told.session(), open(&disk).await);
    let calls = [call("a", "once", "w:a", 0), call("b", "once ask", "w:b", 0), call("c", "once", "r:b", 0)];
    let paused = journal.advance(&session, "t", calls.clone()).await.unwrap();
    let commits = disk.commits();
    assert_eq!(journal.advance(&session, "t", calls.clone()).await.unwrap(), paused);
    assert!(matches!(journal.advance(&session, "t", calls[..2].to_vec()).await, Err(Error::OtherCalls { .. })));
    assert!(matches!(journal.resume(&session, "u").await, Err(Error::UnknownTurn { .. })));
    assert_eq!((disk.commits(), &*told.started()), (commits, "a"));
    assert_eq!(
        format!("{journal:?}, {:?}", journal.contents()),
        r#"Journal { key: "", .. }, Contents { turns: 1, .. }"#
    );
}

#[tokio::test(start_paused = true)]
async fn a_killed_agent_keeps_a_finished_result_and_an_awaiting_call() {
    let (disk, told) = (Disk::default(), Told::default());
    let calls = [
        call("a", "once", "w:a", 5),
        call("b", "once", "w:b", 60_000),
        call("c", "once ask", "w:c", 0),
        call("d", "once", "r:d", 0),
    ];
    let mut agent = Agent::new(ScriptedModel::new().calls(calls), told.session()).with_journal(open(&disk).await);
    let (_, left) = tokio::join!(timeout(Duration::from_secs(2), agent.ask("Go.")), async {
        sleep(1000).await;
        disk.copy()
    });

    let model = ScriptedModel::new().text("Done.");
    let mut agent = Agent::new(model.clone(), told.session()).with_journal(open(&left).await);
    let shown = |conversation: &Conversation| {
        Vec::from_iter(conversation.messages()[1].outcomes().iter().map(|outcome| outcome.status()))
    };
    assert_eq!(shown(agent.conversation()), [OK, Interrupted, Pending, OK]);
    assert!(matches!(agent.resume().await, Err(llm::Error::Awaiting { calls: 1, .. })));
    let id = agent.awaiting().next().unwrap().id().to_owned();
    agent.resolve(&id, Resolution::approve()).await.unwrap();

    let mut agent = Agent::new(model.clone(), told.session()).with_journal(open(&left).await);
    assert_eq!(agent.resume().await.unwrap().text(), "Done.");
    assert_eq!((shown(&model.seen()[0]), told.started()), (vec![OK, Interrupted, OK, OK], format!("dab{id}")));
    assert_eq!(&left.store().read("").await.unwrap().conversation().unwrap(), agent.conversation());
}

#[tokio::test(start_paused = true)]
async fn an_agents_journal_is_its_conversation_after_a_prompt_a_cancel_a_failure_and_a_new_history() {
    let (disk, told) = (Disk::default(), Told::default());
    let waits = || [call("a", "once ask", "w:a", 0), call("b", "once", "w:b", 500)];
    let model = ScriptedModel::new()
        .calls(waits())
        .text("One.")
        .calls(waits())
        .calls([call("c", "once", "w:c", 0)])
        .text("Two.");
    let mut earlier = Conversation::new();
    earlier.push_user("Earlier.");
    let mut agent =
        Agent::new(model, told.session()).with_conversation(earlier.clone()).with_journal(open(&disk).await);
    let agrees = async |agent: &Agent| {
        assert_eq!(&disk.store().read("").await.unwrap().conversation().unwrap(), agent.conversation());
    };
    agent.ask("Go.").await.unwrap_err();
    agrees(&agent).await;
    assert_eq!(agent.conversation().messages()[0].text(), "Earlier.");
    agent.ask("Never mind.").await.unwrap();
    agrees(&agent).await;

    let canceller = agent.canceller();
    let (cancelled, ()) = tokio::join!(agent.ask("Again."), async {
        sleep(100).await;
        canceller.cancel();
    });
    assert!(matches!(cancelled, Err(llm::Error::Cancelled)) && agent.awaiting().count() == 0);
    agrees(&agent).await;

    disk.next([Fate::Refused; 2]);
    assert!(matches!(agent.resume().await, Err(llm::Error::Store(_))) && told.starts().len() == 2);
    assert_eq!((agent.resume().await.unwrap().text(), told.starts().len()), ("Two.", 3));
    agrees(&agent).await;

    let commits = disk.commits();
    let mut agent = agent.with_conversation(earlier);
    agent.resume().await.unwrap_err();
    agrees(&agent).await;
    assert!(disk.commits().starts_with(&commits) && agent.conversation().messages().len() == 1);

    agent.set_conversation(Conversation::new());
    agent.save().await.unwrap();
    agrees(&agent).await;
}

#[tokio::test(start_paused = true)]
async fn a_late_step_of_an_agent_writes_no_more_than_an_early_one() {
    let disk = Disk::default();
    let model =
        (0..200).fold(ScriptedModel::new(), |model, n| model.calls([call(&format!("{n:03}"), "once", "w:a", 0)]));
    let agent = Agent::new(model.text("Done."), Told::default().session());
    agent.max_steps(300).with_journal(open(&disk).await).ask("Go.").await.unwrap();
    let sizes = Vec::from_iter(disk.commits().iter().map(String::len));
    assert!(sizes.len() == 402 && sizes[399] + sizes[400] <= sizes[19] + sizes[20] + 2, "{sizes:?}");
}
