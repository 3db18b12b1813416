//! Tools that tell of each run, for the tests and for the process that they kill.

use std::time::Duration;

use tool_runtime::{Access, CallHandle, Claim, Decision, Registry, Session, SessionBuilder, tool};

/// Hears `start`, `narrow`, `stop` and `end`, each with the call's id and key.
pub struct Witness(pub Box<dyn Fn(String) + Send + Sync>);

/// Hold `claims` for `ms`, or for half of that and then just the last of them.
#[tool(access = access(claims), approval = how == "ask")]
async fn once(#[state] witness: &Witness, #[call] call: &CallHandle, claims: &str, ms: u64, how: &str) -> String {
    let tell = |what| witness.0(format!("{what} {} {}", call.id(), call.idempotency_key()));
    let half = || tokio::time::timeout(Duration::from_micros(ms * 500), call.cancelled());
    tell("start");
    _ = half().await;
    if how == "narrow" {
        tell("narrow");
        call.narrow(access(claims.rsplit(' ').next().unwrap())).unwrap();
    }
    tell(if half().await.is_ok() { "stop" } else { "end" });
    format!("by {}", std::process::id())
}

/// Do the same, and again after a crash.
#[tool(access = access(claims), approval = how == "ask", idempotent)]
async fn again(#[state] witness: &Witness, #[call] call: &CallHandle, claims: &str, ms: u64, how: &str) -> String {
    once(witness, call, claims, ms, how).await
}

/// Reads claims such as `r:a w:b`.
fn access(claims: &str) -> Access {
    let claim =
        |word: &str| if word.starts_with('w') { Claim::write("cells") } else { Claim::read("cells") }.key(&word[2..]);
    claims.split_whitespace().map(claim).collect()
}

/// Its approver defers.
pub fn builder(witness: impl Fn(String) + Send + Sync + 'static) -> SessionBuilder {
    let registry = Registry::builder().module(module_path!()).build().unwrap();
    Session::builder(&registry).state(Witness(Box::new(witness))).approver(|_| async { Decision::defer() })
}
