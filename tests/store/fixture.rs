//! Takes the turns of a plan through a journal, approves what awaits, and tells a file of all that it does and sees.
//!
//! Its arguments are a store, a folder with `plan.json`, and the number of the line after which it kills itself.
//! The folder is the journal's key. After an error it tries again for each line of its input.

mod tools;

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use rustix::process::{Signal, getpid, kill_process};
use tool_runtime::store::{Error, Journal, Store};
use tool_runtime::{Call, EventKind, Outcome, Resolution, Session, serde_json};

#[tokio::main(worker_threads = 2)]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, store, folder, last] = &Vec::from_iter(std::env::args())[..] else { panic!("it takes three arguments") };
    let plan: Vec<Vec<[String; 3]>> = serde_json::from_slice(&fs::read(Path::new(folder).join("plan.json"))?)?;
    let file = File::options().append(true).create(true).open(Path::new(folder).join("told"))?;
    let (last, told) = (last.parse::<usize>()?, AtomicUsize::new(0));
    let tell = Arc::new(move |line: String| {
        (&file).write_all(format!("{line}\n").as_bytes()).unwrap();
        if told.fetch_add(1, Ordering::SeqCst) + 1 == last {
            kill_process(getpid(), Signal::KILL).unwrap();
        }
    });

    let store =
        if store.starts_with("postgres") { Store::postgres(store).await? } else { Store::sqlite(store).await? };
    let mut journal = loop {
        match store.open(folder).await {
            Err(error) if error.is_busy() => tokio::time::sleep(Duration::from_millis(200)).await,
            journal => break journal?,
        }
    };
    println!("open");
    tell("open".to_owned());

    let (witness, listener) = (tell.clone(), tell.clone());
    let session = tools::builder(move |line| witness(line)).build()?;
    let mut events = session.events();
    tokio::spawn(async move {
        while let Some(event) = events.recv().await {
            if let EventKind::Ended { outcome, .. } = event.kind() {
                listener(saw(outcome));
            }
        }
    });
    while let Err(error) = follow(&plan, &mut journal, &session, &*tell).await {
        println!("{error}");
        std::io::stdin().lines().next().ok_or(error)??;
    }
    println!("done");
    Ok(())
}

fn saw(outcome: &Outcome) -> String {
    format!("saw {} {:?} {}", outcome.id(), outcome.status(), outcome.text())
}

async fn follow(
    plan: &[Vec<[String; 3]>],
    journal: &mut Journal,
    session: &Session,
    tell: &impl Fn(String),
) -> Result<(), Error> {
    for (turn, calls) in plan.iter().enumerate() {
        let (turn, is_known) =
            (turn.to_string(), journal.contents().turn(turn.to_string()).is_some_and(|turn| turn.is_done()));
        let calls = calls.iter().map(|[id, name, arguments]| Call::new(id, name, arguments));
        let mut checkpoint = journal.advance(session, &turn, calls).await?;
        while !checkpoint.is_done() {
            for (position, call) in checkpoint.awaiting() {
                tell(format!("approve {}", call.id()));
                journal.resolve(&turn, position, Resolution::approve()).await?;
                tell(format!("approved {}", call.id()));
            }
            checkpoint = journal.resume(session, &turn).await?;
        }
        if !is_known {
            tell(Vec::from_iter(checkpoint.outcomes().iter().map(saw)).join("\n"));
        }
    }
    Ok(())
}
