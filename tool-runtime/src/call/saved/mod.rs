//! The stored form of a checkpoint.
//!
//! Every later release must read what these types write. So they are apart from the types in
//! memory, and any change to them is a new version with a migration from this one.

mod entry;
mod outcome;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

pub(crate) use entry::SavedEntry;
pub(crate) use outcome::SavedOutcome;

use super::{Call, Checkpoint, TurnKey, Withheld};
use crate::terminal::plain;

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Saved {
    version: u64,
    /// 32 hexadecimal digits.
    key: String,
    calls: Vec<SavedCall>,
}

/// `arguments` is JSON in a string, as the model wrote it.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SavedCall {
    id: String,
    name: String,
    arguments: String,
    #[serde(deserialize_with = "Option::deserialize")]
    withheld: Option<Reason>,
    entry: SavedEntry,
}

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Reason(#[serde(with = "SavedWithheld")] Withheld);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Withheld", rename_all = "snake_case")]
enum SavedWithheld {
    CutOff,
    Stopped,
    Damaged,
    Repeated,
    Unwanted,
    Recorded,
}

impl Serialize for Checkpoint {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let save = |(index, call): (usize, &Call)| {
            let [id, name, arguments] = [call.id(), call.name(), call.arguments()].map(str::to_owned);
            SavedCall { id, name, arguments, withheld: call.withheld.map(Reason), entry: self.entry(index).into() }
        };
        let calls = self.calls().iter().enumerate().map(save).collect();
        Saved { version: VERSION, key: format!("{:032x}", self.key.0), calls }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Checkpoint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let damaged = |reason: String| D::Error::custom(format!("the checkpoint is damaged: {}", plain(&reason, 500)));
        let saved = Value::deserialize(deserializer).map_err(|error| damaged(error.to_string()))?;
        match saved["version"].as_u64() {
            Some(VERSION) => load(saved).map_err(|error| damaged(error.to_string())),
            Some(newer) if newer > VERSION => Err(D::Error::custom(format!(
                "the checkpoint was saved in format version {newer}, and this release of tool-runtime reads up to \
                 version {VERSION}; upgrade it"
            ))),
            _ => Err(damaged("it names no `version` that there has been".to_owned())),
        }
    }
}

fn load(saved: Value) -> Result<Checkpoint, Box<dyn std::error::Error>> {
    let Saved { key, calls, .. } = serde_json::from_value(saved)?;
    let key = u128::from_str_radix(&key, 16).ok().filter(|_| key.len() == 32).ok_or("its `key` is not one")?;
    let load = |(index, SavedCall { id, name, arguments, withheld, entry })| {
        let call = Call { withheld: withheld.map(|reason| reason.0), ..Call::new(id, name, arguments) };
        entry.load().map(|entry| (call, entry)).map_err(|error| format!("the call at {index}: {error}"))
    };
    Ok(Checkpoint::of(TurnKey(key), calls.into_iter().enumerate().map(load).collect::<Result<Vec<_>, _>>()?))
}
