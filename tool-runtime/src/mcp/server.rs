//! Serves a session over stdio or streamable HTTP.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use rmcp::ServiceExt;
use rmcp::model::ClientJsonRpcMessage;
use rmcp::service::ServerInitializeError;
use rmcp::transport::StreamableHttpServerConfig;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::net::TcpListener;
use tokio::sync::watch;

use super::Error;
use super::arrival::Numbered;
use super::handler::Handler;
use super::http;
use super::message::{MAX_BYTES, mended_lines};
use crate::error::BuildError;
use crate::registry::Registry;
use crate::session::Session;

/// Offers the tools of a [`Session`] to MCP clients.
///
/// All clients share the session, so conflicting calls never overlap. Over stdio they also run in
/// their order of arrival. Over HTTP each call is a request of its own, and order is the client's
/// to keep.
///
/// ```no_run
/// use tool_runtime::{Registry, Session, mcp};
///
/// # async fn run() -> Result<(), Box<dyn std::error::Error>> {
/// let session = Session::builder(&Registry::collect()?).build()?;
/// mcp::Server::new(session).serve_stdio().await?;
/// # Ok(())
/// # }
/// ```
#[must_use]
pub struct Server {
    handler: Handler,
    /// Dropped before serving, so that clients are promised no change if nobody can make one.
    tool_list: ToolList,
    address: IpAddr,
    bearer_token: Option<String>,
    config: StreamableHttpServerConfig,
}

/// A [`Server`] that has its port.
#[derive(Debug)]
#[must_use = "it answers no request until `serve` is awaited"]
pub struct Listener {
    server: Server,
    socket: TcpListener,
    address: SocketAddr,
}

/// Changes the tools of a [`Server`], before or while it serves.
#[derive(Clone, Debug)]
pub struct ToolList(watch::Sender<Session>);

impl ToolList {
    /// Serves the tools of `registry` from now on, in a [view](Session::with_registry) of the same session, and
    /// tells the clients. Calls that have arrived keep their tools and their places.
    ///
    /// # Errors
    ///
    /// If the tools need what the session lacks. Nothing has changed then.
    pub fn replace(&self, registry: &Registry) -> Result<(), BuildError> {
        let session = self.0.borrow().clone();
        self.0.send_replace(session.with_registry(registry)?);
        Ok(())
    }
}

impl Server {
    /// A server of the tools of `session`.
    pub fn new(session: Session) -> Self {
        let config =
            StreamableHttpServerConfig::default().enforce_origin_validation().with_max_request_body_bytes(MAX_BYTES);
        let (sender, view) = watch::channel(session);
        let (handler, tool_list) = (Handler::new(view), ToolList(sender));
        Self { handler, tool_list, address: Ipv4Addr::LOCALHOST.into(), bearer_token: None, config }
    }

    /// A handle by which the tools can be changed. While one exists, clients are told that the list may change.
    pub fn tool_list(&self) -> ToolList {
        self.tool_list.clone()
    }

    /// Sets the name and version that clients are told. The default is this library's.
    pub fn name(mut self, name: impl Into<String>, version: impl Into<String>) -> Self {
        (self.handler.name, self.handler.version) = (name.into(), version.into());
        self
    }

    /// Sets what a client may tell its model about the server as a whole.
    pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
        self.handler.instructions = Some(instructions.into());
        self
    }

    /// Sets the address to listen on. The default is `127.0.0.1`. There is no TLS.
    pub fn address(self, address: impl Into<IpAddr>) -> Self {
        Self { address: address.into(), ..self }
    }

    /// Refuses HTTP requests without `Authorization: Bearer` and this token.
    pub fn bearer_token(self, token: impl AsRef<str>) -> Self {
        Self { bearer_token: Some(token.as_ref().trim().to_owned()), ..self }
    }

    /// Accepts a `Host` such as `tools.example.com`, beside the loopback names.
    pub fn allow_host(mut self, host: impl Into<String>) -> Self {
        self.config.allowed_hosts.push(host.into());
        self
    }

    /// Accepts an `Origin` such as `https://app.example.com:443`, beside the server's own on
    /// loopback. A request without one, which is not a browser's, needs no entry.
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.config.allowed_origins.push(origin.into());
        self
    }

    /// Serves one client on standard input and output, until it closes the input.
    ///
    /// Nothing else in the program may print to standard output.
    ///
    /// # Errors
    ///
    /// If the client does not speak MCP.
    pub async fn serve_stdio(self) -> Result<(), Error> {
        drop(self.tool_list);
        let (input, output) = rmcp::transport::stdio();
        let transport = AsyncRwTransport::new_server(mended_lines::<ClientJsonRpcMessage>(input), output);
        match self.handler.for_connection().serve(Numbered::new(transport)).await {
            Ok(running) => running.waiting().await.map(drop).map_err(Error::serve),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(Error::serve(error)),
        }
    }

    /// Takes a port for streamable HTTP. Port 0 takes any free one.
    ///
    /// # Errors
    ///
    /// If the port cannot be had, or the bearer token is empty.
    pub async fn listen(self, port: u16) -> Result<Listener, Error> {
        if self.bearer_token.as_deref() == Some("") {
            return Err(Error::Serve("the bearer token is empty".into()));
        }
        let socket = TcpListener::bind((self.address, port)).await.map_err(Error::serve)?;
        Ok(Listener { address: socket.local_addr().map_err(Error::serve)?, socket, server: self })
    }
}

impl Listener {
    /// The URL for clients, such as `http://127.0.0.1:8000/mcp`.
    pub fn url(&self) -> String {
        format!("http://{}/mcp", self.address)
    }

    /// Serves clients until the future is dropped, which cancels their calls.
    ///
    /// # Errors
    ///
    /// If the socket fails for good.
    pub async fn serve(self) -> Result<(), Error> {
        let Server { handler, tool_list, bearer_token, mut config, .. } = self.server;
        drop(tool_list);
        config.allowed_hosts.push(self.address.to_string());
        config
            .allowed_origins
            .extend(["localhost", "127.0.0.1", "[::1]"].map(|host| format!("http://{host}:{}", self.address.port())));
        match http::serve(self.socket, handler, bearer_token, config).await {}
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("name", &self.handler.name)
            .field("tools", self.handler.session().registry())
            .finish_non_exhaustive()
    }
}
