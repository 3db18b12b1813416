//! What a session needs of a domain.
//!
//! A session calls these under its lock, so that its calls ask in order. So they never block, and call nobody back:
//! what other calls are to hear is returned as [`News`].

use std::collections::BTreeSet;
use std::sync::Arc;

use super::handle::CallHandle;
use super::share::Grant;
use crate::call::Mark;
use crate::order::Access;

pub(crate) trait Arbiter: Send + Sync {
    fn groups(&self) -> &BTreeSet<String>;

    /// Puts a call after all that have asked, and returns the verdict if there is one already.
    fn ask(&self, call: CallHandle, request: Request) -> (Arc<dyn Seat>, Option<Verdict>);

    /// Those of a call's claims that concern the domain, if there are any.
    fn part_of(&self, access: &Access) -> Option<Access> {
        access.within(|group| self.groups().contains(group))
    }
}

pub(crate) struct Request {
    /// All are in the domain's groups, or on everything.
    pub(crate) access: Access,
    /// The session.
    pub(crate) author: u64,
    /// The numbers of the writes that earlier sessions have made for the same conversation.
    pub(crate) inherited: Vec<u64>,
    /// The call is stale if somebody else has written to the claims of one of these since its number.
    pub(crate) seen: Vec<Mark>,
}

/// A call's place in a domain's order, whatever its verdict, until it leaves.
pub(crate) trait Seat: Send + Sync {
    /// Gives up all but `kept`, or leaves. What the call held counts as written if it `has_run`. Once it has left, this
    /// does nothing.
    fn release(&self, kept: Option<Access>, has_run: bool) -> Vec<News>;

    /// Whether others may take the call's claims, or could soon. That is for good.
    fn is_lost(&self) -> bool;
}

/// A seat gets at most one of each, in this order, and not both `Granted` and `Stale`.
pub(crate) enum Verdict {
    /// It waits for another session.
    Contended,
    Granted(Grant),
    /// With a position in [`Request::seen`].
    Stale(usize),
    /// With the reason.
    #[cfg_attr(not(feature = "postgres"), expect(dead_code))]
    Lost(Arc<str>),
}

pub(crate) type News = (CallHandle, Verdict);

/// A [release](Seat::release) that is yet to be made.
pub(super) struct Release {
    pub(super) seat: Arc<dyn Seat>,
    pub(super) kept: Option<Access>,
}
