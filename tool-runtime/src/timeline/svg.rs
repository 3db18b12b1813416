//! A timeline as a picture.

use std::fmt::{self, Write};
use std::time::Duration;

use super::{Row, Timeline, brief};
use crate::call::Status;

const WIDTH: f64 = 960.0;
const BARS_LEFT: f64 = 372.0;
const BARS_WIDTH: f64 = 340.0;
const TOP: f64 = 62.0;
const ROW: f64 = 22.0;

const MUTED: &str = "#59636e";
const WAITING: &str = "#d1d9e0";
const RUNNING: &str = "#80b8f5";
const CRITICAL: &str = "#0550ae";
const WRONG: &str = "#cf222e";

impl Timeline {
    /// One self-contained SVG. It has a background of its own, so it reads on any page.
    pub fn to_svg(&self) -> String {
        let mut svg = String::new();
        self.draw(&mut svg).expect("a string takes any text");
        svg
    }

    fn draw(&self, svg: &mut String) -> fmt::Result {
        let (rows, total) = (self.rows(), self.total());
        let bottom = TOP + ROW * rows.len() as f64;
        let height = bottom + 14.0;
        writeln!(
            svg,
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" role="img" font-family="ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace" font-size="12" fill="#1f2328" xml:space="preserve">"##
        )?;
        writeln!(svg, "<title>Tool calls: {}</title>", self.summary())?;
        writeln!(
            svg,
            r#"<rect x=".5" y=".5" width="{}" height="{}" rx="6" fill="white" stroke="{WAITING}"/>"#,
            WIDTH - 1.0,
            height - 1.0
        )?;
        writeln!(svg, r#"<text x="14" y="24" font-weight="bold">{}</text>"#, self.summary())?;
        let legend = [
            (0.0, WAITING, "waiting"),
            (90.0, RUNNING, "running"),
            (180.0, CRITICAL, "critical path"),
            (314.0, WRONG, "not ok"),
        ];
        for (x, color, name) in legend {
            let x = BARS_LEFT + x;
            writeln!(
                svg,
                r#"<rect x="{x}" y="14" width="12" height="12" rx="2" fill="{color}"/><text x="{}" y="24" fill="{MUTED}">{name}</text>"#,
                x + 17.0
            )?;
        }
        for quarter in 0..=4 {
            let (x, y) = (BARS_LEFT + BARS_WIDTH * f64::from(quarter) / 4.0, TOP - 4.0);
            writeln!(svg, r##"<path d="M{x} {y}V{bottom}" stroke="#eaeef2"/>"##)?;
            writeln!(
                svg,
                r#"<text x="{x}" y="{}" font-size="10" text-anchor="middle" fill="{MUTED}">{}</text>"#,
                y - 6.0,
                brief(total * quarter / 4)
            )?;
        }
        for (index, row) in rows.iter().enumerate() {
            draw_row(svg, row, TOP + ROW * index as f64, total)?;
        }
        svg.write_str("</svg>\n")
    }
}

fn draw_row(svg: &mut String, row: &Row<'_>, y: f64, total: Duration) -> fmt::Result {
    let [queued, started, ended] = row.positions(total, BARS_WIDTH).map(|x| x + BARS_LEFT);
    let is_wrong = row.status.is_some_and(|status| !matches!(status, Status::Ok | Status::Pending));
    let (color, weight) = match (is_wrong, row.critical) {
        _ if row.status == Some(Status::Pending) => (MUTED, "normal"),
        (true, critical) => (WRONG, if critical { "bold" } else { "normal" }),
        (false, true) => (CRITICAL, "bold"),
        (false, false) => (RUNNING, "normal"),
    };
    let (baseline, number, status) = (y + 15.0, row.number, row.status());
    let (waited, ran) = (brief(row.waited()), brief(row.ran()));
    let after = row.after().map(|after| format!(", after {after}")).unwrap_or_default();
    writeln!(svg, "<g><title>{}: waited {waited}, ran {ran}</title>", escape(row.label))?;
    writeln!(svg, r#"<text x="44" y="{baseline}" text-anchor="end" fill="{MUTED}">#{number}</text>"#)?;
    writeln!(svg, r#"<text x="52" y="{baseline}" font-weight="{weight}">{}</text>"#, escape(&row.title(42)))?;
    writeln!(
        svg,
        r#"<rect x="{queued:.1}" y="{}" width="{:.1}" height="6" fill="{WAITING}"/>"#,
        y + 8.0,
        started - queued
    )?;
    writeln!(
        svg,
        r#"<rect x="{started:.1}" y="{}" width="{:.1}" height="14" rx="2" fill="{color}"/>"#,
        y + 4.0,
        (ended - started).max(2.0)
    )?;
    for x in row.narrowings(total, BARS_WIDTH).map(|x| x + BARS_LEFT) {
        let top = y + 2.0;
        writeln!(
            svg,
            r#"<path d="M{x:.1} {top}v18" stroke="{MUTED}" stroke-width="2"><title>narrowed</title></path>"#
        )?;
    }
    let ink = if is_wrong { WRONG } else { MUTED };
    writeln!(
        svg,
        r#"<text x="{}" y="{baseline}" fill="{ink}">{ran:>7} {status}{after}</text></g>"#,
        BARS_LEFT + BARS_WIDTH + 10.0
    )
}

/// For the content of an element. Labels have no control characters left.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
