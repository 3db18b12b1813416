//! A support desk that pauses for a refund, and exits. Its next run takes the conversation up from the journal.
//!
//! ```sh
//! cargo run --example support_desk               # stops at the refund that needs a manager
//! cargo run --example support_desk -- approve    # or: deny
//! ```
//!
//! It needs no key, since the model is a script. Delete `support-desk.db` to begin anew.

mod desk;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use tool_runtime::llm::{Agent, Conversation, Error, ScriptedModel};
use tool_runtime::store::Store;
use tool_runtime::{Call, Resolution};

#[derive(Parser)]
struct Options {
    /// What the manager says to the refund that awaits a decision.
    verdict: Option<Verdict>,
    /// The file of the tickets and the journal.
    #[arg(long, default_value = "support-desk.db")]
    file: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum Verdict {
    Approve,
    Deny,
}

/// What the model has yet to say, after `so_far`.
fn model(so_far: &Conversation) -> ScriptedModel {
    let call = |name: &str, arguments: &str| Call::new("", name, arguments);
    let script = [
        vec![call("track", r#"{"parcel":"MUG-1"}"#), call("track", r#"{"parcel":"LAPTOP-2"}"#)],
        vec![
            call("refund", r#"{"id":1,"cents":1200}"#),
            call("refund", r#"{"id":2,"cents":90000}"#),
            call("ticket", r#"{"id":1}"#), // waits for the first refund alone
            call("ticket", r#"{"id":2}"#), // waits for the manager too
        ],
    ];
    let said = so_far.messages().len().saturating_sub(1);
    script.into_iter().skip(said).fold(ScriptedModel::new(), ScriptedModel::calls).text("Both tickets are settled.")
}

fn print(conversation: &Conversation) {
    for message in conversation.messages() {
        if !message.text().is_empty() {
            println!("{:?}: {}", message.role(), message.text());
        }
        for (call, outcome) in message.calls().iter().zip(message.outcomes()) {
            println!("  {} {} -> {}: {}", call.name(), call.arguments(), outcome.status(), outcome.text());
        }
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let Options { verdict, file } = Options::parse();
    let journal = Store::sqlite(&file).await?.open("chat-1").await?;
    let so_far = journal.contents().conversation()?;
    let mut agent = Agent::new(model(&so_far), desk::session(&file, Duration::ZERO)?.build()?).with_journal(journal);

    if let Some(verdict) = verdict {
        let resolution = match verdict {
            Verdict::Approve => Resolution::approve(),
            Verdict::Deny => Resolution::deny("the laptop is on its way"),
        };
        agent.resolve(so_far.awaiting().next().context("no refund awaits a decision")?.id(), resolution).await?;
    }
    let reply = match so_far.messages() {
        [] => agent.ask("Please refund tickets 1 and 2: parcels MUG-1 and LAPTOP-2 never came.").await,
        _ => agent.resume().await,
    };
    print(agent.conversation());
    match reply {
        Err(Error::Awaiting { .. }) => println!("\nA manager must decide. Run this again with `approve` or `deny`."),
        reply => _ = reply?,
    }
    Ok(())
}
