//! The stored form of how far one call has come.
//!
//! A member whose loss would let a call run is never optional, so that damage is an error. The
//! exceptions are a `basis` and a `mark`, which most sessions know nothing of.

use serde::{Deserialize, Serialize};

use super::outcome::{SavedImage, SavedOutcome, load_output, save_images};
use crate::arguments::{Repair, RepairKind};
use crate::call::outcome::pending;
use crate::call::{Attempt, Basis, Call, Entry, Footprint, Mark, Outcome, Output, Resolved, Stage, Standing, Status};
use crate::order::Recorded;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SavedEntry {
    state: SavedState,
    #[serde(deserialize_with = "Option::deserialize")]
    footprint: Option<SavedFootprint>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    repairs: Vec<SavedRepair>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum SavedState {
    Pending {
        stage: SavedStage,
        attempt: SavedAttempt,
        #[serde(deserialize_with = "Option::deserialize")]
        amended: Option<SavedAmendment>,
        edited: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        basis: Option<Basis>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        mark: Option<Mark>,
    },
    Ended(SavedOutcome),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum SavedStage {
    Waiting,
    Awaiting,
    Approved,
    Denied(String),
    Answered { text: String, images: Vec<SavedImage> },
    Failed(String),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum SavedAttempt {
    None,
    HandedOut,
    Repeatable,
    Final,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SavedAmendment {
    name: String,
    arguments: String,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SavedFootprint {
    claims: Recorded,
    #[serde(deserialize_with = "Option::deserialize")]
    held: Option<Recorded>,
    read_only: bool,
    in_doubt: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SavedRepair {
    #[serde(with = "SavedRepairKind")]
    kind: RepairKind,
    path: String,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "RepairKind", rename_all = "snake_case")]
enum SavedRepairKind {
    Name,
    Empty,
    Unwrapped,
    ControlCharacter,
    TrailingComma,
    Repeated,
    Unquoted,
    Null,
    Case,
    Quoted,
}

impl From<Entry> for SavedEntry {
    fn from(Entry { standing, outcome }: Entry) -> Self {
        let Standing { stage, amended, is_edited: edited, attempt, footprint, basis, mark } = standing;
        let mark = mark.as_deref().cloned();
        let stage = match stage {
            Stage::Waiting => SavedStage::Waiting,
            Stage::Awaiting => SavedStage::Awaiting,
            Stage::Resolved(Resolved::Approved) => SavedStage::Approved,
            Stage::Resolved(Resolved::Denied(reason)) => SavedStage::Denied(reason),
            Stage::Resolved(Resolved::Answered(Err(error))) => SavedStage::Failed(error.text),
            Stage::Resolved(Resolved::Answered(Ok(output))) => {
                SavedStage::Answered { images: save_images(&output), text: output.text }
            }
        };
        let attempt = match attempt {
            None => SavedAttempt::None,
            Some(Attempt::HandedOut) => SavedAttempt::HandedOut,
            Some(Attempt::Repeatable) => SavedAttempt::Repeatable,
            Some(Attempt::Final) => SavedAttempt::Final,
        };
        let amended = amended.map(|call| SavedAmendment { name: call.name.into(), arguments: call.arguments });
        let repair = |repair: &Repair| SavedRepair { kind: repair.kind(), path: repair.path().to_owned() };
        Self {
            state: match outcome.status {
                Status::Pending => SavedState::Pending { stage, attempt, amended, edited, basis, mark },
                _ => SavedState::Ended((&outcome).into()),
            },
            footprint: footprint.map(|Footprint { claims, held, is_read_only: read_only, in_doubt }| SavedFootprint {
                claims,
                held,
                read_only,
                in_doubt,
            }),
            repairs: outcome.repairs.iter().map(repair).collect(),
        }
    }
}

impl SavedEntry {
    /// The entry has yet to be fitted to its call, by [`Entry::new`].
    pub(crate) fn load(self) -> Result<Entry, Box<dyn std::error::Error>> {
        let footprint = self.footprint.map(|SavedFootprint { claims, held, read_only: is_read_only, in_doubt }| {
            Footprint { claims, held, is_read_only, in_doubt }
        });
        let repairs = self.repairs.into_iter().map(|repair| Repair::new(repair.kind, repair.path)).collect();
        let (stage, attempt, amended, is_edited, basis, mark) = match self.state {
            SavedState::Pending { stage, attempt, amended, edited, basis, mark } => {
                (stage, attempt, amended, edited, basis, mark.map(Into::into))
            }
            SavedState::Ended(outcome) => {
                let outcome = Outcome { repairs, ..outcome.load()? };
                if outcome.status == Status::Pending || !outcome.status.never_ran() && footprint.is_none() {
                    return Err("it has ended, and yet is pending or has run without claims".into());
                }
                return Ok(Entry { standing: Standing { footprint, ..Standing::default() }, outcome });
            }
        };
        let stage = match stage {
            SavedStage::Waiting => Stage::Waiting,
            SavedStage::Awaiting => Stage::Awaiting,
            SavedStage::Approved => Stage::Resolved(Resolved::Approved),
            SavedStage::Denied(reason) => Stage::Resolved(Resolved::Denied(reason)),
            SavedStage::Failed(text) => Stage::Resolved(Resolved::Answered(Err(Output::new(text).into_stored()))),
            SavedStage::Answered { text, images } => {
                Stage::Resolved(Resolved::Answered(Ok(load_output(text, images)?)))
            }
        };
        let attempt = match attempt {
            SavedAttempt::None => None,
            SavedAttempt::HandedOut => Some(Attempt::HandedOut),
            SavedAttempt::Repeatable => Some(Attempt::Repeatable),
            SavedAttempt::Final => Some(Attempt::Final),
        };
        if footprint.is_none() && (attempt.is_some() || stage != Stage::Waiting) {
            return Err("it was admitted, and yet has no claims".into());
        }
        let amended = amended.map(|SavedAmendment { name, arguments }| Call::new("", name, arguments));
        let (status, output) = pending(false, false);
        let outcome = Outcome { repairs, ..Outcome::new(&Call::new("", "", ""), status, output) };
        Ok(Entry { standing: Standing { stage, amended, is_edited, attempt, footprint, basis, mark }, outcome })
    }
}
