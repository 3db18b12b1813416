//! A support desk on SQLite: tickets keyed by id, a refund that needs approval, a rate-limited lookup, and a
//! conversation that a second agent takes up from the database.
//!
//! `cargo run --example support_desk` needs no key, since the model is a script.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OptionalExtension};
use tool_runtime::llm::{Agent, Conversation, ScriptedModel};
use tool_runtime::{Call, Decision, Registry, Session, serde_json, tool, tools};

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS tickets (id INTEGER PRIMARY KEY, subject TEXT NOT NULL, refunded INTEGER);
    CREATE TABLE IF NOT EXISTS chats (id INTEGER PRIMARY KEY, json TEXT NOT NULL);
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
    #[tool(blocking, key = id, approval)]
    fn refund(&self, id: u32, #[schemars(range(min = 1))] cents: u32) -> Result<String> {
        // A resumed agent replays no call, but the model may send it anew. Only the tool can refuse that.
        let sql = "UPDATE tickets SET refunded = ? WHERE id = ? AND refunded IS NULL";
        let changed = self.0.lock().unwrap().execute(sql, [cents, id])?;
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

/// Builds an agent from the database alone, as each start of the program would.
fn open(file: &Path, model: ScriptedModel) -> Result<Agent> {
    let db = Connection::open(file)?;
    db.execute_batch(SCHEMA)?;
    let saved = db.query_row("SELECT json FROM chats WHERE id = 1", [], |row| row.get::<_, String>(0)).optional()?;
    let conversation = match saved {
        Some(json) => serde_json::from_str(&json)?,
        None => Conversation::new(),
    };

    let desk = Arc::new(Desk(Mutex::new(db)));
    let session = Session::builder(&Registry::collect()?)
        .state_arc(desk.clone())
        .max_group_concurrency("carrier", 1)
        .approver(|call| async move {
            match call.arguments()["cents"].as_u64() {
                Some(..=5_000) => Decision::allow(),
                _ => Decision::deny("a manager must make a refund above 5000 cents"),
            }
        })
        .build()?;

    Ok(Agent::new(model, session).with_conversation(conversation).on_change(move |conversation| {
        // This runs before a message's writers start, and an error keeps them from starting.
        desk.0.lock().unwrap().execute("REPLACE INTO chats VALUES (1, ?)", [serde_json::to_string(conversation)?])?;
        Ok(())
    }))
}

/// Asks, and prints the messages that this adds.
async fn ask(agent: &mut Agent, prompt: &str) -> Result<()> {
    let known = agent.conversation().messages().len();
    agent.ask(prompt).await?;
    for message in &agent.conversation().messages()[known..] {
        if !message.text().is_empty() {
            println!("{:?}: {}", message.role(), message.text());
        }
        for (call, outcome) in message.calls().iter().zip(message.outcomes()) {
            println!("  {} {} -> {}: {}", call.name(), call.arguments(), outcome.status(), outcome.text());
        }
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let file = directory.path().join("desk.db");
    let call = |name: &str, arguments: &str| Call::new("", name, arguments);

    let model = ScriptedModel::new()
        .calls([call("track", r#"{"parcel":"MUG-1"}"#), call("track", r#"{"parcel":"LAPTOP-2"}"#)])
        .calls([
            call("refund", r#"{"id":1,"cents":1200}"#),
            call("refund", r#"{"id":2,"cents":90000}"#),
            call("ticket", r#"{"id":1}"#), // waits for the first refund alone
        ])
        .text("The mug is refunded. The laptop is on its way, and its refund needs a manager.");
    let mut agent = open(&file, model)?;
    ask(&mut agent, "Please refund tickets 1 and 2: parcels MUG-1 and LAPTOP-2 never came.").await?;
    drop(agent);

    let model = ScriptedModel::new()
        .calls([call("refund", r#"{"id":1,"cents":1200}"#), call("ticket", r#"{"id":1}"#)])
        .text("The mug was refunded earlier, so I have not paid again.");
    let mut agent = open(&file, model)?;
    println!("\nRestarted with {} saved messages.\n", agent.conversation().messages().len());
    ask(&mut agent, "I do not see the money for the mug yet.").await
}
