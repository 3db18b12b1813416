//! What a call reads and writes.

use std::any::TypeId;
use std::borrow::Cow;
use std::fmt::{self, Display};
use std::path::Path;
use std::sync::Arc;

use smol_str::{SmolStr, ToSmolStr};

use super::path::{self, Root};

/// One step down the tree of resources.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Segment {
    Name(SmolStr),
    Context(Arc<(TypeId, &'static str)>),
}

impl Segment {
    fn name(&self) -> Option<&str> {
        match self {
            Self::Name(name) => Some(name),
            Self::Context(..) => None,
        }
    }
}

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
    /// How its group was narrowed first.
    pub(crate) division: Option<Division>,
}

/// The two ways to divide a group. A key and a path cannot be compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Division {
    Key,
    Path,
}

/// How the segments of a claim relate to its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Anchor {
    Relative,
    /// They start at the top of the file system. [`Access::resolve`] makes them relative.
    Absolute,
    /// A path could not be placed below this node, so nothing narrows the claim any further.
    Lost,
}

static READ_ALL: [Claim; 1] = [Claim::on(false, Vec::new())];
static WRITE_ALL: [Claim; 1] = [Claim::on(true, Vec::new())];

impl Claim {
    pub(super) const fn on(write: bool, node: Vec<Segment>) -> Self {
        Self { write, node, anchor: Anchor::Relative, division: None }
    }

    /// Reads all of `group`.
    pub fn read(group: impl AsRef<str>) -> Self {
        // Most claims go on to a key.
        let mut node = Vec::with_capacity(2);
        node.push(Segment::Name(group.as_ref().into()));
        Self::on(false, node)
    }

    /// Writes all of `group`.
    pub fn write(group: impl AsRef<str>) -> Self {
        Self { write: true, ..Self::read(group) }
    }

    /// Narrows the claim to one key. Keys are equal when they display as the same text, so take a
    /// string out of its JSON value, which would display with quotes.
    ///
    /// Use either keys or paths within a group. Where a tool is declared with `path`, a key claims
    /// that whole group, and the other way round.
    pub fn key(mut self, key: impl Display) -> Self {
        self.division.get_or_insert(Division::Key);
        if self.anchor != Anchor::Lost {
            self.node.push(Segment::Name(key.to_smolstr()));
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
        self.division.get_or_insert(Division::Path);
        match path::fold(path.as_ref()) {
            _ if self.anchor == Anchor::Lost => {}
            Some(path) if !path.absolute || self.node.len() == 1 => {
                if path.absolute {
                    self.anchor = Anchor::Absolute;
                }
                self.node.extend(path.segments.into_iter().map(Segment::Name));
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
        self.node.first()?.name()
    }

    /// The resource as text, such as `fs/src/lib.rs` or `everything`.
    pub fn resource(&self) -> String {
        let names = self.node.iter().map(|segment| match segment {
            Segment::Name(name) => name.to_string(),
            Segment::Context(context) => format!("context {}", context.1),
        });
        names.reduce(|path, name| path + "/" + &name).unwrap_or_else(|| "everything".to_owned())
    }

    fn covers(&self, other: &Self) -> bool {
        (self.write || !other.write) && other.node.starts_with(&self.node)
    }

    fn resolve(&mut self, roots: &[Root]) {
        let root = roots.iter().rev().find(|root| self.group() == Some(&root.group));
        let below = &self.node[1..];
        let prefix = root
            .map(|root| &root.segments)
            .filter(|prefix| prefix.len() <= below.len() && prefix.iter().zip(below).all(|(a, b)| b.name() == Some(a)));
        let end = prefix.map_or(self.node.len(), |prefix| 1 + prefix.len());
        self.node.drain(1..end);
        self.anchor = Anchor::Relative;
    }
}

impl Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", if self.write { "write" } else { "read" }, self.resource())
    }
}

/// All the claims of one call, which decide what it may overlap with.
///
/// Build one from a [`Claim`], an array or a `Vec` of them, or with a constructor here.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Access(Cow<'static, [Claim]>);

impl Access {
    /// Writes everything, and overlaps with no other call.
    pub const fn exclusive() -> Self {
        Self(Cow::Borrowed(&WRITE_ALL))
    }

    /// Reads everything, and overlaps with readers and independent calls.
    pub const fn read() -> Self {
        Self(Cow::Borrowed(&READ_ALL))
    }

    /// Claims nothing, and overlaps with all but exclusive calls.
    ///
    /// Such a call is not read-only: it may send mail.
    pub const fn independent() -> Self {
        Self(Cow::Borrowed(&[]))
    }

    /// The claims, in the order given.
    pub fn claims(&self) -> &[Claim] {
        &self.0
    }

    /// Whether there are claims and all of them read.
    pub fn is_read_only(&self) -> bool {
        !self.0.is_empty() && self.0.iter().all(|claim| !claim.write)
    }

    pub(crate) fn is_exclusive(&self) -> bool {
        self.0.iter().any(|claim| claim.write && claim.node.is_empty())
    }

    /// Places absolute paths in their groups. The order takes resolved claims only.
    pub(crate) fn resolve(&mut self, roots: &[Root]) {
        if let Cow::Owned(claims) = &mut self.0 {
            let absolute = claims.iter_mut().filter(|claim| claim.anchor == Anchor::Absolute);
            absolute.for_each(|claim| claim.resolve(roots));
        }
    }

    /// Widens each claim that divides its group otherwise than `declared` says.
    pub(crate) fn reconcile(&mut self, declared: impl Fn(&str) -> Option<Division>) {
        let Cow::Owned(claims) = &mut self.0 else { return };
        for claim in claims {
            if claim.group().and_then(&declared).is_some_and(|division| claim.division != Some(division)) {
                claim.node.truncate(1);
            }
        }
    }

    /// Adds the claim of a call that takes a context: a read if it is read-only, else a write.
    pub(crate) fn claim_context(&mut self, id: TypeId, name: &'static str) {
        let claim = Claim::on(!self.is_read_only(), vec![Segment::Context(Arc::new((id, name)))]);
        if !self.covers(&claim) {
            self.0.to_mut().push(claim);
        }
    }

    /// Whether holding these claims already keeps away all that would conflict with `claim`.
    pub(crate) fn covers(&self, claim: &Claim) -> bool {
        self.0.iter().any(|held| held.covers(claim))
    }
}

impl Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((first, rest)) = self.0.split_first() else {
            return f.write_str("nothing");
        };
        write!(f, "{first}")?;
        rest.iter().try_for_each(|claim| write!(f, ", {claim}"))
    }
}

impl From<Claim> for Access {
    fn from(claim: Claim) -> Self {
        vec![claim].into()
    }
}

impl<const N: usize> From<[Claim; N]> for Access {
    fn from(claims: [Claim; N]) -> Self {
        Vec::from(claims).into()
    }
}

impl From<Vec<Claim>> for Access {
    fn from(claims: Vec<Claim>) -> Self {
        Self(Cow::Owned(claims))
    }
}

impl FromIterator<Claim> for Access {
    fn from_iter<I: IntoIterator<Item = Claim>>(claims: I) -> Self {
        Vec::from_iter(claims).into()
    }
}
