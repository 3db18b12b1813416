//! Why a store or a journal could not do what it was asked.

use crate::call::ResolveError;
use crate::terminal::plain;
use crate::wording::error_text;

/// Why a [`Store`](super::Store) or a [`Journal`](super::Journal) could not do what it was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Somebody else has the journal open. One who has died is replaced within seconds.
    #[error("the journal is open elsewhere")]
    Busy,
    /// This holder was out of touch with the store for too long, and has cancelled its calls. Trying again goes on
    /// unless somebody else has opened the journal meanwhile.
    #[error("the hold on the journal was lost, and somebody else may have opened it")]
    Lost,
    /// What is stored cannot be read. Nothing has been changed.
    #[error("the journal is damaged: {}", plain(reason, 500))]
    #[non_exhaustive]
    Damaged {
        /// What is wrong, and where.
        reason: String,
    },
    /// A later release has written to the journal, or made the store's tables. Nothing has been changed.
    #[error("the store holds format version {version}, which this release of tool-runtime cannot read; upgrade it")]
    #[non_exhaustive]
    Newer {
        /// That version.
        version: u64,
    },
    /// The journal has no turn with this key.
    #[error("the journal has no turn `{}`", plain(turn, 200))]
    #[non_exhaustive]
    UnknownTurn {
        /// The key.
        turn: String,
    },
    /// The journal has a turn with this key, whose calls are others.
    #[error("the journal has other calls as its turn `{}`; give each message a key of its own", plain(turn, 200))]
    #[non_exhaustive]
    OtherCalls {
        /// The key.
        turn: String,
    },
    /// A resolution was refused.
    #[error(transparent)]
    Resolve(#[from] ResolveError),
    /// The database cannot be reached or used, or has refused. Its error is displayed, so a [`Backend`](super::Backend) of
    /// your own must put no password in it.
    #[error("the store failed: {}", plain(&error_text(&**.0), 1000))]
    Backend(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// Whether this is [`Error::Busy`].
    pub fn is_busy(&self) -> bool {
        matches!(self, Self::Busy)
    }

    #[cfg(any(feature = "postgres", feature = "sqlite"))]
    pub(crate) fn backend(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Backend(error.into())
    }

    /// For a channel to a back end's thread that has closed.
    #[cfg(any(feature = "postgres", feature = "sqlite"))]
    pub(crate) fn stopped<E>(_: E) -> Self {
        Self::backend("its thread has stopped")
    }

    pub(crate) fn damaged(reason: impl ToString) -> Self {
        Self::Damaged { reason: reason.to_string() }
    }
}
