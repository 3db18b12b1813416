//! Imports go one way, as `ARCHITECTURE.md` says.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

const RUNTIME: &str = "tool-runtime/src";

/// A module may import those before it.
const FLOORS: [&str; 24] = [
    "contain",
    "mailbox",
    "numbers",
    "wording",
    "terminal",
    "error",
    "alias",
    "json",
    "surrogates",
    "secrets",
    "order",
    "arguments",
    "call",
    "schedule",
    "tool",
    "registry",
    "session",
    "store",
    "domain",
    "timeline",
    "llm",
    "mcp",
    "testing",
    "private",
];

/// The Rust files at or below `path`, which is given without an extension.
fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(Some(path.with_extension("rs")).filter(|file| file.exists())),
    }
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap().to_str().unwrap().to_owned()
}

/// The text of a file without its comments.
fn code(file: &Path) -> String {
    Regex::new(r"(?m)^\s*//.*").unwrap().replace_all(&fs::read_to_string(file).unwrap(), "").into_owned()
}

/// The names that directly follow `prefix::` in `code`, alone or in braces.
fn names_after(prefix: &str, code: &str) -> BTreeSet<String> {
    let paths = Regex::new(&format!(r"\b{prefix}::(\w+|\{{[^}}]*)")).unwrap();
    let lists = paths.captures_iter(code).map(|found| found.get(1).unwrap().as_str());
    let names = lists.flat_map(|list| list.trim_start_matches('{').split(','));
    names
        .filter_map(|name| name.trim().split([':', ' ']).next().filter(|name| !name.is_empty()))
        .map(From::from)
        .collect()
}

#[test]
fn each_floor_imports_earlier_floors_apart_from_the_handle_that_starts_a_tool() {
    let mut backwards = Vec::new();
    for file in files(Path::new(RUNTIME)) {
        let module = stem(Path::new(file.strip_prefix(RUNTIME).unwrap().iter().next().unwrap()));
        if module == "lib" {
            continue;
        }
        let floor = FLOORS.iter().position(|floor| *floor == module).unwrap_or_else(|| panic!("{module} has no floor"));
        let mut imported = names_after("crate", &code(&file));
        imported.retain(|name| !FLOORS[..=floor].contains(&name.as_str()));
        backwards.extend(imported.into_iter().map(|name| format!("{} imports {name}", file.display())));
    }
    assert_eq!(backwards, [format!("{RUNTIME}/tool/invocation.rs imports session")]);
}

/// The files of `folder` that are on a ring of imports or lead to one. They name each other through `prefix`.
///
/// What the folder's own module defines is open to all of them, but a re-export counts for the file behind it.
fn rings(folder: &Path, prefix: &str) -> Vec<String> {
    let root = ["mod.rs", "lib.rs"].map(|name| folder.join(name)).into_iter().find(|file| file.exists()).unwrap();
    let siblings = files(folder).into_iter().filter(|file| file.parent() == Some(folder) && *file != root);
    let mut imports: BTreeMap<_, _> = siblings.map(|file| (stem(&file), names_after(prefix, &code(&file)))).collect();
    for sibling in Vec::from_iter(imports.keys().cloned()) {
        let exported = names_after(&format!("use {sibling}"), &code(&root));
        for names in imports.values_mut().filter(|names| !names.is_disjoint(&exported)) {
            names.insert(sibling.clone());
        }
    }
    let is_leaf = |imports: &BTreeMap<String, BTreeSet<String>>, file: &String| {
        imports[file].iter().all(|name| name == file || !imports.contains_key(name))
    };
    while let Some(leaf) = imports.keys().find(|file| is_leaf(&imports, file)).cloned() {
        imports.remove(&leaf);
    }
    imports.into_keys().collect()
}

#[test]
fn the_files_of_a_folder_form_no_ring() {
    assert_eq!(rings(Path::new("tool-macros/src"), "crate"), [""; 0]);
    for folder in ["order", "arguments", "call", "schedule", "tool", "session", "store", "timeline", "mcp"] {
        assert_eq!(rings(&Path::new(RUNTIME).join(folder), "super"), [""; 0], "in {folder}");
    }
}

#[test]
fn the_order_and_the_machine_use_no_runtime_clock_lock_or_json() {
    let impure = Regex::new(r"\b(tokio|tracing|serde_json|Instant|Mutex|RwLock|Atomic\w+|Waker|Future|dyn)\b").unwrap();
    for file in ["order", "schedule"]
        .iter()
        .flat_map(|folder| files(&Path::new(RUNTIME).join(folder)))
        .filter(|file| !file.parent().unwrap().ends_with("check"))
    {
        assert_eq!(impure.find(&code(&file)).map(|word| word.as_str().to_owned()), None, "in {}", file.display());
    }
}
