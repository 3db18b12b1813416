//! The examples: their file tools, and the programs themselves.

mod file_tools;
#[path = "../../examples/files/mod.rs"]
mod files;
mod programs;
