//! Text from a model or a user, made fit to be shown to a person.

use std::borrow::Cow;
use std::fmt;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// `text` with escapes for all that could move a cursor or reorder text, apart from what `keep` has.
pub(crate) fn escaped<'a>(text: &'a str, keep: &str) -> Cow<'a, str> {
    let acts = |c: char| {
        (c.is_control()
            || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'))
            && !keep.contains(c)
    };
    match text.contains(acts) {
        true => text.chars().map(|c| if acts(c) { c.escape_default().to_string() } else { c.to_string() }).collect(),
        false => text.into(),
    }
}

/// One line of at most `columns`, with escapes for all that could move a cursor or reorder text.
pub(crate) fn plain(text: &str, columns: usize) -> String {
    let escaped = text.chars().flat_map(|c| {
        let printable = matches!(c, '"' | '\'' | '\\');
        c.escape_debug().skip(usize::from(printable))
    });
    cut(escaped, columns)
}

/// At most `columns` of `text`, with an ellipsis if that left something out.
pub(crate) fn cut(text: impl Iterator<Item = char>, columns: usize) -> String {
    let (mut line, mut width) = (String::new(), 0);
    for c in text {
        width += c.width().unwrap_or(0).max(1);
        if width > columns {
            while line.width() >= columns && line.pop().is_some() {}
            return line + "…";
        }
        line.push(c);
    }
    line
}

/// A call's name and the start of its arguments.
pub(crate) fn label(name: &str, arguments: &str, columns: usize) -> String {
    cut(format!("{} {}", plain(name, columns), plain(arguments, columns)).chars(), columns)
}

/// Writes rows in aligned columns.
pub(crate) fn table<const N: usize>(
    f: &mut fmt::Formatter<'_>,
    heading: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> fmt::Result {
    let rows: Vec<_> = std::iter::once(heading.map(str::to_owned)).chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|n| rows.iter().map(|row| row[n].width()).max().unwrap_or(0));
    rows.iter().try_for_each(|row| {
        let padded =
            row[..N - 1].iter().zip(widths).map(|(cell, width)| cell.clone() + &" ".repeat(width + 2 - cell.width()));
        writeln!(f, "{}", (padded.collect::<String>() + &row[N - 1]).trim_end())
    })
}
