//! A call's part in its session's domain.

use std::sync::Mutex;

use crate::call::Basis;
use crate::contain::lock;
use crate::order::Access;

pub(super) struct Share {
    /// Its claims there, as admitted.
    pub(super) access: Access,
    /// Present if it writes there, and its session refuses stale writes.
    pub(super) basis: Option<Basis>,
    /// The latest. It no longer changes once the call is due for its tool.
    pub(super) grant: Mutex<Option<Grant>>,
}

/// As in a [`Mark`](crate::call::Mark).
#[derive(Clone, Copy)]
pub(crate) struct Grant {
    pub(crate) domain: u64,
    pub(crate) number: u64,
}

impl Share {
    pub(super) fn grant(&self) -> Option<Grant> {
        *lock(&self.grant)
    }
}
