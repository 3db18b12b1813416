//! A picture of a session's calls: who waited for whom, and what decided the total time.

mod svg;
mod text;

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use crate::call::Status;
use crate::session::{Event, EventKind};
use crate::terminal::label;

/// A bar for each call, built from a session's [events](crate::Session::events). It displays as
/// text for a terminal.
///
/// Time in which no call was waiting or running, such as the model's, is left out.
///
/// ```standalone_crate
/// # use tool_runtime::{Call, Registry, Session, Timeline, tool};
/// # /// Do nothing.
/// # #[tool] async fn ping() {}
/// # #[tokio::main]
/// # async fn main() -> Result<(), tool_runtime::BuildError> {
/// # let session = Session::builder(&Registry::collect()?).build()?;
/// let mut events = session.events();
/// session.run([Call::new("1", "ping", "{}")]).await;
/// let timeline: Timeline = events.drain().collect();
/// println!("{timeline}");
/// assert!(timeline.to_svg().starts_with("<svg"));
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Timeline {
    /// By number, which is call order.
    calls: BTreeMap<u64, Record>,
    latest: Option<Instant>,
}

#[derive(Clone, Debug)]
struct Record {
    label: String,
    parent: Option<u64>,
    queued: Instant,
    started: Option<Instant>,
    narrowed: Vec<Instant>,
    is_deferred: bool,
    ended: Option<(Instant, Status)>,
    /// The call that it waited for last.
    after: Option<u64>,
    /// It has waited for another session, and then has no `after`.
    is_contended: bool,
}

/// A call, ready to be drawn.
struct Row<'a> {
    number: u64,
    label: &'a str,
    depth: usize,
    /// When it was queued, started and ended, from the start of the timeline.
    times: [Duration; 3],
    narrowed: Vec<Duration>,
    status: Option<Status>,
    after: Option<u64>,
    critical: bool,
    is_deferred: bool,
    is_contended: bool,
}

impl Extend<Event> for Timeline {
    fn extend<I: IntoIterator<Item = Event>>(&mut self, events: I) {
        for event in events {
            let time = event.time();
            self.latest = self.latest.max(Some(time));
            let record = self.calls.entry(event.number()).or_insert_with(|| Record {
                label: label(event.call().name(), event.call().arguments(), 200),
                parent: event.parent(),
                queued: time,
                started: None,
                narrowed: Vec::new(),
                is_deferred: false,
                ended: None,
                after: None,
                is_contended: false,
            });
            match event.kind() {
                EventKind::Queued { behind, .. } => record.after = behind.last().copied(),
                EventKind::Started { after } => {
                    (record.started, record.after) = (Some(time), after.filter(|_| !record.is_contended))
                }
                EventKind::Contended {} => (record.is_contended, record.after) = (true, None),
                EventKind::Ended { outcome, .. } => record.ended = Some((time, outcome.status())),
                EventKind::Narrowed { .. } => record.narrowed.push(time),
                EventKind::Deferred {} => record.is_deferred = true,
                EventKind::Progress { .. } => {}
            }
        }
    }
}

impl FromIterator<Event> for Timeline {
    fn from_iter<I: IntoIterator<Item = Event>>(events: I) -> Self {
        let mut timeline = Self::default();
        timeline.extend(events);
        timeline
    }
}

impl Timeline {
    /// The time in which some call was waiting or running.
    pub fn total(&self) -> Duration {
        self.rows().iter().map(|row| row.times[2]).max().unwrap_or_default()
    }

    /// The time that the calls would have taken one by one: the sum of their running times.
    pub fn serial_total(&self) -> Duration {
        self.rows().iter().filter(|row| row.depth == 0).map(Row::ran).sum()
    }

    fn summary(&self) -> String {
        format!("total {}, serial total {}", brief(self.total()), brief(self.serial_total()))
    }

    fn end(&self, record: &Record) -> Instant {
        record.ended.map(|(time, _)| time).or(self.latest).unwrap_or(record.queued)
    }

