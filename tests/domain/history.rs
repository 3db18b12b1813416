//! Checks what the processes of `fixture.rs` have told, with nothing from the library. A time is the number of a line.

use std::collections::{BTreeMap, HashMap};

#[derive(Debug, Default)]
struct Call<'a> {
    id: &'a str,
    claims: &'a str,
    number: u64,
    submitted: usize,
    /// By then it had asked the domain.
    waited: Option<usize>,
    started: Option<usize>,
    ended: Option<usize>,
}

impl Call<'_> {
    fn process(&self) -> &str {
        self.id.split('.').next().unwrap()
    }

    fn may_give_way(&self) -> bool {
        self.id.split('.').nth(1) == Some("0")
    }

    fn conflicts(&self, other: &Self) -> bool {
        let meet = |a: &str, b: &str| a.split('/').zip(b.split('/')).skip(1).all(|(a, b)| a == b);
        let conflict = |a: &str, b: &str| (a.starts_with('w') || b.starts_with('w')) && meet(a, b);
        self.claims.split(',').any(|a| other.claims.split(',').any(|b| conflict(a, b)))
    }
}

#[derive(Debug, Default)]
pub struct Figures {
    pub ran: usize,
    pub denied: usize,
    /// Pairs of which one was known to wait when the other was submitted.
    pub queued_pairs: usize,
    /// Pairs of a frozen writer and a successor that overlap. A resource that checks numbers refuses each such write.
    pub late_pairs: usize,
}

pub fn check(history: &str) -> Result<Figures, String> {
    let (mut calls, mut figures) = (HashMap::<_, Call<'_>>::new(), Figures::default());
    let (mut killed, mut freezes) = (HashMap::new(), Vec::new());
    for (time, line) in history.lines().enumerate() {
        match Vec::from_iter(line.split(' '))[..] {
            ["submit", id, claims] => _ = calls.insert(id, Call { id, claims, submitted: time, ..Call::default() }),
            ["waits", id] => _ = calls.get_mut(id).unwrap().waited.get_or_insert(time),
            ["start", id, number] => {
                let call = calls.get_mut(id).unwrap();
                assert_eq!(call.started.replace(time), None);
                call.number = number.parse().unwrap();
            }
            ["end", id] => calls.get_mut(id).unwrap().ended = Some(time),
            ["denied", _] => figures.denied += 1,
            ["killed", process] => _ = killed.insert(process, time),
            ["thawed", process] => freezes.push((process, time)),
            _ => panic!("{line}"),
        }
    }
    let end = |call: &Call<'_>| call.ended.or(killed.get(call.process()).copied()).unwrap();
    let was_frozen = |call: &Call<'_>| {
        freezes.iter().any(|&(process, time)| process == call.process() && (call.submitted..end(call)).contains(&time))
    };
    let ran = BTreeMap::from_iter(calls.values().filter_map(|call| Some((call.started?, call))));
    figures.ran = ran.len();

    // The greatest number that has come to each claim, as a resource would keep it.
    let mut greatest = HashMap::<&str, &Call<'_>>::new();
    for (&started, &call) in &ran {
        for &other in ran.range(started + 1..end(call)).map(|(_, other)| other).filter(|other| call.conflicts(other)) {
            let (late, successor) = if call.number < other.number { (call, other) } else { (other, call) };
            if !was_frozen(late) || late.number == successor.number {
                return Err(format!("these overlap: {call:?} and {other:?}"));
            }
            figures.late_pairs += usize::from(late.claims.contains('w'));
        }
        let waited = call.waited.filter(|&waited| waited < started && !call.may_give_way() && !was_frozen(call));
        for &other in waited.into_iter().flat_map(|waited| ran.range(waited..started)).map(|(_, other)| other) {
            if Some(other.submitted) > waited && call.conflicts(other) {
                return Err(format!("{other:?} has overtaken {call:?}"));
            }
        }
        let behind = ran
            .range(started + 1..)
            .take(100)
            .filter(|(_, other)| waited.is_some_and(|waited| (waited..started).contains(&other.submitted)));
        figures.queued_pairs += behind.filter(|(_, other)| call.conflicts(other)).count();
        let passed = greatest.iter().find(|&(&claims, earlier)| {
            earlier.number > call.number && call.conflicts(&Call { claims, ..Call::default() })
        });
        if let Some((_, earlier)) = passed.filter(|_| !was_frozen(call)) {
            return Err(format!("a resource would refuse {call:?}, which is live, for {earlier:?}"));
        }
        for claim in call.claims.split(',') {
            greatest
                .entry(claim)
                .and_modify(|known| *known = if known.number < call.number { call } else { known })
                .or_insert(call);
        }
    }
    Ok(figures)
}
