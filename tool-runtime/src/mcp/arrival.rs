//! Keeps the calls of one stream in their order of arrival, and bounds what its client can leave unread.
//!
//! rmcp gives each request a task of its own, so handlers start in any order. The transport is the
//! last place that sees requests one by one, and there each call gets its place in a line.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, OnceLock};

use rmcp::RoleServer;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, GetExtensions, JsonRpcMessage, RequestId,
    ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

use crate::contain::lock;

/// How many calls may have started whose replies are not yet written. The others wait in the line.
const MAX_STARTED: usize = 256;

/// The bytes of the requests whose replies are not yet written, past which no more are read.
const MAX_BYTES: usize = 64 << 20;
/// What a call counts beside its text, and what any other request does, for the sake of its reply.
const CALL_BYTES: usize = 2 << 10;
const OTHER_BYTES: usize = 256 << 10;

type Line = Arc<Mutex<BTreeMap<u64, Arc<Notify>>>>;

/// A request's part of those limits. It is kept until its handler has returned and its reply is written.
pub(super) struct Share {
    _bytes: OwnedSemaphorePermit,
    started: OnceLock<OwnedSemaphorePermit>,
}

/// A call's place. Dropping it leaves the line, so a request that rmcp rejects holds nobody up.
pub(super) struct Place {
    line: Line,
    number: u64,
    first: Arc<Notify>,
    starts: Arc<Semaphore>,
    share: Arc<Share>,
}

impl Place {
    /// Waits until all earlier places have been dropped, and the call may start.
    pub(super) async fn reached(&self) -> Arc<Share> {
        self.first.notified().await;
        let started = self.starts.clone().acquire_owned().await.expect("it is never closed");
        self.share.started.get_or_init(|| started);
        self.share.clone()
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut line = lock(&self.line);
        line.remove(&self.number);
        if let Some((_, first)) = line.first_key_value() {
            first.notify_one();
        }
    }
}

/// A transport that puts an `Arc<Place>` in the extensions of each call.
pub(super) struct Numbered<T> {
    transport: T,
    line: Line,
    next: u64,
    starts: Arc<Semaphore>,
    bytes: Arc<Semaphore>,
    /// Those whose replies have not been given to the transport, and that were not cancelled.
    open: HashMap<RequestId, Arc<Share>>,
    /// A message that has been read, and its bytes. It is kept here, since `receive` may be dropped while it waits.
    waiting: Option<(ClientJsonRpcMessage, usize)>,
}

impl<T> Numbered<T> {
    pub(super) fn new(transport: T) -> Self {
        let [starts, bytes] = [MAX_STARTED, MAX_BYTES].map(|permits| Arc::new(Semaphore::new(permits)));
        Self { transport, line: Line::default(), next: 0, starts, bytes, open: HashMap::new(), waiting: None }
    }

    fn join(&mut self, share: Arc<Share>) -> Place {
        let (line, starts) = (self.line.clone(), self.starts.clone());
        let place = Place { line, number: self.next, first: Arc::default(), starts, share };
        self.next += 1;
        let mut line = lock(&self.line);
        if line.is_empty() {
            place.first.notify_one();
        }
        line.insert(place.number, place.first.clone());
        place
    }
}

fn bytes(message: &ClientJsonRpcMessage) -> usize {
    match message {
        JsonRpcMessage::Request(request) if matches!(request.request, ClientRequest::CallToolRequest(_)) => {
            CALL_BYTES + serde_json::to_vec(request).map_or(0, |text| text.len())
        }
        JsonRpcMessage::Request(_) => OTHER_BYTES,
        _ => 0,
    }
}

impl<T: Transport<RoleServer>> Transport<RoleServer> for Numbered<T> {
    type Error = T::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        let share = match &message {
            JsonRpcMessage::Response(response) => self.open.remove(&response.id),
            JsonRpcMessage::Error(error) => error.id.as_ref().and_then(|id| self.open.remove(id)),
            _ => None,
        };
        let sent = self.transport.send(message);
        async move { (sent.await, share).0 }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        if self.waiting.is_none() {
            let message = self.transport.receive().await?;
            let bytes = bytes(&message).min(MAX_BYTES);
            self.waiting = Some((message, bytes));
        }
        let bytes = self.bytes.clone().acquire_many_owned(self.waiting.as_ref()?.1 as u32).await.ok()?;
        let (mut message, _) = self.waiting.take()?;
        match &mut message {
            JsonRpcMessage::Request(request) => {
                let share = Arc::new(Share { _bytes: bytes, started: OnceLock::new() });
                self.open.insert(request.id.clone(), share.clone());
                if let ClientRequest::CallToolRequest(_) = request.request {
                    request.request.extensions_mut().insert(Arc::new(self.join(share)));
                }
            }
            JsonRpcMessage::Notification(notice) => {
                if let ClientNotification::CancelledNotification(cancel) = &notice.notification {
                    cancel.params.request_id.as_ref().and_then(|id| self.open.remove(id));
                }
            }
            _ => {}
        }
        Some(message)
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.transport.close()
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::task::{Context, Waker};

    use super::*;

    fn is_reached(place: &Place) -> bool {
        pin!(place.reached()).poll(&mut Context::from_waker(Waker::noop())).is_ready()
    }

    #[test]
    fn a_rejected_request_does_not_let_the_next_overtake() {
        let mut line = Numbered::new(());
        let [first, rejected, last] = [(); 3].map(|()| {
            let bytes = line.bytes.clone().try_acquire_owned().unwrap();
            line.join(Arc::new(Share { _bytes: bytes, started: OnceLock::new() }))
        });
        drop(rejected);
        assert!(is_reached(&first) && !is_reached(&last));
        drop(first);
        assert!(is_reached(&last));
    }
}
