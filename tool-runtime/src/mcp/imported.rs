//! The tools of an imported server, as it changes and restarts.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;

use super::entry::forwarding;
use super::error::{Error, unusable};
use super::link::Link;
use crate::contain::lock;
use crate::error::BuildError;
use crate::order::Claim;
use crate::tool::Tool;

/// The tools of an imported server. The connection lasts until they, this and their clones are dropped.
///
/// ```no_run
/// # use tool_runtime::{Registry, Session, mcp};
/// # async fn run(mut files: mcp::Imported, mut session: Session) -> Result<(), Box<dyn std::error::Error>> {
/// // Before each prompt:
/// if files.has_changed() {
///     if files.changed().await.is_err() {
///         files.restart().await?;
///     }
///     session = session.with_registry(&Registry::builder().tools(files.tools().to_vec()).build()?)?;
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Imported {
    catalog: Arc<Catalog>,
    /// The count of the link's news that the tools are at least as new as.
    seen: u64,
    tools: Vec<Tool>,
    unusable: Vec<BuildError>,
}

/// What makes tools of a server's entries. They hold the link alone, or else nothing would ever be dropped.
pub(super) struct Catalog {
    pub(super) name: String,
    pub(super) prefix: String,
    pub(super) trust_hints: bool,
    pub(super) timeout: Duration,
    pub(super) link: Arc<Link>,
    /// By the server's names. An entry stays while its tool is not listed.
    pub(super) configured: Mutex<HashMap<String, Configured>>,
}

/// A user's changes to one tool, which can run just once.
#[derive(Default)]
pub(super) struct Configured {
    /// Those that have not run.
    pub(super) changes: Vec<Box<dyn FnOnce(Tool) -> Tool + Send + Sync>>,
    /// The tool that they were given, and what they made of it.
    made: Option<(Tool, Tool)>,
}

impl Configured {
    fn apply(&mut self, tool: Tool) -> Tool {
        let make = || (tool.clone(), self.changes.drain(..).fold(tool.clone(), |tool, change| change(tool)));
        let (given, made) = self.made.get_or_insert_with(make);
        made.clone().rebased(given, &tool)
    }
}

impl Catalog {
    fn tool(&self, entry: &Value) -> Result<Tool, BuildError> {
        let reads = self.trust_hints && entry["annotations"]["readOnlyHint"] == true;
        let claim = if reads { Claim::read(&self.name) } else { Claim::write(&self.name) };
        let tool = forwarding(&self.prefix, entry, &self.link)?.fixed_access(claim).timeout(self.timeout);
        Ok(match lock(&self.configured).get_mut(entry["name"].as_str().unwrap_or_default()) {
            Some(configured) => configured.apply(tool),
            None => tool,
        })
    }
}

pub(super) async fn within<T>(
    server: &str,
    timeout: Duration,
    work: impl Future<Output = Result<T, String>>,
) -> Result<T, Error> {
    let done =
        tokio::time::timeout(timeout, work).await.unwrap_or_else(|_| Err(format!("no answer within {timeout:?}")));
    done.map_err(|reason| Error::Import { server: server.to_owned(), reason })
}

impl Imported {
    pub(super) fn new(catalog: Arc<Catalog>, entries: &[Value], seen: u64) -> Self {
        let (mut imported, mut names) =
            (Self { catalog, seen, tools: Vec::new(), unusable: Vec::new() }, HashSet::new());
        for entry in entries {
            let tool = match entry["name"].as_str().unwrap_or_default() {
                "" => Err(unusable("", "it has no name")),
                name if !names.insert(name) => Err(unusable(name, "the server lists this name again")),
                _ => imported.catalog.tool(entry),
            };
            match tool {
                Ok(tool) => imported.tools.push(tool),
                Err(problem) => imported.unusable.push(problem),
            }
        }
        imported
    }

    /// The usable tools, in the server's order.
    pub fn tools(&self) -> &[Tool] {
        &self.tools
    }

    /// Why each of the other tools was left out.
    pub fn unusable(&self) -> &[BuildError] {
        &self.unusable
    }

    /// Whether the server has said that its tools changed, or may be gone, since they were read.
    pub fn has_changed(&self) -> bool {
        self.catalog.link.news.count() != self.seen
    }

    /// Waits until the server [has changed](Self::has_changed), and reads its tools again. Give them to a session
    /// with [`Session::with_registry`](crate::Session::with_registry).
    ///
    /// No change is missed if the future is dropped.
    ///
    /// # Errors
    ///
    /// If the server is gone, or cannot be listed in time. The tools then stay as they were.
    pub async fn changed(&mut self) -> Result<(), Error> {
        self.catalog.link.news.after(self.seen).await;
        self.read().await
    }

    /// Ends the server if it still runs, starts it again, and reads its tools. For a URL, it connects anew.
    ///
    /// The tools that sessions have already go on to work, and calls that start meanwhile wait. No call is sent
    /// again: one that was under way fails as having perhaps taken effect.
    ///
    /// # Errors
    ///
    /// If the server cannot be started, reached or listed in time. That can be tried again.
    pub async fn restart(&mut self) -> Result<(), Error> {
        within(&self.catalog.name, self.catalog.timeout, self.catalog.link.restart()).await?;
        self.read().await
    }

    async fn read(&mut self) -> Result<(), Error> {
        let (entries, seen) = within(&self.catalog.name, self.catalog.timeout, self.catalog.link.list()).await?;
        *self = Self::new(self.catalog.clone(), &entries, seen);
        Ok(())
    }
}

impl fmt::Debug for Imported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Imported").field("tools", &self.tools).field("unusable", &self.unusable).finish_non_exhaustive()
    }
}
