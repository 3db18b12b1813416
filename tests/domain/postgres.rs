//! What is particular to a domain in PostgreSQL.

use std::time::Duration;

use tool_runtime::Status::{Denied, Failed, Ok as Done, Stale};
use tool_runtime::{Checkpoint, Domain};

use crate::server::{PASSWORD, Proxy, Server, free_port, url};
use crate::support::*;

async fn until(server: &Server, sql: &str, answer: &str) {
    soon(async {
        while server.query(sql) != answer {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_pooler_other_groups_and_a_server_that_is_down_are_refused_with_the_reason() {
    let mut desk = Desk::postgres(&[]).await;
    let server = desk.server.as_mut().unwrap();
    let cases = [
        (server.pooled(), &GROUPS[..], "a pooler in transaction mode"),
        (server.url(), &GROUPS[..1], r#"the groups ["db","fs"] in a live process, and ["fs"] in this one"#),
        (url(free_port()), &GROUPS[..], "refused"),
    ];
    for (url, groups, reason) in cases {
        let error = Domain::postgres(url, "desk", groups).await.unwrap_err();
        assert!(error.to_string().contains(reason) && !format!("{error:?}").contains(PASSWORD), "{error}");
    }
    let Desk { domains, server, .. } = desk;
    assert!(!format!("{domains:?}").contains(PASSWORD));
    drop(domains);
    Domain::postgres(server.as_ref().unwrap().url(), "desk", ["fs"]).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn names_keep_domains_apart_and_many_sessions_leave_nothing_on_two_connections() {
    let desk = Desk::postgres(&[]).await;
    let server = desk.server.as_ref().unwrap();
    let other = Domain::postgres(server.url(), "desk\0'; --", GROUPS).await.unwrap();
    let sessions: [_; 100] = desk.sessions();
    let holding = desk.holding(&sessions[0], "a", "exclusive").await;
    assert_eq!(run(&desk.outside().domain(&other).build().unwrap(), "exclusive").await, Done);
    let mut waiting = vec![holding];
    for session in &sessions[1..] {
        waiting.push(Running::waiting(session, quick("w:db#private-key")).await);
    }
    until(server, "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'tool-runtime'", "6").await;
    assert_eq!(server.query("SELECT count(*) FROM tool_runtime_tickets t WHERE t::text NOT LIKE '%private%'"), "100");
    desk.let_go("a");
    for waiting in waiting {
        assert_eq!(waiting.status().await, Done);
    }
    until(
        server,
        "SELECT (SELECT count(*) FROM tool_runtime_tickets) + (SELECT count(*) FROM tool_runtime_slots)",
        "0",
    )
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn many_begin_at_once_whatever_the_servers_isolation() {
    let server = Server::start(&["default_transaction_isolation = serializable"]);
    let joining = (0..12).map(|_| Domain::postgres(server.url(), "desk", GROUPS));
    assert!(tokio::task::JoinSet::from_iter(joining).join_all().await.into_iter().map(Result::unwrap).count() == 12);
}

/// A deferred trigger holds up the commit of the first ticket, which the second call then cannot see.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_ticket_that_commits_late_is_not_overtaken() {
    let desk = Desk::postgres(&["default_transaction_isolation = 'repeatable read'"]).await;
    let (server, [a, b]) = (desk.server.as_ref().unwrap(), desk.sessions());
    server.query(
        "CREATE SEQUENCE tickets;
         CREATE FUNCTION late() RETURNS trigger LANGUAGE plpgsql AS
         $$ BEGIN PERFORM pg_sleep(2) WHERE nextval('tickets') = 1; RETURN NULL; END $$;
         CREATE CONSTRAINT TRIGGER late AFTER INSERT ON tool_runtime_tickets INITIALLY DEFERRED
         FOR EACH ROW EXECUTE FUNCTION late()",
    );
    let _first = Running::new(&a, [held("first", "w:fs")]);
    until(server, "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'", "1").await;
    let _second = Running::waiting(&b, held("second", "w:fs")).await;
    assert_eq!(desk.started("first").await, "first");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn claims_marks_and_numbers_outlast_a_crash_of_the_server() {
    let desk = Desk::postgres(&["synchronous_commit = off", "wal_writer_delay = 10s"]).await;
    let (server, (careful, other)) = (desk.server.as_ref().unwrap(), desk.careful_and_other());
    run(&careful, "r:db#1 r:db#2").await;
    run(&other, "w:db#1").await;
    let holding = desk.holding(&other, "a", "w:fs").await;
    server.control("restart");
    let waiting = Running::waiting(&careful, quick("w:fs")).await;
    desk.let_go("a");
    assert!(number(&holding.outcome().await) < number(&waiting.outcome().await));
    assert_eq!([run(&careful, "w:db#1").await, run(&careful, "w:db#2").await], [Stale, Done]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn while_the_server_is_down_no_call_runs_and_then_the_same_session_goes_on() {
    let desk = Desk::postgres(&[]).await;
    let (server, [a, b]) = (desk.server.as_ref().unwrap(), desk.sessions());
    let holding = desk.holding(&a, "a", "w:fs").await;
    let waiting = Running::waiting(&b, quick("w:fs")).await;
    server.control("stop");
    let (cancelled, denied) = tokio::join!(holding.outcome(), waiting.outcome());
    assert_eq!((cancelled.status(), cancelled.text(), denied.status()), (Failed, "cancelled", Denied));
    assert!(denied.text().starts_with("Not run") && denied.text().contains("cannot be reached"), "{denied:?}");
    assert_eq!([run(&a, "r:fs").await, run(&a, "w:own").await], [Denied, Done]);
    server.control("start");
    assert_eq!([run(&a, "w:fs").await, run(&b, "w:fs").await], [Done; 2]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_holder_that_is_cut_off_ends_its_call_before_another_begins_and_its_write_counts() {
    let desk = Desk::postgres(&[]).await;
    let (proxy, careful) = (Proxy::before(desk.server.as_ref().unwrap().port), desk.careful());
    let far = desk.outside().domain(&Domain::postgres(url(proxy.port), "desk", GROUPS).await.unwrap());
    let far = far.grace_period(Duration::from_secs(60)).build().unwrap();
    run(&careful, "r:fs").await;
    let mut holding =
        Running::new(&far, [call(serde_json::json!({ "claims": "w:fs", "name": "far", "then": "hang" }))]);
    desk.started("far").await;
    proxy.cut(false);
    let successor = Running::waiting(&careful, quick("w:fs")).await;
    assert_eq!(successor.status().await, Stale);
    assert!(holding.events.drain().any(|event| matches!(event.kind(), tool_runtime::EventKind::Ended { .. })));

    assert_eq!(statuses(&soon(far.run(["w:fs"; 20].map(quick))).await), [Denied; 20]);
    proxy.mend();
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(run(&far, "w:fs").await, Done);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_domain_whose_tables_are_locked_denies_calls_though_its_lease_is_renewed() {
    let desk = Desk::postgres(&[]).await;
    let (server, [a]) = (desk.server.as_ref().unwrap(), desk.sessions());
    std::thread::scope(|scope| {
        scope.spawn(|| server.query("LOCK tool_runtime_domains; SELECT pg_sleep(13)"));
        tokio::task::block_in_place(|| {
            tokio::runtime::Handle::current().block_on(async {
                until(server, "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'", "1").await;
                assert_eq!(run(&a, "w:fs").await, Denied);
            });
        });
    });
    assert_eq!(run(&a, "w:fs").await, Done);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_holder_whose_last_commits_are_lost_stops_its_calls() {
    let desk = Desk::postgres(&[]).await;
    let (server, [a]) = (desk.server.as_ref().unwrap(), desk.sessions());
    let holding = desk.holding(&a, "a", "w:fs").await;
    server.query("UPDATE tool_runtime_members SET serial = 0; TRUNCATE tool_runtime_tickets, tool_runtime_slots");
    server.control("restart");
    assert_eq!((holding.outcome().await.text(), run(&a, "w:fs").await), ("cancelled", Done));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn tables_of_version_1_still_know_who_has_written_what() {
    let server = Server::start(&[]);
    server.query(include_str!("postgres-v1.sql"));
    let domain = Domain::postgres(server.url(), "desk", GROUPS).await.unwrap();
    let session = Desk::local().outside().domain(&domain).refuse_stale_writes(true).build().unwrap();
    let seen: Checkpoint = serde_json::from_str(include_str!("postgres-v1-seen.json")).unwrap();
    session.recall(seen.outcomes());
    let outcomes = soon(session.run(["w:fs/a", "w:fs/b", "w:db#1", "w:db#2"].map(quick))).await;
    assert_eq!(statuses(&outcomes), [Stale, Done, Stale, Done]);
}
