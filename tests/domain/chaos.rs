//! Eight real processes in one domain, while holders are killed, frozen and cut off, and the database crashes.

use std::fs::{self, File};
use std::io::Write;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use crate::history::check;
use crate::server::{Proxy, Server, url};

struct Crowd {
    history: NamedTempFile,
    /// Each with its name and its place.
    processes: Vec<(u64, String, Child)>,
    started: u64,
}

impl Crowd {
    fn new(places: impl IntoIterator<Item = String>) -> Self {
        let mut crowd = Self { history: NamedTempFile::new().unwrap(), processes: Vec::new(), started: 0 };
        places.into_iter().for_each(|place| crowd.start(crowd.processes.len(), place));
        crowd
    }

    fn start(&mut self, position: usize, place: String) {
        self.started += 1;
        let mut command = Command::new(env!("CARGO_BIN_EXE_domain-fixture"));
        command.arg(&place).arg(self.history.path()).arg(self.started.to_string()).stdin(Stdio::piped());
        self.processes.insert(position, (self.started, place, command.spawn().unwrap()));
    }

    fn tell(&self, what: &str, name: u64) {
        File::options()
            .append(true)
            .open(self.history.path())
            .unwrap()
            .write_all(format!("{what} {name}\n").as_bytes())
            .unwrap();
    }

    /// Returns its place.
    fn kill(&mut self, position: usize) -> String {
        let (name, place, mut child) = self.processes.remove(position);
        assert_eq!(child.try_wait().unwrap(), None, "process {name} has died by itself");
        child.kill().and_then(|()| child.wait()).unwrap();
        self.tell("killed", name);
        place
    }

    fn signal(&self, position: usize, signal: Signal) {
        kill_process(Pid::from_child(&self.processes[position].2), signal).unwrap();
    }

    /// Waits until so many more calls have run, some of them in each process.
    fn run(&self, calls: usize) {
        let read = || fs::read_to_string(self.history.path()).unwrap();
        let (from, mut progress) = (read().len(), (0, Instant::now()));
        loop {
            let new = read().split_off(from);
            let ended = new.matches("\nend ").count();
            if ended >= calls && self.processes.iter().all(|(name, ..)| new.contains(&format!("\nend {name}."))) {
                return;
            }
            if (progress.0 + 1..2 * calls).contains(&ended) {
                progress = (ended, Instant::now());
            }
            assert!(progress.1.elapsed() < Duration::from_secs(30), "some process runs no more calls");
            sleep(Duration::from_millis(250));
        }
    }

    fn finish(mut self) -> String {
        while !self.processes.is_empty() {
            self.kill(0);
        }
        fs::read_to_string(self.history.path()).unwrap()
    }
}

impl Drop for Crowd {
    fn drop(&mut self) {
        self.processes.iter_mut().for_each(|(.., child)| _ = child.kill().and_then(|()| child.wait()));
    }
}

#[test]
fn with_the_domain_off_the_history_has_calls_that_overlap() {
    let crowd = Crowd::new(vec!["off".to_owned(); 8]);
    crowd.run(1000);
    assert!(check(&crowd.finish()).unwrap_err().starts_with("these overlap"));
}

/// `TOOL_RUNTIME_CALLS` sets how many calls run. Each 10,000 have one round of faults.
#[test]
#[ignore = "needs PostgreSQL"]
fn on_postgres_no_live_call_overlaps_or_overtakes_and_each_late_write_has_a_smaller_number() {
    let calls: usize = std::env::var("TOOL_RUNTIME_CALLS").map_or(3000, |calls| calls.parse().unwrap());
    let (server, mut random) = (Server::start(&[]), fastrand::Rng::with_seed(18));
    let proxies = [(); 2].map(|()| Proxy::before(server.port));
    let mut crowd = Crowd::new((0..8).map(|n| url(proxies.get(n).map_or(server.port, |proxy| proxy.port))));
    let rounds = calls.div_ceil(10_000);
    for round in 0..rounds {
        crowd.run(calls / rounds / 3);
        server.control("restart");
        crowd.run(calls / rounds / 3);

        let mut victims = Vec::from_iter(2..8);
        random.shuffle(&mut victims);
        let (proxy, frozen) = (&proxies[round % 2], &victims[..2]);
        writeln!(crowd.processes[frozen[0]].2.stdin.as_mut().unwrap()).unwrap();
        sleep(Duration::from_millis(random.u64(100..300)));
        crowd.signal(frozen[1], Signal::STOP);
        proxy.cut(random.bool());
        let place = crowd.kill(victims[2]);
        crowd.start(victims[2], place);
        sleep(Duration::from_secs(14));
        proxy.mend();
        for &position in frozen {
            crowd.tell("thawed", crowd.processes[position].0);
            crowd.signal(position, Signal::CONT);
        }
        crowd.run(calls.div_ceil(rounds * 3));
    }
    let figures = check(&crowd.finish()).unwrap();
    println!("{rounds} rounds of faults: {figures:?}");
    assert!(figures.queued_pairs > 0 && figures.late_pairs > 0 && figures.denied > 0, "the run has tried too little");
}
