//! Says which MCP server to import, and how.

use std::collections::HashMap;
use std::fmt;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::child::Program;
use super::error::Error;
use super::imported::{Catalog, Configured, Imported, within};
use super::link::{Link, Source};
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
    address: Address,
    prefix: String,
    trust_hints: bool,
    inherit_env: bool,
    bearer_token: Option<String>,
    timeout: Duration,
    configured: HashMap<String, Configured>,
}

enum Address {
    Command(Box<Command>),
    Url(String),
}

impl Import {
    /// A server to be started as a child process, and spoken to over stdio.
    ///
    /// Its log goes where the command's `stderr` says, which by default is this program's own.
    pub fn command(name: impl Into<String>, command: Command) -> Self {
        Self::new(name.into(), Address::Command(Box::new(command)))
    }

    /// A server to be reached over streamable HTTP.
    pub fn url(name: impl Into<String>, url: impl Into<String>) -> Self {
        Self::new(name.into(), Address::Url(url.into()))
    }

    fn new(name: String, address: Address) -> Self {
        let timeout = Duration::from_secs(60);
        Self {
            name,
            address,
            prefix: String::new(),
            trust_hints: false,
            inherit_env: true,
            bearer_token: None,
            timeout,
            configured: HashMap::new(),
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
    ///
    /// What `change` sets is kept when the server [changes](Imported::changed) the tool.
    pub fn configure(
        mut self,
        tool: impl Into<String>,
        change: impl FnOnce(Tool) -> Tool + Send + Sync + 'static,
    ) -> Self {
        self.configured.entry(tool.into()).or_default().changes.push(Box::new(change));
        self
    }

    /// Connects, and reads every page of the server's list.
    ///
    /// # Errors
    ///
    /// If the server cannot be started, reached or listed in time, or lacks a configured tool.
    pub async fn connect(self) -> Result<Imported, Error> {
        let Self { name, address, prefix, trust_hints, inherit_env, bearer_token, timeout, configured } = self;
        let opening = async {
            let (source, secrets) = match address {
                Address::Command(command) => (Source::Program(Program::new(*command, inherit_env)), Secrets::default()),
                Address::Url(url) => Source::url(url, bearer_token)?,
            };
            let link = Link::open(source, secrets).await?;
            let (entries, seen) = link.list().await?;
            match configured.keys().filter(|&tool| entries.iter().all(|entry| entry["name"] != *tool)).min() {
                Some(missing) => Err(format!("it has no tool `{missing}` to configure")),
                None => Ok((Arc::new(link), entries, seen)),
            }
        };
        let (link, entries, seen) = within(&name, timeout, opening).await?;
        let catalog = Catalog { name, prefix, trust_hints, timeout, link, configured: Mutex::new(configured) };
        Ok(Imported::new(Arc::new(catalog), &entries, seen))
    }
}

impl fmt::Debug for Import {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Import").field("name", &self.name).finish_non_exhaustive()
    }
}
