//! The instructions of the 3-field call, as callgrind counts them. This needs valgrind.

use std::hint::black_box;
use std::process::Command;

use tool_runtime::{Call, Registry, Session};

use crate::dispatch::{SMALL, floors, small_tool};
use crate::measure::{fill_heap, heading, one_thread, row};

/// Set in the process that valgrind runs: a contestant, and how many calls it makes.
const VARIABLE: &str = "COUNTED_CALLS";
const CALLS: u64 = 100_000;

pub fn run() {
    if let Ok(job) = std::env::var(VARIABLE) {
        let (contestant, calls) = job.split_once(' ').unwrap();
        return call(contestant == "Floor", calls.parse().unwrap());
    }
    heading(&["3 fields", "Instructions a call"]);
    for contestant in ["Floor", "tool-runtime"] {
        // The difference between two runs leaves out the program's start.
        let extra = count(contestant, 2 * CALLS) - count(contestant, CALLS);
        row(contestant, [(extra / CALLS).to_string()]);
    }
}

fn call(floor: bool, calls: u64) {
    let session = Session::builder(&Registry::builder().tool(small_tool()).build().unwrap()).build().unwrap();
    let floors = floors();
    one_thread().block_on(async {
        fill_heap();
        for _ in 0..calls {
            assert!(match floor {
                true => floors[black_box("small")](black_box(SMALL)).await == "24",
                false => session.run([Call::new("id", black_box("small"), black_box(SMALL))]).await[0].text() == "24",
            });
        }
    });
}

/// Leaves the profile beside the program, as `callgrind.out`.
fn count(contestant: &str, calls: u64) -> u64 {
    let program = std::env::current_exe().unwrap();
    let profile = program.with_file_name("callgrind.out");
    let output = Command::new("valgrind")
        .args(["--tool=callgrind", &format!("--callgrind-out-file={}", profile.display())])
        .args([program.as_os_str(), "instructions".as_ref()])
        .env(VARIABLE, format!("{contestant} {calls}"))
        .output()
        .expect("valgrind is installed");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let profile = std::fs::read_to_string(profile).unwrap();
    profile.lines().find_map(|line| line.strip_prefix("summary: ")).unwrap().parse().unwrap()
}
