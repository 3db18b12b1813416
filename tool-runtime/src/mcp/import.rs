//! Makes tools of those of an MCP server.

use std::collections::{HashMap, HashSet};
use std::error::Error as _;
use std::fmt;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use serde_json::{Value, json};

use super::child::Program;
use super::error::{Error, unusable};
use super::remote::Remote;
use super::web::Web;
use crate::call::error_text;
use crate::error::BuildError;
use crate::order::Claim;
use crate::secrets::Secrets;
use crate::tool::Tool;

/// An MCP server whose tools are to be used as one's own.
///
/// They write one group, which has the server's name, so each call is sent only after the reply
/// to the one before. Arguments are validated and repaired here, before they are sent.
///
/// ```no_run
/// use std::process::Command;
/// use tool_runtime::{Claim, Registry, mcp};
///
/// # async fn run() -> Result<(), Box<dyn std::error::Error>> {
/// let mut command = Command::new("mcp-server-filesystem");
/// command.arg("/srv/project");
/// let files = mcp::Import::command("files", command)
///     .inherit_env(false)
///     .prefix("files_")
///     // This one now conflicts with local tools that claim the same path in the group "fs".
///     .configure("write_file", |tool| {
///         tool.access(|args| [Claim::write("files"), Claim::write("fs").path(args["path"].as_str().unwrap_or(""))])
///     })
///     .connect()
///     .await?;
/// files.unusable().iter().for_each(|problem| eprintln!("{problem}"));
/// let registry = Registry::builder().tools(files.tools().to_vec()).build()?;
/// # Ok(())
/// # }
/// ```
#[must_use]
pub struct Import {
    name: String,
    source: Source,
    prefix: String,
    trust_hints: bool,
    inherit_env: bool,
    bearer_token: Option<String>,
    timeout: Duration,
    changes: Vec<(String, Box<Change>)>,
}

type Change = dyn FnOnce(Tool) -> Tool + Send + Sync;

enum Source {
    Command(Box<Command>),
    Url(String),
}

/// The tools of an imported server. The connection lasts until they and their clones are dropped.
#[derive(Clone, Debug)]
pub struct Imported {
    tools: Vec<Tool>,
    unusable: Vec<BuildError>,
}

impl Import {
    /// A server to be started as a child process, and spoken to over stdio.
    ///
    /// Its log goes where the command's `stderr` says, which by default is this program's own.
    pub fn command(name: impl Into<String>, command: Command) -> Self {
        Self::new(name.into(), Source::Command(Box::new(command)))
    }

    /// A server to be reached over streamable HTTP.
    pub fn url(name: impl Into<String>, url: impl Into<String>) -> Self {
        Self::new(name.into(), Source::Url(url.into()))
    }

    fn new(name: String, source: Source) -> Self {
        let timeout = Duration::from_secs(60);
        Self {
            name,
            source,
            prefix: String::new(),
            trust_hints: false,
            inherit_env: true,
            bearer_token: None,
            timeout,
            changes: Vec::new(),
        }
    }

    /// Puts `prefix` before the name of each tool.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// Sets whether a tool with `readOnlyHint` only reads the server's group. A server can claim
    /// anything, so by default it does not. Approval never depends on a hint.
    pub fn trust_hints(self, trust_hints: bool) -> Self {
        Self { trust_hints, ..self }
    }

    /// Sets whether a child process gets this program's whole environment, API keys included. By default
    /// it does.
    ///
    /// Without that it gets the command's own variables, and `HOME`, `LOGNAME`, `PATH`, `SHELL`, `TERM` and
    /// `USER`, or their like on Windows.
    pub fn inherit_env(self, inherit_env: bool) -> Self {
        Self { inherit_env, ..self }
    }

    /// Sends a token with each HTTP request.
    pub fn bearer_token(self, token: impl AsRef<str>) -> Self {
        Self { bearer_token: Some(token.as_ref().trim().to_owned()), ..self }
    }

    /// Limits the time to connect and list, and is each tool's [timeout](Tool::timeout). The
    /// default is a minute.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Changes the tool that the server calls `tool`, as with [`Tool::access`] or [`Tool::approval`].
    pub fn configure(
        mut self,
        tool: impl Into<String>,
        change: impl FnOnce(Tool) -> Tool + Send + Sync + 'static,
    ) -> Self {
        self.changes.push((tool.into(), Box::new(change)));
        self
    }

