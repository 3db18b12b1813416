//! What an update of a context does beside changing it.

use std::sync::mpsc;

use serde_json::json;
use tool_runtime::{Execution, Registry, Session, Snapshot, tool};

use crate::support::*;

/// Panics when it is dropped, once it is armed.
#[derive(Clone)]
struct Fuse(bool);

impl Drop for Fuse {
    fn drop(&mut self) {
        assert!(!self.0 || std::thread::panicking(), "it has blown");
    }
}

/// Arm the fuse.
#[tool(concurrency = "read")]
async fn arm(#[context] fuse: Snapshot<Fuse>) {
    fuse.update(|fuse| fuse.0 = true);
}

#[tokio::test(start_paused = true)]
async fn a_draft_that_panics_as_it_is_discarded_leaves_the_context_as_it_was() {
    let tools = Registry::builder().tool(arm_tool()).build().unwrap();
    let session = Session::builder(&tools).context(Fuse(false)).execution(Execution::Sequential).build().unwrap();
    let mut turn = session.streaming_turn();
    (0..2).for_each(|_| turn.submit(call("arm", json!({}))));
    sleep(10).await;
    drop(turn);
    assert!(!session.context::<Fuse>().unwrap().0);
}

/// Queue an update that tells of itself.
#[tool(concurrency = "read")]
async fn announce(#[context] sender: Snapshot<mpsc::Sender<()>>) {
    sender.update(|sender| sender.send(()).unwrap());
}

#[tokio::test(start_paused = true)]
async fn an_update_is_applied_when_its_turn_ends_though_nobody_looks() {
    let (sender, applied) = mpsc::channel();
    let tools = Registry::builder().tool(announce_tool()).build().unwrap();
    let session = Session::builder(&tools).context(sender).build().unwrap();
    session.run([call("announce", json!({}))]).await;
    assert_eq!(applied.try_recv(), Ok(()));
}
