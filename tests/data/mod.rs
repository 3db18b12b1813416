//! Finds the public test data, which is not part of the project.

use std::path::PathBuf;

use serde_json::Value;

/// A path under the folder that `TOOL_RUNTIME_DATA` names.
pub fn path(relative: &str) -> PathBuf {
    let root =
        std::env::var_os("TOOL_RUNTIME_DATA").expect("TOOL_RUNTIME_DATA names the folder of the public test data");
    let path = PathBuf::from(root).join(relative);
    assert!(path.exists(), "{} is missing", path.display());
    path
}

/// The values of a JSON or JSON Lines file.
pub fn values(path: impl Into<PathBuf>) -> Vec<Value> {
    let text = std::fs::read_to_string(path.into()).unwrap();
    serde_json::Deserializer::from_str(&text).into_iter().map(Result::unwrap).collect()
}
