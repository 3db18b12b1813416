//! An imported server as a child process.

use std::ffi::OsString;
use std::io;
use std::process::Stdio;
use std::time::Duration;

use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::child_process::process_wrap::tokio::{self as process_wrap, ChildWrapper, CommandWrap};
use tokio::io::DuplexStream;
use tokio::process::ChildStdin;

use super::message::mended_lines;

/// What a program needs of the environment to find other programs and its own files.
const BASICS: &[&str] = match cfg!(windows) {
    false => &["HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER"],
    true => &[
        "APPDATA",
        "HOMEDRIVE",
        "HOMEPATH",
        "LOCALAPPDATA",
        "PATH",
        "PATHEXT",
        "PROCESSOR_ARCHITECTURE",
        "SYSTEMDRIVE",
        "SYSTEMROOT",
        "TEMP",
        "USERNAME",
        "USERPROFILE",
    ],
};

/// How long a server has to exit, once its input is closed and again once it is told to.
const TIME_TO_EXIT: Duration = Duration::from_secs(3);

/// A command that can be started more than once.
pub(super) struct Program(CommandWrap);

impl Program {
    pub(super) fn new(mut command: std::process::Command, inherits_env: bool) -> Self {
        if !inherits_env {
            let basics = BASICS.iter().map(|&name| (OsString::from(name), std::env::var_os(name)));
            let own = command.get_envs().map(|(name, value)| (name.to_owned(), value.map(OsString::from)));
            let variables = std::collections::HashMap::<_, _>::from_iter(basics.chain(own));
            command.env_clear().envs(variables.into_iter().filter_map(|(name, value)| Some((name, value?))));
        }
        let mut command = tokio::process::Command::from(command);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        let mut command = CommandWrap::from(command);
        // A launcher such as `npx` starts the server as a child of its own, which must end with it.
        #[cfg(unix)]
        command.wrap(process_wrap::ProcessGroup::leader());
        #[cfg(windows)]
        command.wrap(process_wrap::JobObject);
        Self(command)
    }

    pub(super) fn start(&mut self) -> Result<Child, String> {
        let spawned = self.0.spawn();
        let name = self.0.command().as_std().get_program();
        let mut process = spawned.map_err(|error| format!("{name:?} cannot be started: {error}"))?;
        let (output, input) = process.stdout().take().zip(process.stdin().take()).expect("both are piped");
        if let Some(mut log) = process.stderr().take() {
            // Nobody else can read this pipe, and a full one would stop the server.
            tokio::spawn(async move { tokio::io::copy(&mut log, &mut tokio::io::sink()).await });
        }
        Ok(Child {
            transport: AsyncRwTransport::new_client(mended_lines::<ServerJsonRpcMessage>(output), input),
            process,
        })
    }
}

pub(super) struct Child {
    transport: AsyncRwTransport<RoleClient, DuplexStream, ChildStdin>,
    process: Box<dyn ChildWrapper>,
}

impl Transport<RoleClient> for Child {
    type Error = io::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.transport.send(message)
    }

    fn receive(&mut self) -> impl Future<Output = Option<ServerJsonRpcMessage>> + Send {
        self.transport.receive()
    }

    async fn close(&mut self) -> io::Result<()> {
        self.transport.close().await?;
        if tokio::time::timeout(TIME_TO_EXIT, self.process.wait()).await.is_err() {
            // SIGTERM.
            #[cfg(unix)]
            self.process.signal(15)?;
            let _ = tokio::time::timeout(TIME_TO_EXIT, self.process.wait()).await;
        }
        Ok(())
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // It fails if all have exited already.
        let _ = self.process.start_kill();
    }
}