    /// The calls in call order, each followed by those of its child session.
    fn rows(&self) -> Vec<Row<'_>> {
        let mut families = HashMap::<_, Vec<_>>::new();
        for (&number, record) in &self.calls {
            families.entry(record.parent.filter(|parent| self.calls.contains_key(parent))).or_default().push(number);
        }
        let mut rows = Vec::new();
        let (mut elapsed, top) = (Duration::ZERO, families.get(&None).map_or(&[][..], Vec::as_slice));
        for burst in self.bursts(top) {
            let start = burst.iter().map(|number| self.calls[number].queued).min().expect("a burst has a call");
            let first = rows.len();
            self.place(burst, &families, (0, true), &|time| elapsed + time.saturating_duration_since(start), &mut rows);
            elapsed = rows[first..].iter().map(|row| row.times[2]).max().unwrap_or(elapsed);
        }
        rows
    }

    /// Splits calls where all the earlier ones had ended before the next was queued.
    fn bursts<'a>(&self, calls: &'a [u64]) -> impl Iterator<Item = &'a [u64]> {
        let mut busy_until = None;
        calls.chunk_by(move |earlier, later| {
            busy_until = busy_until.max(Some(self.end(&self.calls[earlier])));
            Some(self.calls[later].queued) < busy_until
        })
    }

    fn place<'a>(
        &'a self,
        burst: &[u64],
        families: &HashMap<Option<u64>, Vec<u64>>,
        (depth, on_path): (usize, bool),
        offset: &dyn Fn(Instant) -> Duration,
        rows: &mut Vec<Row<'a>>,
    ) {
        // The critical path leads back from the call that ended last, through those waited for.
        let last = burst.iter().copied().max_by_key(|number| self.end(&self.calls[number])).filter(|_| on_path);
        let back = std::iter::successors(last, |number| self.calls.get(number)?.after);
        let path: std::collections::HashSet<_> = back.take(burst.len()).collect();
        for &number in burst {
            let (record, critical) = (&self.calls[&number], path.contains(&number));
            let times = [record.queued, record.started.unwrap_or(self.end(record)), self.end(record)].map(offset);
            let status = record.ended.map(|(_, status)| status);
            let (label, narrowed) = (&record.label, record.narrowed.iter().copied().map(offset).collect());
            let Record { after, is_deferred, is_contended, .. } = *record;
            rows.push(Row {
                number,
                label,
                depth,
                times,
                narrowed,
                status,
                after,
                critical,
                is_deferred,
                is_contended,
            });
            for children in families.get(&Some(number)).into_iter().flat_map(|children| self.bursts(children)) {
                self.place(children, families, (depth + 1, critical), offset, rows);
            }
        }
    }
}

impl Row<'_> {
    fn waited(&self) -> Duration {
        self.times[1].saturating_sub(self.times[0])
    }

    fn ran(&self) -> Duration {
        self.times[2].saturating_sub(self.times[1])
    }

    /// Where it was queued, started and ended, on a scale of `width`.
    fn positions(&self, total: Duration, width: f64) -> [f64; 3] {
        self.times.map(|time| scale(time, total, width))
    }

    /// Where it narrowed, on the same scale.
    fn narrowings(&self, total: Duration, width: f64) -> impl Iterator<Item = f64> {
        self.narrowed.iter().map(move |&time| scale(time, total, width))
    }

    /// The label, indented and cut to `columns`.
    fn title(&self, columns: usize) -> String {
        let indent = "  ".repeat(self.depth.min(8));
        crate::terminal::cut(format!("{indent}{}", self.label).chars(), columns)
    }

    fn status(&self) -> String {
        match self.status {
            None => "unfinished".to_owned(),
            Some(_) if self.is_deferred => "deferred".to_owned(),
            Some(status) => status.to_string(),
        }
    }

    fn after(&self) -> Option<String> {
        self.after
            .map(|number| format!("#{number}"))
            .or_else(|| self.is_contended.then(|| "another session".to_owned()))
    }
}

fn scale(time: Duration, total: Duration, width: f64) -> f64 {
    if total.is_zero() { 0.0 } else { time.div_duration_f64(total) * width }
}

fn brief(duration: Duration) -> String {
    match duration.as_secs_f64() {
        seconds @ 10.0.. => format!("{seconds:.1} s"),
        seconds @ 0.01.. => format!("{:.0} ms", seconds * 1e3),
        seconds => format!("{:.1} ms", seconds * 1e3),
    }
}
