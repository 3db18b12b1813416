//! The stored form of a journal: commits, each of a few records.
//!
//! Every later release must read what these types write, and any change to them is a new version. Each commit
//! names its own, so that a later release can append to an old journal.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::error::Error;
use crate::call::{Checkpoint, SavedEntry};
use crate::numbers::hash;

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Commit<'a> {
    version: u64,
    /// Its place in the journal, so that a gap shows.
    number: u64,
    /// Of the text of `records`.
    checksum: String,
    #[serde(borrow)]
    records: &'a RawValue,
}

#[derive(Deserialize)]
struct Versioned {
    version: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Record<'a> {
    /// Begins a turn.
    Turn { key: Cow<'a, str>, checkpoint: Cow<'a, Checkpoint> },
    /// Replaces the entry of a call. Turns count from 0, in the order in which they began.
    Call { turn: usize, index: usize, entry: Box<SavedEntry> },
    /// A change of an agent's conversation, which `llm/` reads.
    Conversation(Box<RawValue>),
}

pub(super) fn json(value: &impl Serialize) -> Box<RawValue> {
    to_raw_value(value).expect("a stored form is JSON")
}

fn checksum(records: &RawValue) -> String {
    format!("{:016x}", hash(records.get()))
}

pub(super) fn write(number: u64, records: &[Record<'_>]) -> String {
    let records = &*json(&records);
    Box::<str>::from(json(&Commit { version: VERSION, number, checksum: checksum(records), records })).into()
}

pub(super) fn read(number: u64, commit: &str) -> Result<Vec<Record<'static>>, Error> {
    let damaged = |reason: &dyn std::fmt::Display| Error::damaged(format!("commit {number}: {reason}"));
    match serde_json::from_str(commit).map_err(|error| damaged(&error))? {
        Versioned { version: VERSION } => {}
        Versioned { version } if version > VERSION => return Err(Error::Newer { version }),
        Versioned { version } => return Err(damaged(&format!("there is no version {version}"))),
    }
    let commit: Commit<'_> = serde_json::from_str(commit).map_err(|error| damaged(&error))?;
    if commit.number != number {
        return Err(damaged(&format!("it is missing, and commit {} is in its place", commit.number)));
    }
    if commit.checksum != checksum(commit.records) {
        return Err(damaged(&"it is not as it was written"));
    }
    serde_json::from_str(commit.records.get()).map_err(|error| damaged(&error))
}
