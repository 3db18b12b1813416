//! A support desk on SQLite: tickets keyed by id, a rate-limited lookup, and a refund for which the program pauses and
//! exits. Its next run takes the conversation up from the journal.
//!
//! ```sh
//! cargo run --example support_desk               # stops at the refund that needs a manager
//! cargo run --example support_desk -- approve    # or: deny
//! ```
//!
//! It needs no key, since the model is a script. Delete `support-desk.db` to begin anew.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use rusqlite::{Connection, OptionalExtension};
use tool_runtime::llm::{Agent, Conversation, Error, ScriptedModel};
use tool_runtime::store::Store;
use tool_runtime::{Call, CallHandle, Decision, Registry, Resolution, Session, tool, tools};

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

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS tickets (id INTEGER PRIMARY KEY, subject TEXT NOT NULL, refunded INTEGER, payment TEXT);
    INSERT OR IGNORE INTO tickets (id, subject) VALUES (1, 'Mug never came'), (2, 'Laptop is late');";

/// A `Connection` is not `Sync`, so queries take turns. The claims decide in which order.
struct Desk(Mutex<Connection>);

#[tools(group = "tickets")]
impl Desk {
    /// Show a ticket, and how much was refunded on it.
    #[tool(blocking, concurrency = "read", key = id)]
    fn ticket(&self, id: u32) -> Result<String> {
        let sql = "SELECT format('%s; %d cents refunded', subject, refunded) FROM tickets WHERE id = ?";
        self.0.lock().unwrap().query_row(sql, [id], |row| row.get(0)).optional()?.context("there is no such ticket")
    }

    /// Pay money back, at most once for each ticket.
    #[tool(blocking, key = id, approval = cents > 5_000, idempotent)]
    fn refund(&self, #[call] call: &CallHandle, id: u32, #[schemars(range(min = 1))] cents: u32) -> Result<String> {
        // After a crash this call runs again with the same key. One that the model sends anew has another.
        let sql = "UPDATE tickets SET refunded = ?1, payment = ?2 WHERE id = ?3 AND coalesce(payment, ?2) = ?2";
        let changed = self.0.lock().unwrap().execute(sql, (cents, call.idempotency_key(), id))?;
        ensure!(changed == 1, "ticket {id} is refunded already, or does not exist");
        Ok(format!("refunded {cents} cents"))
    }
}

/// Ask the carrier where a parcel is.
#[tool(concurrency = "read", group = "carrier")]
async fn track(parcel: &str) -> String {
    // With one call at a time, this pause keeps to ten requests a second.
    tokio::time::sleep(Duration::from_millis(100)).await;
    format!("{parcel} is {}", if parcel == "MUG-1" { "lost" } else { "on its way" })
}

fn session(file: &Path) -> Result<Session> {
    let db = Connection::open(file)?;
    db.execute_batch(SCHEMA)?;
    let builder = Session::builder(&Registry::collect()?).state(Desk(Mutex::new(db)));
    Ok(builder.max_group_concurrency("carrier", 1).approver(|_| async { Decision::defer() }).build()?)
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
    let so_far = Conversation::try_from(journal.contents())?;
    let mut agent = Agent::new(model(&so_far), session(&file)?).with_journal(journal);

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
