//! A small coding agent. Without arguments, a scripted model works in a temporary directory.

#[path = "../files/mod.rs"]
mod files;
mod patch;
mod script;
mod shell;
mod task;
mod terminal;

use std::path::PathBuf;
use std::pin::pin;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;
use tool_runtime::llm::{Agent, Client, Error, Format, Quirk, StopReason};
use tool_runtime::{Decision, Events, Registry, Session, Timeline, mcp};

use files::Files;
use shell::Commands;
use task::Subagents;
use terminal::Terminal;

/// A small coding agent. Without arguments, a scripted model works in a temporary directory.
#[derive(Parser)]
#[command(group = clap::ArgGroup::new("real").args(["base_url", "model"]).multiple(true))]
struct Options {
    /// What to do. Without it, a real model takes one prompt after another from the terminal.
    #[arg(requires = "real")]
    prompt: Vec<String>,
    /// A server such as http://127.0.0.1:8080/v1. It gets the key in LLM_API_KEY, if that is set.
    #[arg(long)]
    base_url: Option<String>,
    /// The model. Without --base-url, the provider's own API and its usual key variable are used.
    #[arg(long)]
    model: Option<String>,
    /// openai-chat, openai-responses, anthropic or gemini.
    #[arg(long, default_value_t = Format::OpenAiChat)]
    format: Format,
    /// Get each response whole.
    #[arg(long)]
    no_stream: bool,
    /// The most tokens in one response, thinking included.
    #[arg(long, default_value_t = 16_384)]
    max_tokens: u32,
    /// The directory to work in. Each change to it needs your approval.
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Approve every change, and every command of a real model.
    #[arg(long)]
    yes: bool,
    /// Offer only these tools, such as write_file,read_file.
    #[arg(long, value_delimiter = ',')]
    tools: Vec<String>,
    /// Start an MCP server, and offer its tools too, with the prefix mcp_.
    #[arg(long, value_name = "COMMAND")]
    mcp: Option<String>,
    /// Draw the calls as a picture.
    #[arg(long, value_name = "FILE.svg")]
    timeline: Option<PathBuf>,
}

impl Options {
    fn client(&self) -> Result<Option<Client>> {
        let client = match (&self.base_url, &self.model) {
            (None, None) => return Ok(None),
            (None, Some(model)) => Client::from_env(self.format, model)?,
            (Some(url), model) => Client::new(self.format, url, model.as_deref().unwrap_or("default"))
                .api_key(std::env::var("LLM_API_KEY").unwrap_or_default())
                .quirk(Quirk::NoCustomTools),
        };
        Ok(Some(client.stream(!self.no_stream).max_tokens(self.max_tokens).cache(true).store(false)))
    }

    async fn registry(&self) -> Result<Registry> {
        let mut builder = Registry::builder().module(module_path!());
        if let Some(line) = &self.mcp {
            let words = shlex::split(line).filter(|words| !words.is_empty()).context("--mcp needs a command")?;
            let mut command = Command::new(&words[0]);
            command.args(&words[1..]);
            // The server has no need of this program's keys.
            let imported = mcp::Import::command("mcp", command).inherit_env(false).prefix("mcp_").connect().await?;
            imported.unusable().iter().for_each(|problem| eprintln!("{problem}"));
            // The server may work on the same files, so its calls run alone and are approved alike.
            let confirm = self.confirms();
            let tools = imported.tools().iter().cloned();
            builder = builder.tools(
                tools.map(|tool| tool.fixed_access(tool_runtime::Access::exclusive()).approval(move |_| confirm)),
            );
        }
        let registry = builder.build()?;
        Ok(if self.tools.is_empty() { registry } else { registry.select(self.tools.iter().map(|name| name.trim()))? })
    }

    fn confirms(&self) -> bool {
        self.dir.is_some() && !self.yes
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    let (client, terminal, temporary) = (options.client()?, Arc::new(Terminal::new()), tempfile::tempdir()?);
    let mut files = Files::open(options.dir.as_deref().unwrap_or(temporary.path()))?;
    files.confirm = options.confirms();
    if client.is_none() {
        files.latency = Duration::from_millis(50);
        println!("A scripted model, and a disk slowed to {:?} a call. See --help for a real one.\n", files.latency);
    }
    let agent = |client: Option<Client>, script: fn() -> _, session: Session| match client {
        Some(client) => Agent::new(client, session),
        None => Agent::new(script(), session),
    };
    let (model, asker) = (client.clone(), terminal.clone());
    let session = files
        .session(&options.registry().await?)
        .state(if client.is_some() && !options.yes { Commands::Confirmed } else { Commands::Trusted })
        .state(Subagents(Box::new(move |session| agent(model.clone(), script::subagent, session))))
        .approver(move |call| approve(asker.clone(), call))
        .build()?;
    let mut events = session.events();
    let given = match client {
        None => Some(script::PROMPT.to_owned()),
        Some(_) => Some(options.prompt.join(" ")).filter(|prompt| !prompt.is_empty()),
    };
    let mut agent = agent(client, script::main_agent, session).on_delta(terminal::show_delta);

    if let Some(prompt) = given {
        return work(&mut agent, &prompt, &mut events, &options).await;
    }
    loop {
        let line = tokio::select! { line = terminal.ask("> ") => line, _ = tokio::signal::ctrl_c() => None };
        let Some(prompt) = line else { return Ok(()) };
        if let Err(error) = work(&mut agent, &prompt, &mut events, &options).await {
            eprintln!("{error:#}");
        }
    }
}

async fn approve(terminal: Arc<Terminal>, call: tool_runtime::CallHandle) -> Decision {
    terminal.approve(&call).await
}

/// Works on one prompt, and shows each call as it ends. Ctrl-C cancels the turn.
async fn work(agent: &mut Agent, prompt: &str, events: &mut Events, options: &Options) -> Result<()> {
    let (canceller, mut timeline) = (agent.canceller(), Timeline::default());
    let mut asking = pin!(agent.ask(prompt));
    let mut show = |event| {
        terminal::show_event(&event);
        timeline.extend([event]);
    };
    let reply = loop {
        tokio::select! {
            biased;
            Some(event) = events.recv() => show(event),
            _ = tokio::signal::ctrl_c() => canceller.cancel(),
            reply = &mut asking => break reply,
        }
    };
    events.drain().for_each(show);
    println!("\n\n{timeline}");
    if let Some(path) = &options.timeline {
        std::fs::write(path, timeline.to_svg()).with_context(|| format!("cannot write {}", path.display()))?;
    }
    match reply {
        Ok(reply) if reply.stop_reason() != StopReason::End => {
            println!("[the reply stopped early: {:?}]", reply.stop_reason())
        }
        Ok(_) => {}
        Err(Error::Cancelled) => println!("[cancelled]"),
        Err(error) => return Err(error.into()),
    }
    Ok(())
}
