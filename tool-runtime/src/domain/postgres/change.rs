//! What `tool_runtime_exchange_1` is sent: claims as the slots that they hold and shun.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::domain::watched;
use crate::order::{Access, Slot};
use crate::session::Request;

fn ids(slots: impl Iterator<Item = Slot>) -> BTreeSet<i64> {
    slots.map(|slot| slot.id().cast_signed()).collect()
}

fn holding(mut change: Value, access: &Access) -> Value {
    change["holds"] = json!(ids(Slot::all(access)));
    change["writes"] = json!(ids(Slot::all(access).filter(Slot::is_write)));
    change
}

pub(super) fn ask(id: u64, Request { access, author, inherited, seen }: &Request, domain: u64) -> Value {
    let watches = Vec::from_iter(seen.iter().enumerate().flat_map(|(position, mark)| {
        let (slots, since) = watched(mark, domain);
        slots.map(move |slot| json!({ "slot": slot.cast_signed(), "since": storable(since), "mark": position }))
    }));
    let inherited = Vec::from_iter(inherited.iter().copied().map(storable));
    let shuns = ids(Slot::all(access).flat_map(Slot::rivals));
    let change =
        json!({ "id": id, "author": author.cast_signed(), "inherited": inherited, "shuns": shuns, "watches": watches });
    holding(change, access)
}

pub(super) fn release(id: u64, kept: Option<&Access>, has_run: bool) -> Value {
    kept.into_iter().fold(json!({ "id": id, "has_run": has_run }), holding)
}

/// A number from a damaged file must not fail the exchange of all sessions. As the oldest there is, it is stale.
fn storable(number: u64) -> i64 {
    number.try_into().unwrap_or(0)
}
