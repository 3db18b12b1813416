//! Readers of events that are slow, gone, or on another thread.

use tool_runtime::llm::{Agent, Delta, RunEvent, ScriptedModel};

use crate::support::*;

fn text(events: &[RunEvent]) -> String {
    events
        .iter()
        .filter_map(|event| if let RunEvent::Text { text, .. } = event { Some(&**text) } else { None })
        .collect()
}

fn counting(words: usize) -> (String, Agent) {
    let words = Vec::from_iter((0..words).map(|number| format!("{number} ")));
    let model = Streaming(words.iter().cloned().map(Delta::Text).collect(), ScriptedModel::new().text(words.concat()));
    (words.concat(), Agent::new(model, session()))
}

#[tokio::test]
async fn a_slow_reader_gets_the_whole_text_in_fewer_events() {
    let (whole, mut agent) = counting(50_000);
    let (mut slow, _) = (agent.events(), agent.events());
    agent.ask("Go.").await.unwrap();
    let told = Vec::from_iter(slow.drain());
    assert!(told.len() == 1024 + 3 && text(&told) == whole, "{}", told.len());
    assert!(matches!(told.last(), Some(RunEvent::RunEnded { .. })));
}

#[tokio::test]
async fn one_that_is_too_far_behind_is_told_so_and_holds_nobody_up() {
    let long = "x".repeat(16 << 20);
    let mut agent = Agent::new((0..6).fold(ScriptedModel::new(), |model, _| model.text(&long)), session());
    let (mut stalled, mut awake) = (agent.events(), agent.events());
    for _ in 0..6 {
        agent.ask("Go.").await.unwrap();
        assert!(matches!(awake.drain().last(), Some(RunEvent::RunEnded { .. })));
    }
    let told = Vec::from_iter(stalled.drain());
    assert!(matches!(told.last(), Some(RunEvent::Lagged { .. })) && text(&told).len() == 64 << 20);
    assert_eq!(stalled.recv().await, None);
}

#[tokio::test(flavor = "multi_thread")]
async fn on_many_threads_each_call_is_queued_started_and_ended_in_that_order_before_the_next_message() {
    let calls = || (0..40).map(|n| keyed("", if n % 8 == 0 { "put" } else { "get" }, &n.to_string()));
    let model = (0..25).fold(ScriptedModel::new(), |model, _| model.calls(calls())).text("Done.");
    let mut agent = Agent::new(model, session());
    let mut events = agent.events();
    let run = tokio::spawn(async move { agent.ask("Go.").await });
    let (mut open, mut ended) = (std::collections::HashMap::new(), 0);
    while let Some(event) = events.recv().await {
        match event {
            RunEvent::MessageStarted { .. } => assert!(open.is_empty()),
            RunEvent::CallQueued { id, .. } => assert_eq!(open.insert(id, false), None),
            RunEvent::CallStarted { id, .. } => assert_eq!(open.insert(id, true), Some(false)),
            RunEvent::CallEnded { id, .. } => ended += usize::from(open.remove(&id).unwrap()),
            _ => {}
        }
    }
    assert_eq!((run.await.unwrap().unwrap().text(), ended), ("Done.", 1000));
}
