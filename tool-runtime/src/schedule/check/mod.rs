//! Tries every interleaving of small turns, and random ones of large turns, against an oracle.

mod claims;
mod domain;
mod harness;
mod moves;
mod oracle;

use std::fmt::Debug;
use std::sync::Mutex;

use foldhash::HashSet;

use harness::Harness;
use moves::{Bound, Move};
use oracle::{Fate, Rules};

/// Each relation of two claims: the same node, above, below and apart, each read and written.
const RELATIONS: &[&str] = &["r:g", "w:g", "r:g/a", "w:g/a", "r:g/b", "w:g/b"];
/// Claims on everything, on nothing and on several groups, beside plain ones.
const WIDE: &[&str] = &["exclusive", "read", "independent", "w:g/a", "r:g w:h", "r:h"];
const CONTEXTS: &[&str] = &["r:g context", "w:h context", "w:g/a", "exclusive"];
/// Each holds some of those after it.
const NESTED: &[&str] = &["exclusive", "w:g w:h", "r:g", "w:g/a", "r:g/b"];
const OPEN: &[&str] = &["exclusive", "r:g", "w:g/a"];
const FEW: &[&str] = &["r:g", "w:g/a", "w:h"];

const PLAIN: Bound = Bound {
    calls: 4,
    turns: 2,
    claims: RELATIONS,
    approval: false,
    streaming: false,
    threads: false,
    narrowing: false,
    views: false,
    pausing: false,
    halting: false,
};

/// Each setting of the limits, with and without skipping after any failure, and calls one by one.
fn all_rules() -> Vec<Rules> {
    const NONE: usize = usize::MAX;
    let settings = [(NONE, NONE, false), (1, NONE, false), (2, NONE, false), (2, 1, false), (NONE, NONE, true)];
    let both = |(limit, group_limit, sequential)| {
        [false, true].map(|skip_after_failure| Rules { limit, group_limit, skip_after_failure, sequential })
    };
    settings.into_iter().flat_map(both).collect()
}

/// The setting of a run, and the moves that lead to a state. It prints them if an assertion fails.
struct Path<M: Debug>(String, Vec<M>);

impl<M: Debug> Path<M> {
    fn new(setting: impl Debug) -> Self {
        Self(format!("{setting:?}"), Vec::new())
    }
}

impl<M: Debug> Drop for Path<M> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("{}\nfails after {:?}", self.0, self.1);
        }
    }
}

/// Makes each move in each state that can be reached from this one.
fn explore(state: &Harness<'_>, seen: &mut HashSet<u64>, path: &mut Path<Move>) {
    let moves = state.moves();
    if moves.is_empty() {
        state.check_end();
    }
    for next in moves {
        let mut state = state.clone();
        path.1.push(next);
        state.make(next);
        // The ends all look alike, and each has its own history to compare with a serial run.
        if seen.insert(state.fingerprint()) || state.is_over() {
            explore(&state, seen, path);
        }
        path.1.pop();
    }
}

/// Explores each bound under all rules, and prints the number of states.
fn explore_all(bounds: &[Bound]) {
    let mut total = 0;
    for bound in bounds {
        let claims = Vec::from_iter(bound.claims.iter().copied().map(claims::named));
        let left = Mutex::new(all_rules());
        let work = || {
            let count = |rules| {
                let mut seen = HashSet::default();
                explore(&Harness::new(bound, &claims, rules), &mut seen, &mut Path::new((bound, rules)));
                seen.len()
            };
            std::iter::from_fn(|| left.lock().unwrap().pop()).map(count).sum::<usize>()
        };
        let states = std::thread::scope(|scope| {
            let other = scope.spawn(work);
            work() + other.join().unwrap()
        });
        println!("{states:>11} states: {bound:?}");
        total += states;
    }
    println!("{total:>11} states in all");
}

