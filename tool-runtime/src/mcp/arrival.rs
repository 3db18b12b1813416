//! Keeps the calls of one stream in their order of arrival.
//!
//! rmcp gives each request a task of its own, so handlers start in any order. The transport is the
//! last place that sees requests one by one, and there each call gets its place in a line.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ClientRequest, GetExtensions, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use tokio::sync::Notify;

use crate::contain::lock;

type Line = Arc<Mutex<BTreeMap<u64, Arc<Notify>>>>;

/// A call's place. Dropping it leaves the line, so a request that rmcp rejects holds nobody up.
pub(super) struct Place {
    line: Line,
    number: u64,
    first: Arc<Notify>,
}

impl Place {
    /// Waits until all earlier places have been dropped.
    pub(super) async fn reached(&self) {
        self.first.notified().await;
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
}

impl<T> Numbered<T> {
    pub(super) fn new(transport: T) -> Self {
        Self { transport, line: Line::default(), next: 0 }
    }

    fn join(&mut self) -> Place {
        let place = Place { line: self.line.clone(), number: self.next, first: Arc::default() };
        self.next += 1;
        let mut line = lock(&self.line);
        if line.is_empty() {
            place.first.notify_one();
        }
        line.insert(place.number, place.first.clone());
        place
    }
}

impl<T: Transport<RoleServer>> Transport<RoleServer> for Numbered<T> {
    type Error = T::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        self.transport.send(message)
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        let mut message = self.transport.receive().await?;
        if let ClientJsonRpcMessage::Request(request) = &mut message
            && matches!(request.request, ClientRequest::CallToolRequest(_))
        {
            request.request.extensions_mut().insert(Arc::new(self.join()));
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
        let [first, rejected, last] = [(); 3].map(|()| line.join());
        drop(rejected);
        assert!(is_reached(&first) && !is_reached(&last));
        drop(first);
        assert!(is_reached(&last));
    }
}
