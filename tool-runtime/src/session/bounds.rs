//! The claims within which the calls of a child session, or a narrowing, must stay.

use crate::order::{Access, Claim, ClaimIndex};

/// How many of the held claims a refusal names.
const NAMED: usize = 16;

/// What a call holds now, in a form that answers in the time of one claim.
pub(super) struct Bounds {
    held: Access,
    index: ClaimIndex<()>,
}

impl Bounds {
    pub(super) fn new(held: &Access) -> Self {
        let mut index = ClaimIndex::default();
        index.insert(held, ());
        Self { held: held.clone(), index }
    }

    /// The first claim of `access` that these do not cover.
    pub(super) fn exceeded_by<'a>(&self, access: &'a Access) -> Option<&'a Claim> {
        access.claims().iter().find(|claim| !self.index.covers(claim))
    }

    /// Lists what is held, for somebody who wanted `claim`.
    pub(super) fn account(&self, claim: &Claim) -> String {
        let held = self.held.claims();
        let named = &held[..held.len().min(NAMED)];
        let more = if held.len() > NAMED { format!(" and {} more", held.len() - NAMED) } else { String::new() };
        let is_other_way = |own: &Claim| {
            own.group() == claim.group() && own.division().zip(claim.division()).is_some_and(|(a, b)| a != b)
        };
        let hint = if named.iter().any(is_other_way) { "; a key and a path never cover each other" } else { "" };
        format!("{}{more}{hint}", Access::from(named.to_vec()))
    }
}