#[test]
fn every_interleaving_of_a_few_calls_keeps_the_rules() {
    explore_all(&[
        Bound { calls: 3, turns: 1, threads: true, ..PLAIN },
        Bound { calls: 2, claims: FEW, approval: true, streaming: true, threads: true, ..PLAIN },
        Bound { calls: 2, claims: CONTEXTS, streaming: true, narrowing: true, ..PLAIN },
        Bound { calls: 2, claims: NESTED, threads: true, narrowing: true, ..PLAIN },
        Bound { calls: 2, turns: 1, claims: OPEN, approval: true, narrowing: true, views: true, ..PLAIN },
        Bound { calls: 3, turns: 1, claims: FEW, pausing: true, ..PLAIN },
        Bound { calls: 2, turns: 1, claims: FEW, approval: true, pausing: true, halting: true, ..PLAIN },
    ]);
}

#[test]
#[ignore = "takes minutes, and needs optimisation"]
fn every_interleaving_of_four_calls_keeps_the_rules() {
    explore_all(&[
        Bound { threads: true, ..PLAIN },
        Bound { turns: 1, claims: WIDE, ..PLAIN },
        Bound { calls: 3, claims: WIDE, ..PLAIN },
        Bound { turns: 1, claims: FEW, approval: true, streaming: true, threads: true, ..PLAIN },
        Bound { calls: 3, claims: FEW, approval: true, streaming: true, threads: true, ..PLAIN },
        Bound { turns: 1, claims: CONTEXTS, streaming: true, ..PLAIN },
        Bound { calls: 3, claims: CONTEXTS, streaming: true, ..PLAIN },
        Bound { turns: 1, claims: NESTED, narrowing: true, ..PLAIN },
        Bound { calls: 3, claims: NESTED, threads: true, narrowing: true, ..PLAIN },
        Bound {
            calls: 3,
            turns: 1,
            claims: OPEN,
            approval: true,
            threads: true,
            narrowing: true,
            views: true,
            ..PLAIN
        },
        Bound { turns: 1, pausing: true, ..PLAIN },
        Bound { calls: 3, claims: &FEW[..2], pausing: true, ..PLAIN },
        Bound { calls: 2, claims: FEW, approval: true, threads: true, pausing: true, halting: true, ..PLAIN },
        Bound { calls: 3, turns: 1, claims: CONTEXTS, approval: true, streaming: true, pausing: true, ..PLAIN },
        Bound { calls: 3, turns: 1, claims: OPEN, narrowing: true, views: true, pausing: true, ..PLAIN },
    ]);
}

#[test]
fn random_interleavings_of_large_turns_keep_the_rules() {
    let names = [RELATIONS, WIDE, CONTEXTS, NESTED].concat();
    let claims = Vec::from_iter(names.into_iter().map(claims::named));
    let bound = Bound { calls: 80, turns: 6, approval: true, streaming: true, threads: true, narrowing: true, ..PLAIN };
    for (seed, rules) in (0..200).zip(all_rules().into_iter().cycle()) {
        let bound = Bound { views: seed % 3 == 0, pausing: seed % 7 < 3, halting: seed % 7 == 0, ..bound };
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut state, mut path) = (Harness::new(&bound, &claims, rules), Path::new((&bound, rules)));
        // Whatever ends a turn or dooms its calls is rare, so that the turns grow long.
        let pace = 1 + random.u32(..30);
        while let moves @ [_, ..] = &state.moves()[..] {
            let rarity = |next: Move| match next {
                Move::Close => 2000,
                Move::Cancel(_) | Move::Halt(_) | Move::Drop(_) | Move::Finish(_) => 200,
                Move::Submit { .. } => pace,
                Move::Refuse(_)
                | Move::End(_, Fate::CutShort | Fate::Deferred)
                | Move::Linger(..)
                | Move::EndStream(_) => 20,
                Move::Narrow { .. } => 5,
                _ => 1,
            };
            let mut draws = std::iter::repeat_with(|| (moves[random.usize(..moves.len())], random.u32(..)));
            let (next, _) = draws.find(|&(next, luck)| luck % rarity(next) == 0).unwrap();
            path.1.push(next);
            state.make(next);
        }
        state.check_end();
    }
}
