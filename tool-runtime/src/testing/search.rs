//! Which schedules are tried, and how one that fails is made small.

use std::collections::BTreeSet;
use std::fmt::Debug;

use super::advice::{Suspect, advise, narrows_too_far};
use super::stepper::{Move, Run, Schedule, WHOLE, steps_of};
use super::{Checker, Coverage, Finding};
use crate::call::{Call, Outcome};
use crate::error::BuildError;
use crate::order::{Access, ClaimIndex};
use crate::terminal::{label, plain};
use crate::wording::list;

const SERIAL: &Schedule = &Schedule::Moves(Vec::new());
/// Random schedules find what takes more than one switch between two calls.
const RANDOM_RUNS: usize = 100;

type Runner<'a, T> = dyn Fn(&[Call], &Schedule) -> Result<Run<T>, BuildError> + 'a;

pub(super) struct Search<'a, T> {
    pub(super) checker: &'a Checker,
    pub(super) run: &'a Runner<'a, T>,
}

/// A schedule that differs from the serial run of the same calls.
struct Race {
    /// Indices in the checker's list, as are those of the moves.
    calls: Vec<usize>,
    moves: Vec<Move>,
    difference: String,
}

impl<T: Debug + PartialEq> Search<'_, T> {
    pub(super) fn all(&self) -> Result<Coverage, Finding> {
        let Checker { calls, seed, max_runs } = self.checker;
        let every: Vec<_> = (0..calls.len()).collect();
        let serial = (self.run)(calls, SERIAL)?;
        let (outcomes, _) =
            serial.end.as_ref().map_err(|&call| Finding::Unusable { call, reason: "it never ends".to_owned() })?;
        if let Some(call) = outcomes.iter().position(|outcome| outcome.status.never_ran()) {
            return Err(Finding::Unusable { call, reason: plain(&outcomes[call].text().replace('\n', " "), 500) });
        }
        self.check_stable(&serial, 1)?;

        let (awaited, ancestors) = (ancestors(&serial, false), ancestors(&serial, true));
        // Of two pairs that show one race, the nearer is to blame, so it comes first.
        let apart =
            (1..calls.len()).flat_map(|distance| (distance..calls.len()).map(move |later| (later - distance, later)));
        let pairs: Vec<_> = apart.filter(|(earlier, later)| !ancestors[*later].contains(earlier)).collect();
        // The steps that the earlier call must make before the later can start.
        let lead = |(earlier, later): (usize, usize)| {
            serial.narrowed.get(&earlier).filter(|_| awaited[later].contains(&earlier)).map_or(0, |(steps, _)| *steps)
        };
        let steps = |call| steps_of(call, &serial.moves);
        let schedules =
            |pair| switches(pair, lead(pair), &ancestors, steps).map(move |moves| (Some(pair), Schedule::Moves(moves)));
        let swaps = pairs.iter().flat_map(|&pair| schedules(pair).take(1));
        let mut directed = swaps.chain(pairs.iter().flat_map(|&pair| schedules(pair).skip(1)));
        let mut seeds = fastrand::Rng::with_seed(*seed);
        let random = std::iter::repeat_with(|| (None, Schedule::Random(seeds.u64(..))));
        let random_runs = if pairs.is_empty() { 0 } else { RANDOM_RUNS.min(max_runs / 2) };

        let mut runs = 0;
        for (pair, schedule) in directed.by_ref().take(max_runs - random_runs).chain(random.take(random_runs)) {
            let run = (self.run)(calls, &schedule)?;
            if let Some(difference) = difference(&serial, &run, &every) {
                self.check_stable(&serial, 8)?;
                let race = self.shrink(Race { calls: every, moves: run.moves, difference }, pair)?;
                let pair = pair.or_else(|| pairs.iter().copied().find(|&pair| race.overlaps(pair))).unwrap_or(pairs[0]);
                return Err(self.report(race, pair, lead(pair) > 0, &serial)?);
            }
            runs += 1;
        }
        if !serial.oddities.is_empty() {
            return Err(Finding::Group { account: serial.oddities.join("\n") });
        }
        Ok(Coverage { runs, untried: directed.count() })
    }

    fn check_stable(&self, serial: &Run<T>, times: usize) -> Result<(), Finding> {
        let every: Vec<_> = (0..self.checker.calls.len()).collect();
        (0..times).try_for_each(|_| match difference(serial, &self.subset(&every, &[])?, &every) {
            Some(difference) => Err(Finding::Unstable { difference }),
            None => Ok(()),
        })
    }

    /// Runs some of the calls, under those of `moves` that concern them.
    fn subset(&self, kept: &[usize], moves: &[Move]) -> Result<Run<T>, BuildError> {
        let calls: Vec<_> = kept.iter().map(|&call| self.checker.calls[call].clone()).collect();
        let moves = moves.iter().filter_map(|&(call, steps)| Some((kept.binary_search(&call).ok()?, steps)));
        (self.run)(&calls, &Schedule::Moves(moves.collect()))
    }

    /// Leaves out each call without which the race still shows.
    fn shrink(&self, mut race: Race, pair: Option<(usize, usize)>) -> Result<Race, BuildError> {
        for call in
            race.calls.clone().into_iter().rev().filter(|&call| pair.is_none_or(|(a, b)| call != a && call != b))
        {
            let calls: Vec<_> = race.calls.iter().copied().filter(|&other| other != call).collect();
            let run = self.subset(&calls, &race.moves)?;
            if let Some(difference) = difference(&self.subset(&calls, &[])?, &run, &calls) {
                race =
                    Race { moves: run.moves.iter().map(|&(n, steps)| (calls[n], steps)).collect(), calls, difference };
            }
        }
        Ok(race)
    }

    /// The pair may overlap `by_narrowing` alone.
    fn report(
        &self,
        race: Race,
        pair: (usize, usize),
        by_narrowing: bool,
        serial: &Run<T>,
    ) -> Result<Finding, BuildError> {
        let planned = |call: usize| &serial.plan.calls()[call];
        let access = |call| planned(call).access().map_or(Access::independent(), Access::clone);
        let suspect = |call: usize| {
            let state =
                |count| self.subset(&Vec::from_iter(0..count), &[]).map(|run| run.end.ok().map(|(_, state)| state));
            let (changes_state, access, call) = (state(call)? != state(call + 1)?, access(call), planned(call).call());
            let always_reads = serial.registry.get(call.name()).is_some_and(|tool| tool.is_read_only());
            Ok::<_, BuildError>(Suspect { call, access, always_reads, changes_state })
        };
        let line = |&call: &usize| {
            let role = if call == pair.0 || call == pair.1 { "claims" } else { "sets the scene, and claims" };
            format!(
                "  #{} {} ({role}: {})",
                call + 1,
                label(planned(call).call().name(), planned(call).call().arguments(), 100),
                plain(&access(call).to_string(), 200)
            )
        };
        let step = |(at, &(call, steps)): (usize, &Move)| match race.moves[at + 1..].iter().any(|later| later.0 == call)
        {
            true => format!("#{} for {steps} step(s)", call + 1),
            false => format!("#{} to its end", call + 1),
        };
        let advice = match serial.narrowed.get(&pair.0).filter(|_| by_narrowing) {
            Some((_, kept)) => narrows_too_far(planned(pair.0).call(), kept, planned(pair.1).call()),
            None => advise(&suspect(pair.0)?, &suspect(pair.1)?),
        };
        let account = [
            "these calls may overlap, and then differ from a serial run".to_owned(),
            race.calls.iter().map(line).collect::<Vec<_>>().join("\n"),
            format!("schedule: {}", list(race.moves.iter().enumerate().map(step), 400)),
            race.difference,
            format!("advice: {advice}"),
        ];
        let notes = serial.oddities.iter().map(|oddity| format!("\nnote: {oddity}"));
        Ok(Finding::Race { pair, account: account.join("\n") + &String::from_iter(notes), seed: self.checker.seed })
    }
}

