//! Why a server could not be run or imported.

use crate::error::BuildError;
use crate::terminal::plain;

/// Why a server could not be run or imported.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Serving failed, as when the port is taken or a client breaks the protocol.
    #[error("the MCP server stopped")]
    Serve(#[source] Box<dyn std::error::Error + Send + Sync>),
    /// A server could not be started, reached or listed.
    #[error("the MCP server `{}` cannot be imported: {}", plain(server, 200), plain(reason, 1000))]
    #[non_exhaustive]
    Import {
        /// The name that it was given.
        server: String,
        /// What went wrong.
        reason: String,
    },
}

impl Error {
    pub(super) fn serve(source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Serve(source.into())
    }
}

pub(super) fn unusable(tool: &str, reason: &str) -> BuildError {
    BuildError::InvalidTool { tool: tool.to_owned(), reason: reason.to_owned() }
}
