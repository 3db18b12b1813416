//! The support desk as a web application, on journals in SQLite, or as several replicas on PostgreSQL.
//!
//! ```sh
//! cargo run --example web_desk
//! ```
//!
//! The model is a script unless you name a real one. Delete `web-desk.db` to begin anew. Nobody signs in, so it listens
//! on loopback alone.

#[path = "../desk/mod.rs"]
mod desk;
mod script;
mod server;

use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;
use tokio::net::TcpListener;
use tool_runtime::Domain;
use tool_runtime::llm::{Agent, Client, Format};
use tool_runtime::store::Store;

/// A support desk in the browser.
#[derive(Parser)]
struct Options {
    /// The port on 127.0.0.1, or 0 for any that is free.
    #[arg(long, default_value_t = 3000)]
    port: u16,
    /// The file of the tickets and the journals.
    #[arg(long, default_value = "web-desk.db")]
    file: PathBuf,
    /// The database in which replicas share the journals and their claims. The tickets stay in the file.
    #[arg(long)]
    postgres: Option<String>,
    /// A model's server, such as http://127.0.0.1:8080/v1. It gets the key in LLM_API_KEY, if that is set.
    #[arg(long)]
    base_url: Option<String>,
    /// The model. Without --base-url, the provider's own API and its usual key variable are used.
    #[arg(long)]
    model: Option<String>,
    /// openai-chat, openai-responses, anthropic or gemini.
    #[arg(long, default_value_t = Format::OpenAiChat)]
    format: Format,
    /// How many milliseconds a lookup takes, so that there is something to see.
    #[arg(long, default_value_t = 400)]
    latency: u64,
}

const SYSTEM: &str = "You work at a shop's support desk. Look a ticket up before you refund it. Be brief.";

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Options { port, file, postgres, base_url, model, format, latency } = Options::parse();
    let key = std::env::var("LLM_API_KEY").unwrap_or_default();
    let client = match (base_url, model) {
        (Some(url), model) => Some(Client::new(format, url, model.unwrap_or_else(|| "default".into())).api_key(key)),
        (None, model) => model.map(|model| Client::from_env(format, model)).transpose()?,
    };
    let (store, domain) = match postgres {
        Some(url) => (Store::postgres(&url).await?, Domain::postgres(&url, "desk", ["tickets"]).await?),
        None => (Store::sqlite(&file).await?, Domain::local(["tickets"])),
    };
    // All conversations share the session, and so its limit on the carrier.
    let latency = Duration::from_millis(latency);
    let session = desk::session(&file, latency)?.domain(&domain).build()?;
    let agent = move || match &client {
        Some(client) => Agent::new(client.clone().stream(true), session.clone()).system(SYSTEM),
        None => Agent::new(script::Script { pace: latency / 16 }, session.clone()),
    };
    let listener = TcpListener::bind(("127.0.0.1", port)).await?;
    println!("http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, server::router(store, agent)).await?)
}
