//! The time of a turn as a bar chart.

use crate::turns::CONTESTANTS;

const COLORS: [&str; 4] = ["#0550ae", "#8c959f", "#afb8c1", "#d1d9e0"];

pub fn draw(results: &[(&str, [f64; 4])]) -> String {
    let scale = 540.0 / results.iter().flat_map(|(_, ratios)| *ratios).fold(1.0, f64::max);
    let height = 48 + 96 * results.len();
    let mut lines = vec![
        format!(r##"<svg xmlns="http://www.w3.org/2000/svg" width="740" height="{height}" role="img" font-family="sans-serif" font-size="12" fill="#1f2328">"##),
        format!(r##"<rect x=".5" y=".5" width="739" height="{}" rx="6" fill="white" stroke="#d1d9e0"/>"##, height - 1),
        r#"<text x="16" y="26" font-size="14" font-weight="bold">Time of a turn, as a multiple of its critical path (shorter is better)</text>"#.to_owned(),
    ];
    for (group, (name, ratios)) in results.iter().enumerate() {
        let top = 56 + 96 * group;
        lines.push(format!(r#"<text x="16" y="{top}" font-weight="bold">{name}</text>"#));
        for (bar, ratio) in ratios.iter().enumerate() {
            let (y, width) = (top + 8 + 17 * bar, ratio * scale);
            lines.push(format!(r#"<text x="132" y="{}" text-anchor="end">{}</text>"#, y + 11, CONTESTANTS[bar]));
            lines.push(format!(
                r#"<rect x="140" y="{y}" width="{width:.1}" height="13" rx="2" fill="{}"/>"#,
                COLORS[bar]
            ));
            lines.push(format!(r#"<text x="{:.1}" y="{}">{ratio:.2}×</text>"#, 146.0 + width, y + 11));
        }
    }
    lines.join("\n") + "\n</svg>\n"
}
