//! The way to an imported server, which outlasts any one connection to it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rmcp::RoleClient;
use rmcp::model::{ClientConfig, Implementation, ProtocolVersion, SubscriptionFilter};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, Transport};
use serde_json::Value;
use tokio::sync::{Mutex, oneshot};
use tokio::task::JoinSet;

use super::child::Program;
use super::remote::{GONE, Remote, describe};
use super::watch::{News, Watched};
use super::web::Web;
use crate::contain::BoxFuture;
use crate::secrets::Secrets;
use crate::session::CallHandle;
use crate::tool::Returned;
use crate::wording::error_text;

/// How long a server has to confirm a subscription.
const TIME_TO_CONFIRM: Duration = Duration::from_secs(5);
/// How long after a subscription has ended that is told, lest a server that ends each at once be asked without pause.
const TIME_TO_RENEW: Duration = Duration::from_secs(1);

type Service = RunningService<RoleClient, ClientConfig>;

pub(super) enum Source {
    Program(Program),
    Web(Web, StreamableHttpClientTransportConfig),
}

/// Dropping it closes the connection, and ends a child process.
pub(super) struct Link {
    /// Locked throughout a restart, so that calls wait for that.
    connection: Mutex<Connection>,
    secrets: Secrets,
    pub(super) news: News,
    /// The number of the connection, from 1. It changes only while `connection` is locked.
    number: AtomicU64,
    /// The number of the latest connection that a call found to be gone.
    lost: AtomicU64,
}

struct Connection {
    source: Source,
    service: Service,
    /// The task that keeps a subscription to changes open, and a channel that closes before it tells of the end.
    subscriber: Option<(JoinSet<()>, oneshot::Sender<()>)>,
}

impl Source {
    pub(super) fn url(url: String, bearer_token: Option<String>) -> Result<(Self, Secrets), String> {
        let parsed = reqwest::Url::parse(&url).map_err(|error| format!("its URL is not valid: {error}"))?;
        let secrets = Secrets::new(bearer_token.as_deref(), Some(&parsed), std::iter::once(parsed.path()));
        let mut config = StreamableHttpClientTransportConfig::with_uri(url);
        config.auth_header = bearer_token;
        let web = Web::new().map_err(|error| error_text(&error))?;
        Ok((Self::Web(web, config), secrets))
    }

    async fn open(&mut self, news: &News, secrets: &Secrets) -> Result<Service, String> {
        match self {
            Self::Program(program) => greet(|| program.start(), news, secrets).await,
            Self::Web(web, config) => {
                greet(|| Ok(StreamableHttpClientTransport::with_client(web.clone(), config.clone())), news, secrets)
                    .await
            }
        }
    }
}

/// Asks for the server's protocol version. An older server may hang up at that, so `open` is called
/// once more for the handshake that it expects.
async fn greet<T: Transport<RoleClient> + 'static>(
    mut open: impl FnMut() -> Result<T, String>,
    news: &News,
    secrets: &Secrets,
) -> Result<Service, String> {
    let mut open = || open().map(|transport| Watched::new(transport, news.clone()));
    let mut client = ClientConfig::default();
    client.client_info = Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
    client.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
    let either = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    };
    let service = match client.clone().serve_with_lifecycle(open()?, either).await {
        Ok(service) => Ok(service),
        Err(_) => client.serve_with_lifecycle(open()?, ClientLifecycleMode::Initialize).await,
    };
    service.map_err(|error| describe(&error, secrets))
}

impl Link {
    pub(super) async fn open(mut source: Source, secrets: Secrets) -> Result<Self, String> {
        let news = News::default();
        let service = source.open(&news, &secrets).await?;
        let connection = Mutex::new(Connection { source, service, subscriber: None });
        Ok(Self { connection, secrets, news, number: AtomicU64::new(1), lost: AtomicU64::new(0) })
    }

    /// Ends the server before it starts the next, so that no two are ever at work. If that fails, it is gone.
    pub(super) async fn restart(&self) -> Result<(), String> {
        let connection = &mut *self.connection.lock().await;
        self.news.tell();
        connection.subscriber = None;
        // It fails only if the connection's task has panicked, which has closed it too.
        let _ = connection.service.close().await;
        connection.service = connection.source.open(&self.news, &self.secrets).await?;
        self.number.fetch_add(1, Ordering::SeqCst);
        Ok(())
    }

    /// The server's tools, and the count of the news that they are at least as new as.
    pub(super) async fn list(&self) -> Result<(Vec<Value>, u64), String> {
        let mut connection = self.connection.lock().await;
        connection.subscribe(&self.news).await;
        let (remote, seen) = (self.remote(connection.service.peer()), self.news.count());
        drop(connection);
        Ok((remote.list().await?, seen))
    }

    /// Takes a call that is being submitted, and returns what sends it.
    pub(super) fn submit(
        self: Arc<Self>,
        name: String,
        arguments: Value,
    ) -> impl FnOnce(CallHandle) -> BoxFuture<'static, Returned> {
        let number = self.number.load(Ordering::SeqCst);
        move |call| {
            Box::pin(async move {
                let remote = self.remote(self.connection.lock().await.service.peer());
                // The server may have been restarted since, but this call must not run without one before it.
                if self.lost.load(Ordering::SeqCst) >= number {
                    return Err(GONE.into());
                }
                remote.call(name, arguments, &call).await
            })
        }
    }

    fn remote(&self, peer: &rmcp::Peer<RoleClient>) -> Remote<'_> {
        let number = self.number.load(Ordering::SeqCst);
        Remote { peer: peer.clone(), number, secrets: &self.secrets, news: &self.news, lost: &self.lost }
    }
}

impl Connection {
    /// In the newer protocol, a server tells of changes only those who have asked.
    async fn subscribe(&mut self, news: &News) {
        let tells = self.service.peer_info().is_some_and(|server| {
            server.protocol_version > ProtocolVersion::LATEST_WITH_INITIALIZE
                && server.capabilities.tools.as_ref().is_some_and(|tools| tools.list_changed == Some(true))
        });
        if !tells || self.subscriber.as_ref().is_some_and(|(_, open)| !open.is_closed()) {
            return;
        }
        let asking = self.service.listen(SubscriptionFilter::builder().tools_list_changed().build());
        let Ok(Ok(mut subscription)) = tokio::time::timeout(TIME_TO_CONFIRM, asking).await else {
            return tracing::warn!(target: "tool_runtime", "an MCP server took no subscription to changes of its tools");
        };
        let (news, mut task, (open, end)) = (news.clone(), JoinSet::new(), oneshot::channel());
        if subscription.acknowledged().tools_list_changed == Some(true) {
            task.spawn(async move {
                // The transport has seen each notification already.
                while let Ok(Some(_)) = subscription.next().await {}
                tokio::time::sleep(TIME_TO_RENEW).await;
                drop(end);
                news.tell();
            });
            self.subscriber = Some((task, open));
        }
    }
}
