//! One step down the tree of resources.

use std::any::TypeId;
use std::fmt::{self, Display};
use std::sync::Arc;

use smol_str::SmolStr;

use crate::terminal::escaped;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Segment {
    /// A key, or at the top a group.
    Key(SmolStr),
    /// One name of a path, folded.
    Path(SmolStr),
    Context(Arc<(TypeId, &'static str)>),
}

/// The two ways to divide a resource. A key and a path cannot be compared, so they conflict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Division {
    Key,
    Path,
}

impl Segment {
    pub(super) fn division(&self) -> Division {
        if matches!(self, Self::Path(_)) { Division::Path } else { Division::Key }
    }
}

/// A node, which displays as `fs/src/lib.rs` or `everything`.
#[derive(Clone, Copy)]
pub(crate) struct Resource<'a>(pub(super) &'a [Segment]);

impl Display for Resource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("everything");
        }
        self.0.iter().enumerate().try_for_each(|(depth, segment)| {
            f.write_str(if depth == 0 { "" } else { "/" })?;
            match segment {
                Segment::Key(name) | Segment::Path(name) => f.write_str(&escaped(name, "")),
                Segment::Context(context) => write!(f, "context {}", context.1),
            }
        })
    }
}
