//! Sees what becomes of an imported server and of the calls to it, in the order of its messages.
//!
//! rmcp gives each notification a task of its own, and forgets a request once it is cancelled.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use rmcp::RoleClient;
use rmcp::model::{
    ClientJsonRpcMessage, GetExtensions, GetMeta, JsonRpcMessage, ProgressToken, RequestId, ServerJsonRpcMessage,
    ServerNotification,
};
use rmcp::transport::Transport;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, watch};

use crate::session::CallHandle;

/// How many of a server's own requests may await their replies. Further ones get none.
const MAX_REQUESTS: usize = 64;

/// Counts the times when a server's tools may have changed: it said so, or went away.
#[derive(Clone, Default)]
pub(super) struct News(watch::Sender<u64>);

impl News {
    pub(super) fn tell(&self) {
        self.0.send_modify(|count| *count += 1);
    }

    pub(super) fn count(&self) -> u64 {
        *self.0.borrow()
    }

    pub(super) async fn after(&self, seen: u64) {
        self.0.subscribe().wait_for(|&count| count != seen).await.expect("this is a sender");
    }
}

/// One call, which travels in the extensions of its request.
pub(super) struct Watch {
    call: CallHandle,
    /// The transport has been given the request, while the server was not known to be gone.
    sent: AtomicBool,
    /// The server has replied, or is gone.
    over: Notify,
}

impl Watch {
    pub(super) fn new(call: CallHandle) -> Arc<Self> {
        Arc::new(Self { call, sent: AtomicBool::new(false), over: Notify::new() })
    }

    pub(super) fn was_sent(&self) -> bool {
        self.sent.load(Ordering::SeqCst)
    }

    pub(super) async fn over(&self) {
        self.over.notified().await;
    }
}

pub(super) struct Watched<T> {
    transport: T,
    calls: HashMap<RequestId, (Option<ProgressToken>, Weak<Watch>)>,
    room: Arc<Semaphore>,
    /// One for each of the server's requests whose reply has not been given to the transport.
    requests: Vec<OwnedSemaphorePermit>,
    is_gone: bool,
    news: News,
}

impl<T> Watched<T> {
    pub(super) fn new(transport: T, news: News) -> Self {
        let room = Arc::new(Semaphore::new(MAX_REQUESTS));
        Self { transport, calls: HashMap::new(), room, requests: Vec::new(), is_gone: false, news }
    }

    fn end(&mut self, id: Option<&RequestId>) {
        id.and_then(|id| self.calls.remove(id)?.1.upgrade()).inspect(|watch| watch.over.notify_one());
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Watched<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        mut message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        let mut permit = None;
        match &mut message {
            JsonRpcMessage::Request(request) => {
                if let Some(watch) = request.request.extensions_mut().remove::<Arc<Watch>>() {
                    watch.sent.store(!self.is_gone, Ordering::SeqCst);
                    self.calls.retain(|_, (_, watch)| watch.strong_count() > 0);
                    let token = request.request.get_meta().get_progress_token();
                    self.calls.insert(request.id.clone(), (token, Arc::downgrade(&watch)));
                }
            }
            JsonRpcMessage::Notification(_) => {}
            _ => permit = self.requests.pop(),
        }
        let sent = self.transport.send(message);
        async move { (sent.await, permit).0 }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let Some(message) = self.transport.receive().await else {
                self.is_gone = true;
                self.news.tell();
                self.calls
                    .drain()
                    .filter_map(|(_, (_, watch))| watch.upgrade())
                    .for_each(|watch| watch.over.notify_one());
                return None;
            };
            match &message {
                JsonRpcMessage::Response(response) => self.end(Some(&response.id)),
                JsonRpcMessage::Error(error) => self.end(error.id.as_ref()),
                JsonRpcMessage::Request(_) => {
                    let Ok(permit) = self.room.clone().try_acquire_owned() else { continue };
                    self.requests.push(permit);
                }
                JsonRpcMessage::Notification(notice) => {
                    if let ServerNotification::ToolListChangedNotification(_) = notice.notification {
                        self.news.tell();
                        continue;
                    }
                    if let ServerNotification::ProgressNotification(report) = &notice.notification {
                        let report = &report.params;
                        let found =
                            self.calls.values().find(|(token, _)| token.as_ref() == Some(&report.progress_token));
                        if let Some(watch) = found.and_then(|(_, watch)| watch.upgrade()) {
                            watch.call.progress(
                                report.progress,
                                report.total,
                                report.message.as_deref().unwrap_or_default(),
                            );
                        }
                        continue;
                    }
                }
            }
            return Some(message);
        }
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.transport.close()
    }
}