impl Race {
    /// Whether the later call moved before the earlier one had ended.
    fn overlaps(&self, (earlier, later): (usize, usize)) -> bool {
        self.moves.iter().skip_while(|made| made.0 != later).any(|made| made.0 == earlier)
    }
}

/// For each call, all that it waits for, directly or not. `to_their_end` leaves out those that let it
/// start by narrowing.
fn ancestors<T>(serial: &Run<T>, to_their_end: bool) -> Vec<BTreeSet<usize>> {
    let frees = |call: usize, later: &Access| {
        serial.narrowed.get(&call).filter(|_| to_their_end).is_some_and(|(_, kept)| {
            let mut index = ClaimIndex::default();
            index.insert(kept, ());
            index.conflict(later).is_none()
        })
    };
    serial.plan.calls().iter().fold(Vec::new(), |mut all: Vec<BTreeSet<_>>, planned| {
        let line =
            |(call, _): (usize, _)| all[call].iter().copied().chain((!frees(call, &planned.ordering)).then_some(call));
        all.push(planned.waits_for().flat_map(line).collect());
        all
    })
}

/// The schedules in which one call of a pair runs whole between two steps of the other, starting
/// with the plain swap. The earlier has a `lead` of some steps, and all earlier calls that can end before them do.
fn switches(
    (earlier, later): (usize, usize),
    lead: usize,
    ancestors: &[BTreeSet<usize>],
    steps: impl Fn(usize) -> usize,
) -> impl Iterator<Item = Vec<Move>> {
    let ready = (0..later).filter(|&call| call != earlier && !ancestors[call].contains(&earlier));
    let ready: Vec<_> = ready.map(|call| (call, WHOLE)).collect();
    let before = [&ready[..], &[(earlier, lead)], &ready].concat();
    let into_earlier = (0..steps(earlier).saturating_sub(lead).clamp(1, 16))
        .map(move |steps| [(earlier, steps), (later, WHOLE), (earlier, WHOLE)]);
    let into_later = (1..steps(later).min(16)).map(move |steps| [(later, steps), (earlier, WHOLE), (later, WHOLE)]);
    into_earlier.chain(into_later).map(move |moves| [&before[..], &moves].concat())
}

