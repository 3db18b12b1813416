//! What calls have seen of a domain's resources. These are stored forms, and must never change.

use serde::{Deserialize, Serialize};

use crate::order::Recorded;

/// A call had these claims in a domain, under this number. Numbers rise from one conflicting holder to the next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Mark {
    /// Random, and new whenever a domain begins with no memory. As a number, it is below 2^53.
    pub(crate) domain: u64,
    pub(crate) number: u64,
    pub(crate) claims: Recorded,
}

/// What the model knew when it made a writing call. It is fixed when the call's turn first opens.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Basis {
    /// One for each of the call's writing claims whose resource had been seen, with just that claim.
    pub(crate) seen: Vec<Mark>,
    /// The greatest number that had been seen of anything, in case the call's claims change.
    pub(crate) horizon: u64,
    /// The numbers of later writes that were the model's own.
    pub(crate) own: Vec<u64>,
}
