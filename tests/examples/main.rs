//! The examples: their tools, and the programs themselves.

mod agent_tools;
mod file_tools;
#[path = "../../examples/files/mod.rs"]
mod files;
#[path = "../../examples/agent/patch.rs"]
mod patch;
mod programs;
#[expect(dead_code, reason = "it is shared with tests that do more to a server")]
#[path = "../store/server.rs"]
mod server;
#[path = "../../examples/agent/shell.rs"]
mod shell;
#[path = "../../examples/agent/task.rs"]
mod task;
