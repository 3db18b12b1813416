//! What can go wrong while tools, a registry or a session are being set up.

use crate::terminal::escaped;

const LINKING: &str = "a crate's tools are collected only if the program names that crate, so \
                       if they are in another crate, add `use that_crate as _;`";

/// Why a [`Tool`](crate::Tool), [`Registry`](crate::Registry) or [`Session`](crate::Session)
/// could not be built.
///
/// A call that goes wrong is never an error: it has an [`Outcome`](crate::Outcome).
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// A tool's name or schema cannot be used.
    #[error("the tool `{}` cannot be used: {}", escaped(tool, ""), escaped(reason, ""))]
    #[non_exhaustive]
    InvalidTool {
        /// Its name.
        tool: String,
        /// What is wrong.
        reason: String,
    },
    /// Two tools have one name.
    #[error("two tools are named `{}`: one at {first} and one at {second}", escaped(tool, ""))]
    #[non_exhaustive]
    DuplicateTool {
        /// The name.
        tool: String,
        /// Where one of them is declared.
        first: String,
        /// Where the other is declared.
        second: String,
    },
    /// A tool was asked for by a name that none has.
    #[error("there is no tool named `{}`; {LINKING}", escaped(tool, ""))]
    #[non_exhaustive]
    UnknownTool {
        /// The name.
        tool: String,
    },
    /// A module has no tools.
    #[error(
        "there are no tools in the module `{module}`; give its path as `module_path!()` does, starting with \
         the crate's name; {LINKING}"
    )]
    #[non_exhaustive]
    EmptyModule {
        /// Its path.
        module: String,
    },
    /// A registry has no tools.
    #[error("the registry has no tools; {LINKING}")]
    EmptyRegistry,
    /// A group is divided by `key` in one tool and by `path` in another.
    #[error(
        "the group `{group}` is declared with `key` by `{by_key}` and with `path` by `{by_path}`; use one of \
         the two for the whole group"
    )]
    #[non_exhaustive]
    MixedGroup {
        /// Its name.
        group: String,
        /// A tool that declares a `key`.
        by_key: String,
        /// A tool that declares a `path`.
        by_path: String,
    },
    /// Tools need state, a context or an approver that the session was not given.
    #[error("the session lacks what its tools need: {}", escaped(&needs.join("; "), ""))]
    #[non_exhaustive]
    Missing {
        /// One phrase for each need, with the tools that have it.
        needs: Vec<String>,
    },
    /// A setting of a session is out of range.
    #[error("`{setting}` {}", escaped(reason, ""))]
    #[non_exhaustive]
    InvalidSetting {
        /// The builder's method.
        setting: &'static str,
        /// What is wrong.
        reason: String,
    },
}
