//! A read or a write of one resource.

use std::fmt::{self, Display};
use std::path::Path;

use smol_str::ToSmolStr;

use super::path::{self, Root};
use super::segment::{Division, Resource, Segment};

/// A read or a write of one resource: a group, or a key or path in it.
///
/// Two claims conflict when one is at or above the other, and either writes.
///
/// ```
/// use tool_runtime::{Access, Claim};
///
/// let copy = Access::from([Claim::read("fs").path("a.txt"), Claim::write("fs").path("out/b.txt")]);
/// assert_eq!(copy.to_string(), "read fs/a.txt, write fs/out/b.txt");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Claim {
    pub(super) write: bool,
    /// Empty for everything.
    pub(super) node: Vec<Segment>,
    anchor: Anchor,
}

/// How the segments of a claim relate to its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Anchor {
    Relative,
    /// They start at the top of the file system. [`Claim::resolve`] makes them relative.
    Absolute,
    /// A path could not be placed below this node, so nothing narrows the claim any further.
    Lost,
}

impl Claim {
    pub(super) const fn on(write: bool, node: Vec<Segment>) -> Self {
        Self { write, node, anchor: Anchor::Relative }
    }

    /// Reads all of `group`.
    pub fn read(group: impl AsRef<str>) -> Self {
        // Most claims go on to a key.
        let mut node = Vec::with_capacity(2);
        node.push(Segment::Key(group.as_ref().into()));
        Self::on(false, node)
    }

    /// Writes all of `group`.
    pub fn write(group: impl AsRef<str>) -> Self {
        Self { write: true, ..Self::read(group) }
    }

    /// Narrows the claim to one key. Keys are equal when they display as the same text, so take a
    /// string out of its JSON value, which would display with quotes.
    ///
    /// Use either keys or paths within a group. Any key there conflicts with any path, if either is
    /// written. Where a tool is declared with `path`, a key claims that whole group, and the other
    /// way round.
    pub fn key(mut self, key: impl Display) -> Self {
        if self.anchor != Anchor::Lost {
            self.node.push(Segment::Key(key.to_smolstr()));
        }
        self
    }

    /// Narrows the claim to a path and all below it.
    ///
    /// Paths compare without regard to `.`, doubled or trailing separators, `\`, letter case or
    /// Unicode normal form. One with `..` or a leading `~` does not narrow the claim, nor does
    /// an absolute one outside the group's [root](crate::SessionBuilder::root). Links are not
    /// followed.
    pub fn path(mut self, path: impl AsRef<Path>) -> Self {
        match path::fold(path.as_ref()) {
            _ if self.anchor == Anchor::Lost => {}
            Some(path) if !path.absolute || self.node.len() == 1 => {
                if path.absolute {
                    self.anchor = Anchor::Absolute;
                }
                self.node.extend(path.segments);
            }
            _ => {
                self.node.truncate(1);
                self.anchor = Anchor::Lost;
            }
        }
        self
    }

    /// Whether the claim writes.
    pub fn is_write(&self) -> bool {
        self.write
    }

    /// The claim's group, or `None` for a claim on everything or on a context.
    pub fn group(&self) -> Option<&str> {
        if let Some(Segment::Key(group)) = self.node.first() { Some(group) } else { None }
    }

    /// The resource as text, such as `fs/src/lib.rs` or `everything`.
    pub fn resource(&self) -> String {
        Resource(&self.node).to_string()
    }

    /// How the claim narrows its group, if it does.
    pub(crate) fn division(&self) -> Option<Division> {
        self.node.get(1).map(Segment::division)
    }

    pub(super) fn covers(&self, other: &Self) -> bool {
        (self.write || !other.write) && other.node.starts_with(&self.node)
    }

    pub(super) fn is_absolute(&self) -> bool {
        self.anchor == Anchor::Absolute
    }

    /// Makes an absolute path relative to the root of its group, or else claims all of the group.
    pub(super) fn resolve(&mut self, roots: &[Root]) {
        let root = roots.iter().rev().find(|root| self.group() == Some(&root.group));
        let prefix = root.map(|root| &root.segments).filter(|prefix| self.node[1..].starts_with(prefix));
        let end = prefix.map_or(self.node.len(), |prefix| 1 + prefix.len());
        self.node.drain(1..end);
        self.anchor = Anchor::Relative;
    }
}

impl Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", if self.write { "write" } else { "read" }, Resource(&self.node))
    }
}
