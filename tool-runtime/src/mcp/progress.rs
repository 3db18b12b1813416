//! Passes a call's progress on to an MCP client, rising and at a pace that it can be expected to read.

use std::time::Duration;

use rmcp::model::{ProgressNotificationParam, ProgressToken};
use rmcp::{Peer, RoleServer};
use tokio::time::{Instant, sleep_until};

use crate::session::{Event, EventKind, Events};

/// Reports go out as they come until they are this far ahead of the pace. Then the latest stands for the rest.
const BURST: Duration = Duration::from_secs(2);
const BYTES_A_SECOND: u32 = 32 << 10;
/// What a report takes beside its message.
const FRAME_BYTES: usize = 128;

pub(super) struct Progress {
    events: Events,
    token: ProgressToken,
    /// The protocol demands that each report says more is done than this.
    done: f64,
    /// When all that has been sent will have been, at the pace.
    due: Instant,
}

impl Progress {
    pub(super) fn new(events: Events, token: ProgressToken) -> Self {
        Self { events, token, done: f64::NEG_INFINITY, due: Instant::now() }
    }

    /// Returns once the call has ended and its last report is out, or the client is gone.
    pub(super) async fn forward(mut self, client: &Peer<RoleServer>) {
        let mut unsent = None;
        loop {
            let ready = self.due.checked_sub(BURST).unwrap_or(self.due);
            let event = match unsent {
                Some(_) if ready <= Instant::now() => None,
                Some(_) => tokio::select! { event = self.events.recv() => event, () = sleep_until(ready) => None },
                None => self.events.recv().await,
            };
            match event.as_ref().map(Event::kind) {
                Some(&EventKind::Progress { done, total, ref message }) if done > self.done && done.is_finite() => {
                    let mut report = ProgressNotificationParam::new(self.token.clone(), done);
                    report.total = total.filter(|total| total.is_finite());
                    report.message = Some(message.clone()).filter(|message| !message.is_empty());
                    (self.done, unsent) = (done, Some(report));
                }
                None | Some(EventKind::Ended { .. }) => {
                    let Some(report) = unsent.take() else { return };
                    let bytes = FRAME_BYTES + report.message.as_ref().map_or(0, String::len);
                    self.due = self.due.max(Instant::now()) + Duration::from_secs(bytes as u64) / BYTES_A_SECOND;
                    if client.notify_progress(report).await.is_err() || event.is_some() {
                        return;
                    }
                }
                Some(_) => {}
            }
        }
    }
}
