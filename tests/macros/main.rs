//! Declarations: what they may look like. `tests/mistakes` has the error for each mistake.

mod about;
mod commands;
mod hygiene;
mod methods;
mod parameters;
mod registry;
mod results;
#[path = "../rules/mod.rs"]
mod rules;
mod six_tools;

use tool_runtime::{Call, Outcome, Registry, Session, SessionBuilder};

fn session(module: &str) -> SessionBuilder {
    Session::builder(&Registry::builder().module(module).build().unwrap())
}

async fn run(session: SessionBuilder, name: &str, arguments: &str) -> Outcome {
    session.build().unwrap().run([Call::new("1", name, arguments)]).await.remove(0)
}
