//! The stored form of an outcome, in conversations, checkpoints and journals.

use data_encoding::{BASE64, DecodeError};
use serde::{Deserialize, Serialize};

use crate::call::{Call, Mark, Outcome, Output, Status};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SavedOutcome {
    name: String,
    #[serde(with = "SavedStatus")]
    status: Status,
    text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    images: Vec<SavedImage>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    mark: Option<Mark>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SavedImage {
    media_type: String,
    base64: String,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Status", rename_all = "snake_case")]
enum SavedStatus {
    Ok,
    Failed,
    TimedOut,
    Panicked,
    Interrupted,
    Invalid,
    UnknownTool,
    Denied,
    Cancelled,
    Skipped,
    Pending,
    Stale,
}

impl From<&Outcome> for SavedOutcome {
    fn from(outcome: &Outcome) -> Self {
        let (name, text) = (outcome.name().to_owned(), outcome.text().to_owned());
        Self {
            name,
            status: outcome.status,
            text,
            images: save_images(&outcome.output),
            mark: outcome.mark.as_deref().cloned(),
        }
    }
}

impl SavedOutcome {
    /// The outcome has no id, and no repairs.
    pub(crate) fn load(self) -> Result<Outcome, DecodeError> {
        let outcome = Outcome::new(&Call::new("", self.name, ""), self.status, load_output(self.text, self.images)?);
        Ok(Outcome { mark: self.mark.map(Into::into), ..outcome })
    }
}

pub(super) fn save_images(output: &Output) -> Vec<SavedImage> {
    let images = output.images().iter();
    images.map(|image| SavedImage { media_type: image.media_type().to_owned(), base64: image.base64() }).collect()
}

pub(super) fn load_output(text: String, images: Vec<SavedImage>) -> Result<Output, DecodeError> {
    let mut output = Output::new(text);
    for image in images {
        output = output.with_image(image.media_type, BASE64.decode(image.base64.as_bytes())?);
    }
    Ok(output.into_stored())
}
