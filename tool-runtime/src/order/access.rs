//! What a call reads and writes.

use std::any::TypeId;
use std::fmt::{self, Display};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::claim::Claim;
use super::path::Root;
use super::segment::{Division, Segment};

static READ_ALL: [Claim; 1] = [Claim::on(false, Vec::new())];
static WRITE_ALL: [Claim; 1] = [Claim::on(true, Vec::new())];

/// All the claims of one call, which decide what it may overlap with.
///
/// Build one from a [`Claim`], an array or a `Vec` of them, or with a constructor here.
#[derive(Clone)]
#[must_use]
pub struct Access(Claims);

/// A clone allocates nothing, so a tool, its call and the machine can each hold the claims.
#[derive(Clone)]
enum Claims {
    Static(&'static [Claim]),
    Shared(Arc<[Claim]>),
}

impl Access {
    /// Writes everything, and overlaps with no other call.
    pub const fn exclusive() -> Self {
        Self(Claims::Static(&WRITE_ALL))
    }

    /// Reads everything, and overlaps with readers and independent calls.
    pub const fn read() -> Self {
        Self(Claims::Static(&READ_ALL))
    }

    /// Claims nothing, and overlaps with all but exclusive calls.
    ///
    /// Such a call is not read-only: it may send mail.
    pub const fn independent() -> Self {
        Self(Claims::Static(&[]))
    }

    /// The claims, in the order given.
    #[inline]
    pub fn claims(&self) -> &[Claim] {
        match &self.0 {
            Claims::Static(claims) => claims,
            Claims::Shared(claims) => claims,
        }
    }

    /// Whether there are claims and all of them read.
    #[inline]
    pub fn is_read_only(&self) -> bool {
        !self.claims().is_empty() && self.claims().iter().all(|claim| !claim.write)
    }

    pub(crate) fn is_exclusive(&self) -> bool {
        self.claims().iter().any(|claim| claim.write && claim.node.is_empty())
    }

    /// The contexts that have a claim of their own which writes.
    pub(crate) fn written_contexts(&self) -> impl Iterator<Item = TypeId> {
        self.claims().iter().filter(|claim| claim.write).filter_map(|claim| match claim.node.first()? {
            Segment::Context(context) => Some(context.0),
            _ => None,
        })
    }

    /// The claims that are on everything, or in a group that `has` accepts, if there are any.
    pub(crate) fn within(&self, has: impl Fn(&str) -> bool) -> Option<Self> {
        let kept = || self.claims().iter().filter(|claim| claim.node.is_empty() || claim.group().is_some_and(&has));
        match kept().count() {
            0 => None,
            all if all == self.claims().len() => Some(self.clone()),
            _ => Some(kept().cloned().collect()),
        }
    }

    /// Places absolute paths in their groups. The order takes resolved claims only.
    #[inline]
    pub(crate) fn resolve(&mut self, roots: &[Root]) {
        self.change(Claim::is_absolute, |claim| claim.resolve(roots));
    }

    /// Widens each claim that divides its group otherwise than `declared` says.
    #[inline]
    pub(crate) fn reconcile(&mut self, declared: impl Fn(&str) -> Option<Division>) {
        let differs = |claim: &Claim| {
            claim.division().is_some_and(|own| claim.group().and_then(&declared).is_some_and(|other| own != other))
        };
        self.change(differs, |claim| claim.node.truncate(1));
    }

    /// Moves the claims in the group `from` to the group `to`.
    pub(crate) fn regroup(&mut self, from: &str, to: &str) {
        self.change(|claim| claim.group() == Some(from), |claim| claim.node[0] = Segment::Key(to.into()));
    }

    /// Changes the claims that `needs` picks, none of which is on everything.
    #[inline]
    fn change(&mut self, needs: impl Fn(&Claim) -> bool, change: impl Fn(&mut Claim)) {
        if let Claims::Shared(claims) = &mut self.0
            && claims.iter().any(&needs)
        {
            Arc::make_mut(claims).iter_mut().filter(|claim| needs(claim)).for_each(change);
        }
    }

    /// Adds the claim of a call that takes a context, which it `writes` unless it is read-only.
    pub(crate) fn claim_context(&mut self, id: TypeId, name: &'static str, writes: bool) {
        let claim = Claim::on(writes, vec![Segment::Context(Arc::new((id, name)))]);
        if !self.claims().iter().any(|held| held.covers(&claim)) {
            *self = self.claims().iter().cloned().chain([claim]).collect();
        }
    }
}

impl PartialEq for Access {
    fn eq(&self, other: &Self) -> bool {
        self.claims() == other.claims()
    }
}

impl Eq for Access {}

impl Hash for Access {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.claims().hash(state);
    }
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Access").field(&self.claims()).finish()
    }
}

impl Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((first, rest)) = self.claims().split_first() else {
            return f.write_str("nothing");
        };
        write!(f, "{first}")?;
        rest.iter().try_for_each(|claim| write!(f, ", {claim}"))
    }
}

impl From<Claim> for Access {
    fn from(claim: Claim) -> Self {
        [claim].into()
    }
}

impl<const N: usize> From<[Claim; N]> for Access {
    fn from(claims: [Claim; N]) -> Self {
        Self(Claims::Shared(claims.into()))
    }
}

impl From<Vec<Claim>> for Access {
    fn from(claims: Vec<Claim>) -> Self {
        Self(Claims::Shared(claims.into()))
    }
}

impl FromIterator<Claim> for Access {
    fn from_iter<I: IntoIterator<Item = Claim>>(claims: I) -> Self {
        Self(Claims::Shared(claims.into_iter().collect()))
    }
}
