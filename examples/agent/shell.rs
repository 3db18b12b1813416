//! The tool that runs a command. Unlike the file tools, it can reach the whole machine.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use process_wrap::tokio::{ChildWrapper, CommandWrap};
use tokio::io::AsyncReadExt;
use tool_runtime::{CallHandle, tool};

use crate::files::Files;

/// Programs that change nothing, whatever their arguments.
const READERS: [&str; 8] = ["cat", "diff", "echo", "grep", "head", "ls", "pwd", "wc"];
const MAX_OUTPUT_BYTES: u64 = 1 << 20;

/// Who may run commands.
#[derive(Clone, Copy, PartialEq)]
pub enum Commands {
    /// Each needs approval, since even one that only reads can show a file from anywhere.
    Confirmed,
    Trusted,
}

/// Run a command with `sh`, in the project's directory. Nothing that it starts outlives it.
#[tool(
    concurrency = "read",
    group = "fs",
    when = only_reads(command),
    approval = *commands == Commands::Confirmed,
    timeout = Duration::from_secs(seconds),
    grace_period = "2s",
    max_result_bytes = 30_000,
    destructive,
    open_world
)]
async fn shell(
    #[state] files: &Files,
    #[state] commands: &Commands,
    #[call] call: &CallHandle,
    command: &str,
    /// How long it may run.
    #[arg(default = 60)]
    #[schemars(range(min = 1, max = 600))]
    seconds: u64,
) -> Result<String> {
    let mut sh = CommandWrap::with_new("sh", |sh| {
        // It has no need of this program's keys.
        let basics = ["HOME", "LANG", "PATH"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
        sh.arg("-c").arg(format!("exec 2>&1\n{command}")).current_dir(&files.root).env_clear().envs(basics);
        sh.stdin(Stdio::null()).stdout(Stdio::piped());
    });
    #[cfg(unix)]
    sh.wrap(process_wrap::tokio::ProcessGroup::leader());
    let mut group = Group(sh.spawn()?);
    let (mut pipe, mut output) = (group.0.stdout().take().expect("it is piped"), Vec::new());
    let read = async {
        (&mut pipe).take(MAX_OUTPUT_BYTES).read_to_end(&mut output).await?;
        tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await
    };
    let run = async {
        let status = tokio::select! { status = group.0.wait() => Some(status?), () = call.cancelled() => None };
        group.kill();
        group.0.wait().await.map(|_| status)
    };
    let (dropped, status) = tokio::try_join!(read, run)?;
    let note = if dropped > 0 { format!("[the last {dropped} bytes were not kept]\n") } else { String::new() };
    let output = note + &String::from_utf8_lossy(&output);
    let Some(status) = status else { bail!("it was stopped, and had printed:\n{output}") };
    ensure!(status.success(), "{status}\n{output}");
    Ok(output)
}

/// Whether `command` is a pipeline of [`READERS`]. In doubt it is not, and runs alone.
fn only_reads(command: &str) -> bool {
    let is_plain = |c: char| c.is_alphanumeric() || " |-_./*,:=+'\"".contains(c);
    let starts_reader = |stage: &str| stage.split_whitespace().next().is_some_and(|word| READERS.contains(&word));
    command.chars().all(is_plain) && command.split('|').all(starts_reader)
}

/// A process with all that it has started. They are killed even if the call is dropped.
struct Group(Box<dyn ChildWrapper>);

impl Group {
    fn kill(&mut self) {
        // It fails if all have exited already.
        let _ = self.0.start_kill();
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
    }
}
