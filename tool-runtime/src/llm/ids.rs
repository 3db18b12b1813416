//! The ids of calls: which are taken in a conversation, and the forms in which providers accept one.

use std::collections::HashSet;
use std::sync::Arc;

use smol_str::{SmolStr, format_smolstr};

use crate::alias::{alias, is_portable};
use crate::numbers::hash;

/// The ids that are taken. A clone is cheap while nothing is `pending`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Ids {
    committed: Arc<HashSet<SmolStr>>,
    /// Those of a message that is still arriving. None of them is committed.
    pending: HashSet<SmolStr>,
}

impl Ids {
    /// Takes `wanted`, or a new id if that is empty or taken.
    pub(super) fn take(&mut self, wanted: &str) -> SmolStr {
        let (mut id, mut number) = (SmolStr::new(wanted), self.committed.len() + self.pending.len());
        while id.is_empty() || self.committed.contains(&id) || !self.pending.insert(id.clone()) {
            number += 1;
            id = format_smolstr!("call{number:05}");
        }
        id
    }

    pub(super) fn commit(&mut self) {
        if !self.pending.is_empty() {
            Arc::make_mut(&mut self.committed).extend(std::mem::take(&mut self.pending));
        }
    }

    pub(super) fn free(&mut self, id: &str) {
        Arc::make_mut(&mut self.committed).remove(id);
    }

    pub(super) fn roll_back(&mut self) {
        self.pending.clear();
    }
}

/// For another provider than the id's own. Anthropic limits its characters, and OpenAI its length.
pub(super) fn portable(id: &str) -> String {
    if id.len() <= 40 && is_portable(&format!("_{id}")) {
        return id.to_owned();
    }
    let alias = alias(&format!(".{id}")).into_owned();
    format!("call{}", &alias[alias.len().saturating_sub(36)..])
}

/// Exactly nine letters and digits, which depend on `id` alone.
pub(super) fn short(id: &str) -> String {
    if id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return id.to_owned();
    }
    data_encoding::BASE32_NOPAD.encode(&hash(id).to_le_bytes())[..9].to_owned()
}
