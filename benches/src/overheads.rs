//! The 3-field call where it has more to do than in `dispatch`.

use std::hint::black_box;
use std::sync::Arc;

use tokio::runtime::Runtime;
use tool_runtime::{Call, CallHandle, Decision, Hook, Output, Registry, Session, Status, tool};

use crate::dispatch::{SMALL, Small, Work, floors, small_tool};
use crate::measure::{Rounds, brief, fill_heap, heading, one_thread, row, threads, time};
use crate::peers;

const REPEATS: u32 = 1000;

/// Measure, after a suspension.
#[tool(concurrency = "read")]
async fn suspending(query: String, limit: u32, exact: bool) -> usize {
    tokio::task::yield_now().await;
    Small { query, limit, exact }.size()
}

struct Idle;

impl Hook for Idle {
    async fn before(&self, _: &CallHandle) -> Decision {
        Decision::allow()
    }

    async fn after(&self, _: &CallHandle, _: Status, _: &mut Output) {}
}

#[derive(Clone, Copy)]
struct Case {
    tool: &'static str,
    /// What the library is sent. The floor and the peers always get valid text.
    text: &'static str,
    watched: bool,
}

impl Case {
    /// Whether the peers have the same to do.
    fn has_peers(self) -> bool {
        self.text == SMALL && !self.watched
    }

    /// The calls are made from a task, as in a server.
    fn measure(self, runtime: &Runtime) -> Rounds {
        let registry = Registry::builder().tools([small_tool(), suspending_tool()]).build().unwrap();
        let builder = Session::builder(&registry);
        let session = if self.watched { builder.hook(Idle) } else { builder }.build().unwrap();
        let others = Arc::new((floors(), peers::Rig::new(), runtime.block_on(async { peers::Rmcp::new() })));
        fill_heap();
        Rounds::run(101, if self.has_peers() { 4 } else { 2 }, |contestant| {
            let (session, others) = (session.clone(), others.clone());
            let calls = async move {
                let (floors, rig, rmcp) = &*others;
                let mut events = self.watched.then(|| session.events());
                for _ in 0..REPEATS {
                    assert!(match contestant {
                        0 => floors[black_box(self.tool)](black_box(SMALL)).await == "24",
                        1 => session.run([Call::new("id", self.tool, black_box(self.text))]).await[0].text() == "24",
                        2 => rig.call(self.tool, SMALL).await == "24",
                        _ => rmcp.call(self.tool, SMALL).await == "24",
                    });
                    black_box(events.as_mut().map(|events| events.drain().count()));
                }
            };
            time(|| runtime.block_on(runtime.spawn(calls)).unwrap())
        })
    }
}

pub fn run() {
    let (one, two) = (one_thread(), threads(2));
    let plain = Case { tool: "small", text: SMALL, watched: false };
    let cases = [
        ("The tool suspends once", &one, Case { tool: "suspending", ..plain }),
        ("On a multi-thread runtime", &two, plain),
        ("Both of those", &two, Case { tool: "suspending", ..plain }),
        (
            "A quoted number is repaired",
            &one,
            Case { text: r#"{"query":"the rust book","limit":"10","exact":true}"#, ..plain },
        ),
        ("With a hook and a subscriber", &one, Case { watched: true, ..plain }),
    ];
    heading(&["3 fields", "Floor", "tool-runtime", "rig", "rmcp"]);
    for (title, runtime, case) in cases {
        let rounds = case.measure(runtime);
        let ratio =
            |n| if n == 1 || case.has_peers() { format!("{:.2}×", rounds.ratio(n, 0)) } else { "-".to_owned() };
        row(title, [brief(rounds.seconds(0) / f64::from(REPEATS))].into_iter().chain((1..4).map(ratio)));
    }
}
