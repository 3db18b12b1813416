//! A timeline for a terminal.

use std::fmt;

use super::{Row, Timeline, brief};
use crate::terminal::table;

const WIDTH: usize = 24;

impl fmt::Display for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = self.total();
        let line = |row: Row<'_>| {
            let [queued, started, ended] = row.positions(total, WIDTH as f64).map(|position| position.round() as usize);
            // However short a run is, it gets a cell.
            let ran = usize::from(row.status.is_none_or(|status| !status.never_ran()));
            let started = started.min(WIDTH - ran);
            let narrowed = row.narrowings(total, WIDTH as f64).next().map_or(WIDTH, |at| at.round() as usize);
            let cell = |at| match at {
                _ if (narrowed.max(started + 1)..ended).contains(&at) => '▄',
                _ if (started..ended.max(started + ran)).contains(&at) => '█',
                _ if (queued..started).contains(&at) => '░',
                _ => '·',
            };
            let number = format!("{}{}", row.number, if row.critical { "*" } else { "" });
            [
                number,
                row.title(36),
                (0..WIDTH).map(cell).collect(),
                brief(row.waited()),
                row.after().unwrap_or_default(),
                brief(row.ran()),
                row.status(),
            ]
        };
        table(f, ["#", "call", "", "waited", "for", "ran", "status"], self.rows().into_iter().map(line))?;
        let narrowed =
            if self.calls.values().any(|record| !record.narrowed.is_empty()) { "▄ narrowed, " } else { "" };
        write!(f, "{} (░ waiting, █ running, {narrowed}* critical path)", self.summary())
    }
}
