//! Interleaved rounds, medians and tables.

use std::time::Instant;

use tokio::runtime::{Builder, Runtime};

/// The seconds of each contestant in each round.
pub struct Rounds(Vec<Vec<f64>>);

impl Rounds {
    /// After a round to warm up, each round times every contestant once, starting with the next.
    pub fn run(rounds: usize, contestants: usize, mut seconds: impl FnMut(usize) -> f64) -> Self {
        let round = |first: usize| {
            let mut times = vec![0.0; contestants];
            (0..contestants).map(|n| (first + n) % contestants).for_each(|n| times[n] = seconds(n));
            times
        };
        Self(Vec::from_iter((0..=rounds).map(round)).split_off(1))
    }

    pub fn seconds(&self, contestant: usize) -> f64 {
        median(self.0.iter().map(|round| round[contestant]))
    }

    /// The median of the ratios within each round, which a machine's drift disturbs least.
    pub fn ratio(&self, contestant: usize, to: usize) -> f64 {
        median(self.0.iter().map(|round| round[contestant] / round[to]))
    }
}

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn time<T>(work: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    std::hint::black_box(work());
    start.elapsed().as_secs_f64()
}

/// Uses up the gaps that setting up has left in the heap. Otherwise their sizes decide whether glibc
/// serves some block of each call from its cache, and a contestant can lose a tenth to that by chance.
pub fn fill_heap() {
    (0..100_000).for_each(|_| std::mem::forget(std::hint::black_box(Box::new(0_u8))));
}

pub fn one_thread() -> Runtime {
    Builder::new_current_thread().enable_time().build().unwrap()
}

pub fn threads(count: usize) -> Runtime {
    Builder::new_multi_thread().worker_threads(count).enable_all().build().unwrap()
}

pub fn heading(columns: &[&str]) {
    println!("\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

pub fn row(name: &str, cells: impl IntoIterator<Item = String>) {
    println!("| {name} | {} |", Vec::from_iter(cells).join(" | "));
}

pub fn brief(seconds: f64) -> String {
    match seconds {
        0.1.. => format!("{seconds:.2} s"),
        1e-3.. => format!("{:.1} ms", seconds * 1e3),
        1e-6.. => format!("{:.1} µs", seconds * 1e6),
        _ => format!("{:.0} ns", seconds * 1e9),
    }
}
