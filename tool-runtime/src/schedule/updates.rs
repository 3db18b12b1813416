//! The updates of contexts that read-only calls have made, until their time comes.

use std::any::TypeId;
use std::collections::BTreeMap;

use super::turn::TurnId;

/// Each update that goes in comes out once, and those of one context in call order.
#[cfg_attr(test, derive(Clone))]
pub(super) struct Updates<U> {
    /// Those that any call may have applied.
    shared: Queues<U>,
    /// Only turns that have made an update are here.
    turns: BTreeMap<TurnId, OfTurn<U>>,
    made: u64,
}

#[cfg_attr(test, derive(Clone))]
struct OfTurn<U> {
    /// Those made while the message streams, which no other turn may see.
    private: Queues<U>,
    /// Where the others were put in [`Updates::shared`]. Some may have been taken since.
    shared: Vec<(TypeId, Rank)>,
}

/// For each context. No queue is left empty.
type Queues<U> = BTreeMap<TypeId, BTreeMap<Rank, U>>;

/// The number of an update's call, and how many updates came before it.
type Rank = (u64, u64);

impl<U> Updates<U> {
    pub(super) fn new() -> Self {
        Self { shared: Queues::new(), turns: BTreeMap::new(), made: 0 }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.turns.is_empty()
    }

    /// Keeps an update private, until its turn [shares](Self::share) it.
    pub(super) fn push(&mut self, turn: TurnId, number: u64, context: TypeId, update: U) {
        self.made += 1;
        let own = self.turns.entry(turn).or_insert_with(|| OfTurn { private: Queues::new(), shared: Vec::new() });
        own.private.entry(context).or_default().insert((number, self.made), update);
    }

    pub(super) fn share(&mut self, turn: TurnId) {
        let Some(own) = self.turns.get_mut(&turn) else { return };
        for (context, queue) in std::mem::take(&mut own.private) {
            own.shared.extend(queue.keys().map(|&rank| (context, rank)));
            self.shared.entry(context).or_default().extend(queue);
        }
    }

    pub(super) fn take_shared(&mut self) -> impl Iterator<Item = U> + use<U> {
        take_all(&mut self.shared)
    }

    pub(super) fn take_shared_of_context(&mut self, context: TypeId) -> impl Iterator<Item = U> + use<U> {
        self.shared.remove(&context).unwrap_or_default().into_values()
    }

    pub(super) fn take_private(&mut self, turn: TurnId) -> impl Iterator<Item = U> + use<U> {
        self.turns.get_mut(&turn).map(|own| take_all(&mut own.private)).into_iter().flatten()
    }

    /// Takes what is left of a turn's shared updates, and forgets the turn. It must have no private ones.
    pub(super) fn end_turn(&mut self, turn: TurnId) -> impl Iterator<Item = U> {
        let mut own = self.turns.remove(&turn).map(|own| own.shared).unwrap_or_default();
        own.sort_unstable();
        own.into_iter().filter_map(|(context, rank)| {
            let queue = self.shared.get_mut(&context)?;
            let update = queue.remove(&rank);
            if queue.is_empty() {
                self.shared.remove(&context);
            }
            update
        })
    }
}

fn take_all<U>(queues: &mut Queues<U>) -> impl Iterator<Item = U> + use<U> {
    std::mem::take(queues).into_values().flat_map(BTreeMap::into_values)
}
