//! Several agents pay into one ledger, each by reading a balance and writing the next. No payment is lost.
//!
//! ```sh
//! cargo run --example ledger
//! cargo run --example ledger -- --postgres postgres://user@localhost/db    # as three processes
//! cargo run --example ledger -- --unchecked                               # to see payments get lost
//! ```

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;
use serde_json::json;
use tokio::task::JoinSet;
use tool_runtime::llm::{Agent, Delta, Error, Model, Request, Response};
use tool_runtime::{Call, Domain, Registry, Session, Status, tools};

const ACCOUNTS: [&str; 2] = ["ada", "bob"];
const PROCESSES: u64 = 3;
const AGENTS: u64 = 4;

/// A folder with a file for each account.
struct Ledger(PathBuf);

#[tools(group = "accounts")]
impl Ledger {
    /// Show an account's balance.
    #[tool(blocking, concurrency = "read", key = account)]
    fn balance(&self, #[schemars(regex(pattern = "^[a-z]+$"))] account: &str) -> Result<u64> {
        Ok(std::fs::read_to_string(self.0.join(account))?.parse()?)
    }

    /// Set an account's balance.
    #[tool(blocking, key = account)]
    fn set_balance(&self, #[schemars(regex(pattern = "^[a-z]+$"))] account: &str, cents: u64) -> Result<()> {
        Ok(std::fs::write(self.0.join(account), cents.to_string())?)
    }
}

/// Stands for a model that is asked to pay 100 cents into the account which the prompt names.
struct Teller;

impl Model for Teller {
    async fn respond(&self, request: Request<'_>, _: &mut (dyn FnMut(Delta) + Send)) -> Result<Response, Error> {
        tokio::time::sleep(Duration::from_millis(20)).await;
        let messages = request.conversation.messages();
        let (account, latest) = (messages[0].text(), messages.iter().flat_map(|message| message.outcomes()).last());
        let call = match latest.filter(|outcome| outcome.status() != Status::Stale) {
            None => Call::new("", "balance", json!({ "account": account }).to_string()),
            Some(outcome) => match outcome.text().parse::<u64>() {
                Ok(cents) => {
                    Call::new("", "set_balance", json!({ "account": account, "cents": cents + 100 }).to_string())
                }
                Err(_) if outcome.status() == Status::Ok => return Ok(Response::new("Paid.", [])),
                Err(_) => return Err(Error::Other(outcome.text().into())),
            },
        };
        Ok(Response::new("", [call]))
    }
}

/// Agents on one ledger.
#[derive(Parser)]
struct Options {
    /// The database in which several processes share their domain.
    #[arg(long)]
    postgres: Option<String>,
    /// Let stale writes through.
    #[arg(long)]
    unchecked: bool,
    /// The ledger of the process that has started this one.
    #[arg(long, hide = true)]
    folder: Option<PathBuf>,
}

async fn pay(options: &Options, folder: PathBuf, agents: u64) -> Result<()> {
    let domain = match &options.postgres {
        Some(url) => Domain::postgres(url, "ledger", ["accounts"]).await?,
        None => Domain::local(["accounts"]),
    };
    let (registry, mut running) = (Registry::collect()?, JoinSet::new());
    for account in ACCOUNTS.into_iter().cycle().take(agents as usize) {
        let session = Session::builder(&registry).state(Ledger(folder.clone()));
        let mut agent = Agent::new(Teller, session.domain(&domain).refuse_stale_writes(!options.unchecked).build()?);
        running.spawn(async move {
            agent.ask(account).await?;
            let outcomes = agent.conversation().messages().iter().flat_map(|message| message.outcomes());
            let stale = outcomes.filter(|outcome| outcome.status() == Status::Stale).count();
            println!("process {}: paid 100 to {account}, after {stale} stale writes", std::process::id());
            Ok(())
        });
    }
    running.join_all().await.into_iter().collect()
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(folder) = options.folder.clone() {
        return pay(&options, folder, AGENTS).await;
    }
    let folder = tempfile::tempdir()?;
    let ledger = Ledger(folder.path().to_owned());
    ACCOUNTS.iter().try_for_each(|account| ledger.set_balance(account, 0))?;
    if options.postgres.is_some() {
        let mut command = tokio::process::Command::new(std::env::current_exe()?);
        command.args(std::env::args().skip(1)).arg("--folder").arg(folder.path());
        for mut process in (0..PROCESSES).map(|_| command.spawn()).collect::<Result<Vec<_>, _>>()? {
            ensure!(process.wait().await?.success(), "a process has failed");
        }
    } else {
        pay(&options, ledger.0.clone(), PROCESSES * AGENTS).await?;
    }
    let total = ACCOUNTS.iter().map(|account| ledger.balance(account)).sum::<Result<u64>>()?;
    println!("the ledger has {total} of the {} cents that were paid", 100 * PROCESSES * AGENTS);
    Ok(())
}
