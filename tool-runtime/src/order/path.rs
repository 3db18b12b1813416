//! Reduces the spellings of a path to one, so that two names of a file claim the same node.

use std::path::Path;

use smol_str::{SmolStr, StrExt};
use unicode_normalization::UnicodeNormalization;

use super::segment::Segment;

/// A deeper path claims its ancestor at this depth, which bounds the cost of a claim.
const MAX_DEPTH: usize = 128;

/// A path in the form in which it is compared.
pub(super) struct Folded {
    pub(super) absolute: bool,
    pub(super) segments: Vec<Segment>,
}

/// Returns `None` for a path that could lead anywhere.
pub(super) fn fold(path: &Path) -> Option<Folded> {
    let path = path.to_string_lossy();
    let segments = || path.split(['/', '\\']).filter(|s| !matches!(*s, "" | "."));
    if path.starts_with('~') || segments().any(|segment| segment == "..") {
        return None;
    }
    let absolute = match path.as_bytes() {
        [b'/' | b'\\', ..] => true,
        [drive, b':', ..] => drive.is_ascii_alphabetic(),
        _ => false,
    };
    let segments = segments().take(MAX_DEPTH).map(fold_segment).map(Segment::Path).collect();
    Some(Folded { absolute, segments })
}

fn fold_segment(segment: &str) -> SmolStr {
    if segment.is_ascii() {
        return segment.to_ascii_lowercase_smolstr();
    }
    // The trip through upper case joins letters with two lower-case forms, such as σ and ς.
    let cased = segment.nfkd().flat_map(char::to_lowercase).flat_map(char::to_uppercase);
    cased.flat_map(char::to_lowercase).nfkd().collect()
}

/// The directory that a group's relative paths start from.
#[derive(Debug)]
pub(crate) struct Root {
    pub(crate) group: String,
    pub(super) segments: Vec<Segment>,
}

impl Root {
    /// Returns `None` unless `directory` is absolute and free of `..`.
    pub(crate) fn new(group: &str, directory: &Path) -> Option<Self> {
        let folded = fold(directory).filter(|folded| folded.absolute)?;
        Some(Self { group: group.to_owned(), segments: folded.segments })
    }
}
