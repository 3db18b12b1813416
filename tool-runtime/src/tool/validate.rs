//! Finds the mistakes in a tool that the compiler cannot.

use super::Tool;
use crate::call::{INPUT, Output};
use crate::error::BuildError;

impl Tool {
    pub(super) fn check_name(&self) -> Result<(), BuildError> {
        if self.name.trim().is_empty() { Err(self.invalid("its name is blank")) } else { Ok(()) }
    }

    pub(crate) fn validate(&self) -> Result<(), BuildError> {
        self.defect.as_ref().map_or_else(|| self.check_name(), |defect| Err(self.invalid(defect)))?;
        self.schema.check().map_err(|reason| self.invalid(format!("its schema is unusable: {reason}")))?;
        if let Some(Err(reason)) = self.about.results.as_ref().map(|results| results.check()) {
            return Err(self.invalid(format!("its output schema is unusable: {reason}")));
        }
        if let Some(unused) = self.bound.types().find(|bound| self.state.iter().all(|state| state.id != bound.id)) {
            let taken = Vec::from_iter(self.state.iter().map(|state| format!("`{}`", state.name)));
            let taken = if taken.is_empty() { "no state".to_owned() } else { taken.join(" and ") };
            return Err(self.invalid(format!("it is bound to a `{}`, but it takes {taken}", unused.name)));
        }
        if let Some(limit) = self.max_result_bytes.filter(|&limit| limit < Output::LEAST_CAP) {
            return Err(self.invalid(format!("`max_result_bytes` must be at least {}, not {limit}", Output::LEAST_CAP)));
        }
        let parameters = &self.schema()["properties"];
        let takes_text =
            || parameters.as_object().is_some_and(|all| all.len() == 1) && parameters[INPUT]["type"] == "string";
        if self.freeform && !takes_text() {
            return Err(self.invalid(format!("it is freeform, so its one parameter must be a string named `{INPUT}`")));
        }
        Ok(())
    }

    fn invalid(&self, reason: impl Into<String>) -> BuildError {
        BuildError::InvalidTool { tool: self.name.to_string(), reason: reason.into() }
    }
}
