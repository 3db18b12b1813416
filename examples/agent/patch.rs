//! The tool that changes several files with one text.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use tool_runtime::{Access, Claim, tool};

use crate::files::Files;

struct Change<'a> {
    path: &'a Path,
    is_new: bool,
    /// The lines before and after.
    hunks: Vec<[Vec<&'a str>; 2]>,
}

/// Add and change files. If any part does not fit, nothing changes. The form is:
///
/// *** Add File: notes.txt
/// +a new line
/// *** Update File: src/main.rs
/// @@
///  a line that stays
/// -a line that goes
/// +a line that comes
///
/// Each `@@` starts another passage, whose old lines must occur once in the file.
#[tool(freeform, blocking, access = claims(patch), check = parse(patch).map(drop), approval = files.confirm)]
fn apply_patch(#[state] files: &Files, patch: &str) -> Result<String> {
    let changes = parse(patch)?;
    let texts = changes.iter().map(|change| change.applied(files)).collect::<Result<Vec<_>>>()?;
    let written = changes.iter().zip(texts).map(|(change, text)| files.write_file(change.path, &text));
    Ok(written.collect::<Result<Vec<_>>>()?.join("\n"))
}

fn claims(patch: &str) -> Access {
    let of = |changes: Vec<Change<'_>>| changes.iter().map(|change| Claim::write("fs").path(change.path)).collect();
    parse(patch).map_or(Access::exclusive(), of)
}

fn parse(patch: &str) -> Result<Vec<Change<'_>>> {
    let mut changes = Vec::<Change<'_>>::new();
    for line in patch.trim().lines().filter(|line| !["*** Begin Patch", "*** End Patch"].contains(line)) {
        if let Some((verb @ ("*** Add" | "*** Update"), path)) = line.split_once(" File: ") {
            let path = Path::new(path.trim().trim_start_matches("./"));
            ensure!(changes.iter().all(|other| other.path != path), "{} is named twice", path.display());
            changes.push(Change { path, is_new: verb == "*** Add", hunks: vec![Default::default()] });
            continue;
        }
        let Some(change) = changes.last_mut() else { bail!("start with `*** Add File: ` or `*** Update File: `") };
        let [old, new] = change.hunks.last_mut().expect("a change starts with one");
        match line.split_at_checked(1).or(line.is_empty().then_some((" ", ""))) {
            Some(("+", text)) => new.push(text),
            Some(("-", text)) if !change.is_new => old.push(text),
            Some((" ", text)) if !change.is_new => [old, new].into_iter().for_each(|side| side.push(text)),
            Some(("@", _)) if !change.is_new => change.hunks.push(Default::default()),
            _ => bail!("{line:?} is no line of a patch"),
        }
    }
    ensure!(!changes.is_empty(), "the patch is empty");
    Ok(changes)
}

impl Change<'_> {
    fn applied(&self, files: &Files) -> Result<String> {
        let (name, text) = (self.path.display(), if self.is_new { String::new() } else { files.read_file(self.path)? });
        let mut lines = Vec::from_iter(text.lines());
        for [old, new] in self.hunks.iter().filter(|[old, new]| old != new) {
            let found = Vec::from_iter((0..=lines.len()).filter(|&at| lines[at..].starts_with(old)));
            let [at] = found[..] else { bail!("{old:?} occurs {} times in {name}, and must occur once", found.len()) };
            lines.splice(at..at + old.len(), new.iter().copied());
        }
        let end = if text.contains("\r\n") { "\r\n" } else { "\n" };
        Ok(lines.iter().flat_map(|line| [line, end]).collect())
    }
}
