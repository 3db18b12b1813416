//! The record of what was done to make a call valid.

use std::fmt;

/// A change that made a call valid. It lost nothing, and the call had no other reading.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repair {
    kind: RepairKind,
    path: String,
}

/// What a [`Repair`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RepairKind {
    /// Took a name with an invented prefix, or in the wrong case, for the one tool that it fits.
    Name,
    /// Took blank text or `null` for `{}`.
    Empty,
    /// Took off a code fence or a byte order mark.
    Unwrapped,
    /// Escaped raw line breaks, tabs or other control characters in strings.
    ControlCharacter,
    /// Dropped a comma before a closing bracket.
    TrailingComma,
    /// Took several identical objects for one.
    Repeated,
    /// Read the JSON inside a string, where no such string is valid.
    Unquoted,
    /// Took `null` for an optional member as its absence.
    Null,
    /// Took a string for the one variant that differs from it only in case.
    Case,
    /// Took the digits of an integer for a string, where no number is valid.
    Quoted,
}

impl Repair {
    pub(crate) fn new(kind: RepairKind, path: String) -> Self {
        Self { kind, path }
    }

    /// What was done.
    pub fn kind(&self) -> RepairKind {
        self.kind
    }

    /// Where, such as `rows[2].name`. Empty for the call as a whole.
    pub fn path(&self) -> &str {
        &self.path
    }
}

impl fmt::Display for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.kind {
            RepairKind::Name => "resolved the tool's name",
            RepairKind::Empty => "read empty arguments as {}",
            RepairKind::Unwrapped => "took off a wrapping",
            RepairKind::ControlCharacter => "escaped control characters",
            RepairKind::TrailingComma => "dropped a trailing comma",
            RepairKind::Repeated => "merged identical objects",
            RepairKind::Unquoted => "read the JSON in a string",
            RepairKind::Null => "read null as absent",
            RepairKind::Case => "corrected the case of a variant",
            RepairKind::Quoted => "read an integer as a string",
        })?;
        if self.path.is_empty() { Ok(()) } else { write!(f, " at `{}`", self.path) }
    }
}
