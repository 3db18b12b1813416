//! What the records of a journal add up to.

use std::collections::HashMap;
use std::fmt;

use serde_json::value::RawValue;

use super::error::Error;
use super::record::{self, Record};
use crate::call::Checkpoint;

/// What a journal holds: the [turns](Self::turns) that it has advanced, or an agent's [conversation](Self::conversation).
#[derive(Clone)]
pub struct Contents {
    /// In the order in which they began.
    pub(super) turns: Vec<(String, Checkpoint)>,
    /// The position of each in `turns`, by its key.
    pub(super) positions: HashMap<String, usize>,
    /// The changes of an agent's conversation, in order.
    pub(crate) changes: Vec<Box<RawValue>>,
}

impl Contents {
    pub(super) fn replay(commits: Vec<String>) -> Result<Self, Error> {
        let mut contents = Self { turns: Vec::new(), positions: HashMap::new(), changes: Vec::new() };
        for (number, commit) in (0..).zip(commits) {
            for record in record::read(number, &commit)? {
                contents.apply(record).map_err(|error| Error::damaged(format!("commit {number}: {error}")))?;
            }
        }
        Ok(contents)
    }

    fn apply(&mut self, record: Record<'_>) -> Result<(), Box<dyn std::error::Error>> {
        match record {
            Record::Turn { key, .. } if self.turn(&key).is_some() => return Err("a turn begins twice".into()),
            Record::Turn { key, checkpoint } => _ = self.begin(key.into_owned(), checkpoint.into_owned()),
            Record::Call { turn, index, entry } => {
                let turn = self.turns.get_mut(turn).filter(|(_, checkpoint)| index < checkpoint.outcomes().len());
                turn.ok_or("it names a call that there is not")?.1.set(index, entry.load()?);
            }
            Record::Conversation(change) => self.changes.push(change),
        }
        Ok(())
    }

    /// Returns the position of the new turn.
    pub(super) fn begin(&mut self, key: String, checkpoint: Checkpoint) -> usize {
        self.positions.insert(key.clone(), self.turns.len());
        self.turns.push((key, checkpoint));
        self.turns.len() - 1
    }

    /// The turns with their keys, in the order in which they began.
    ///
    /// A call that was running when its holder died is pending until the turn is [resumed](super::Journal::resume).
    pub fn turns(&self) -> impl Iterator<Item = (&str, &Checkpoint)> {
        self.turns.iter().map(|(key, checkpoint)| (key.as_str(), checkpoint))
    }

    /// The turn with this key.
    pub fn turn(&self, key: impl AsRef<str>) -> Option<&Checkpoint> {
        Some(&self.turns[*self.positions.get(key.as_ref())?].1)
    }
}

impl fmt::Debug for Contents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Contents").field("turns", &self.turns.len()).finish_non_exhaustive()
    }
}