/// How `other` differs from `serial`. Both ran the calls with these `indices`.
fn difference<T: Debug + PartialEq>(serial: &Run<T>, other: &Run<T>, indices: &[usize]) -> Option<String> {
    let (expected, found) = match (&serial.end, &other.end) {
        (Ok(expected), Ok(found)) => (expected, found),
        (Ok(_), Err(stuck)) => return Some(format!("#{} never ended", indices[*stuck] + 1)),
        (Err(_), _) => return None,
    };
    let show =
        |outcome: &Outcome| format!("{}: {} {:?}", outcome.status, outcome.text(), outcome.images()).replace(" []", "");
    let outcomes = indices.iter().zip(expected.0.iter().zip(&found.0)).filter(|(_, (a, b))| a != b);
    let mut lines: Vec<_> =
        outcomes.map(|(call, (a, b))| contrast(&format!("the outcome of #{}", call + 1), &show(a), &show(b))).collect();
    lines.extend(
        (expected.1 != found.1).then(|| contrast("the state", &format!("{:?}", expected.1), &format!("{:?}", found.1))),
    );
    (!lines.is_empty()).then(|| lines.join("\n"))
}

/// Two texts, from shortly before the place where they part.
fn contrast(what: &str, serial: &str, other: &str) -> String {
    let common = serial.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
    let start = serial.floor_char_boundary(common.saturating_sub(60));
    let show = |text: &str| format!("{}{}", if start > 0 { "…" } else { "" }, plain(&text[start..], 160));
    format!("{what}\n  serial: {}\n  here:   {}", show(serial), show(other))
}
