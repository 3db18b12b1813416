//! Set-ups that are refused, and what a local domain holds on to.

use tool_runtime::Status::{Ok as Done, Stale};
use tool_runtime::{Domain, Registry, Session, tool};

use crate::spans::Spans;
use crate::support::*;

/// Do nothing.
#[tool(group = "accounts")]
async fn pay() {}

#[test]
fn a_domain_that_would_keep_nothing_apart_is_refused() {
    let builder = || Session::builder(&Registry::builder().tool(pay_tool()).build().unwrap());
    let cases = [
        (builder().refuse_stale_writes(true), "`refuse_stale_writes` needs a `domain`"),
        (builder().domain(&Domain::local([""; 0])), "`domain` has no groups"),
        (
            builder().domain(&Domain::local(["Accounts"])),
            "`domain` names the group `Accounts`, which a tool spells `accounts`",
        ),
    ];
    for (builder, refusal) in cases {
        assert_eq!(builder.build().unwrap_err().to_string(), refusal);
    }
    let (spans, _guard) = Spans::collect();
    builder().domain(&Domain::local(["acounts"])).build().unwrap();
    assert!(
        spans.0.lock().unwrap()["warnings"].contains_key(r#"`domain` names the group "acounts", which no tool claims"#)
    );
}

on_each_kind!(what_is_forgotten_is_stale_until_it_is_read_again);

async fn what_is_forgotten_is_stale_until_it_is_read_again(desk: &Desk) {
    let (careful, other) = desk.careful_and_other();
    run(&careful, "r:fs/old r:fs/untouched").await;
    run(&other, "w:fs/old").await;
    // Each path has 101 slots of its own.
    let deep = "/d".repeat(100);
    let fill = async |range: std::ops::Range<u32>| {
        for n in range.step_by(10) {
            run(&other, &String::from_iter((n..n + 10).map(|n| format!("w:db/{n}{deep} ")))).await;
        }
    };
    fill(0..500).await;
    run(&careful, "r:fs/recent").await;
    fill(500..1200).await;
    let written = careful.run(["w:fs/old", "w:fs/untouched", "w:fs/recent"].map(quick)).await;
    assert_eq!(statuses(&written), [Stale, Stale, Done]);
    assert_eq!([run(&careful, "r:fs/old").await, run(&careful, "w:fs/old").await], [Done; 2]);
    let rows = desk
        .server
        .iter()
        .map(|server| server.query("SELECT count(*) FROM tool_runtime_writes").parse::<u32>().unwrap());
    assert!(rows.sum::<u32>() < 114_000);
}

#[tokio::test]
async fn the_numbers_of_a_local_domain_go_on_rising_in_the_next() {
    let mut numbers = Vec::new();
    for _ in 0..3 {
        numbers.push(number(&Desk::local().builder(0).build().unwrap().run([quick("w:fs")]).await[0]));
    }
    assert!(numbers.is_sorted_by(|a, b| a < b));
}
