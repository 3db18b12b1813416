//! The dry run and the timeline.

use tool_runtime::{Call, Execution, Timeline};

use crate::nesting::{own, under};
use crate::support::*;

#[test]
fn a_plan_shows_claims_and_waits_and_runs_nothing() {
    let calls = [put("a", "1"), get("a"), hold("w:fs/a", 1), hold("r:fs w:store", 1), Call::new("", "\u{1b}[2J", "{}")];
    let session = session();
    let expected = r#"#  call                                              claims                waits for
1  slow_write {"key":"a","value":"1"}                write store           -
2  read_back {"key":"a"}                             read store            #1 on store
3  work {"claims":"w:fs/a","ms":1,"then":"ok"}       write fs/a            -
4  work {"claims":"r:fs w:store","ms":1,"then":"ok…  read fs, write store  #1, #2 on store; #3 on fs
5  \u{1b}[2J {}                                      (unknown tool)        -
"#;
    assert_eq!(session.plan(calls.clone()).to_string(), expected);
    assert!(session.state::<Store>().unwrap().0.lock().unwrap().is_empty());
    let sequential = builder().execution(Execution::Sequential).build().unwrap().plan(calls);
    assert_eq!(Vec::from_iter(sequential.calls()[2].waits_for()), [(0, "everything"), (1, "everything")]);
}

#[tokio::test(start_paused = true)]
async fn a_timeline_nests_children_marks_the_critical_path_and_leaves_out_idle_time() {
    let session = own().build().unwrap();
    let mut events = session.events();
    session.run([put("a", "1"), hold("w:b", 20), under("r:store", &[hold("r:store", 10), hold("r:store", 30)])]).await;
    sleep(9000).await;
    session.run([hold_then("w:a", 40, "panic"), hold("r:a", 1)]).await;
    let timeline: Timeline = events.drain().collect();
    let expected = r#"#   call                                                            waited  for  ran     status
1*  slow_write {"key":"a","value":"1"}    ██████████··············  0.0 ms       50 ms   ok
2   work {"claims":"w:b","ms":20,"then"…  ████····················  0.0 ms       20 ms   ok
3*  delegate {"calls":[["work","{\"clai…  ░░░░░░░░░░██████········  50 ms   #1   30 ms   ok
4     work {"claims":"r:store","ms":10,…  ··········██············  0.0 ms       10 ms   ok
5*    work {"claims":"r:store","ms":30,…  ··········██████········  0.0 ms       30 ms   ok
6*  work {"claims":"w:a","ms":40,"then"…  ················████████  0.0 ms       40 ms   panicked
7*  work {"claims":"r:a","ms":1,"then":…  ················░░░░░░░░  40 ms   #6   0.0 ms  skipped
total 120 ms, serial total 140 ms (░ waiting, █ running, * critical path)"#;
    assert_eq!(timeline.to_string(), expected);
}

#[tokio::test(start_paused = true)]
async fn a_picture_has_a_row_for_each_call_and_its_bars_are_to_the_scale_of_its_grid() {
    let session = deferring(builder());
    let mut events = session.events();
    session.run([hold("w:a", 10), hold("w:a", 30), hold_then("w:b", 0, "ask")]).await;
    let svg = Timeline::from_iter(events.drain()).to_svg();
    let document = roxmltree::Document::parse(&svg).unwrap();
    let having = |key, value| document.descendants().filter(move |node| node.attribute(key) == Some(value));
    let grid =
        having("text-anchor", "middle").map(|label| [label.attribute("x").unwrap(), label.text().unwrap()].join(" "));
    assert_eq!(Vec::from_iter(grid), ["372 0.0 ms", "457 10 ms", "542 20 ms", "627 30 ms", "712 40 ms"]);
    let bars =
        having("height", "14").map(|bar| ["x", "width", "y", "fill"].map(|key| bar.attribute(key).unwrap()).join(" "));
    assert_eq!(Vec::from_iter(bars), ["372.0 85.0 66 #0550ae", "457.0 255.0 88 #0550ae", "372.0 2.0 110 #59636e"]);
}

#[tokio::test]
async fn what_a_model_sent_stays_text_in_both_pictures() {
    let session = session();
    let mut events = session.events();
    session.run([Call::new("", "<script>\u{1b}[0m", "</text>&\u{0}\u{202e}\u{ffff}\n]]>")]).await;
    let timeline: Timeline = events.drain().collect();
    let svg = timeline.to_svg();
    let document = roxmltree::Document::parse(&svg).unwrap();
    assert!(document.descendants().all(|node| !node.has_tag_name("script")));
    assert!(
        document
            .descendants()
            .any(|node| node.text().is_some_and(|text| text.contains("<script>\\u{1b}[0m </text>&\\0")))
    );
    assert!(!timeline.to_string().contains(['\u{1b}', '\0', '\u{202e}']));
    assert!(roxmltree::Document::parse(&Timeline::default().to_svg()).is_ok());
}