    /// Connects, and reads every page of the server's list.
    ///
    /// # Errors
    ///
    /// If the server cannot be started, reached or listed in time, or lacks a configured tool.
    pub async fn connect(self) -> Result<Imported, Error> {
        let Self { name, source, prefix, trust_hints, inherit_env, bearer_token, timeout, changes } = self;
        let fail = |reason| Error::Import { server: name.clone(), reason };
        let listing = async {
            let remote = source.open(inherit_env, bearer_token).await?;
            Ok((remote.list().await?, Arc::new(remote)))
        };
        let listed = tokio::time::timeout(timeout, listing)
            .await
            .unwrap_or_else(|_| Err(format!("no answer within {timeout:?}")));
        let (entries, remote) = listed.map_err(fail)?;

        let mut changes = changes.into_iter().fold(HashMap::<_, Vec<_>>::new(), |mut all, (tool, change)| {
            all.entry(tool).or_default().push(change);
            all
        });
        let (mut imported, mut seen) = (Imported { tools: Vec::new(), unusable: Vec::new() }, HashSet::new());
        for entry in &entries {
            let own_name = entry["name"].as_str().unwrap_or_default();
            let changes = changes.remove(own_name).unwrap_or_default();
            let reads = trust_hints && entry["annotations"]["readOnlyHint"] == true;
            let claim = if reads { Claim::read(&name) } else { Claim::write(&name) };
            let tool = match own_name {
                "" => Err(unusable(own_name, "it has no name")),
                _ if !seen.insert(own_name) => Err(unusable(own_name, "the server lists this name again")),
                _ => forwarding(&format!("{prefix}{own_name}"), own_name, entry, remote.clone()),
            };
            match tool.map(|tool| tool.fixed_access(claim).timeout(timeout)) {
                Ok(tool) => imported.tools.push(changes.into_iter().fold(tool, |tool, change| change(tool))),
                Err(problem) => imported.unusable.push(problem),
            }
        }
        match changes.keys().min() {
            Some(missing) => Err(fail(format!("it has no tool `{missing}` to configure"))),
            None => Ok(imported),
        }
    }
}

impl Source {
    async fn open(self, inherit_env: bool, bearer_token: Option<String>) -> Result<Remote, String> {
        match self {
            Self::Command(command) => {
                let mut program = Program::new(*command, inherit_env);
                Remote::connect(|| program.start(), Secrets::default()).await
            }
            Self::Url(url) => {
                let parsed = reqwest::Url::parse(&url).map_err(|error| format!("its URL is not valid: {error}"))?;
                let secrets = Secrets::new(bearer_token.as_deref(), Some(&parsed), std::iter::once(parsed.path()));
                let mut config = StreamableHttpClientTransportConfig::with_uri(url);
                config.auth_header = bearer_token;
                let web = Web::new().map_err(|error| error_text(error.to_string(), error.source()))?;
                let open = || Ok(StreamableHttpClientTransport::with_client(web.clone(), config.clone()));
                Remote::connect(open, secrets).await
            }
        }
    }
}

fn forwarding(name: &str, own_name: &str, entry: &Value, remote: Arc<Remote>) -> Result<Tool, BuildError> {
    let description = entry["description"].as_str().or(entry["title"].as_str()).unwrap_or(own_name);
    let schema = entry
        .get("inputSchema")
        .filter(|schema| !schema.is_null())
        .cloned()
        .unwrap_or_else(|| json!({ "type": "object" }));
    let own_name = own_name.to_owned();
    let function = move |arguments, call| -> crate::contain::BoxFuture<'static, _> {
        let (remote, name) = (remote.clone(), own_name.clone());
        Box::pin(async move { remote.call(name, arguments, &call).await })
    };
    Tool::from_function(name, description, schema, Arc::new(function))
}

impl Imported {
    /// The usable tools, in the server's order.
    pub fn tools(&self) -> &[Tool] {
        &self.tools
    }

    /// Why each of the other tools was left out.
    pub fn unusable(&self) -> &[BuildError] {
        &self.unusable
    }
}

impl fmt::Debug for Import {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Import").field("name", &self.name).finish_non_exhaustive()
    }
}
