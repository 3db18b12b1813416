//! Halves of UTF-16 pairs in JSON text, which JavaScript and Python write and serde_json refuses.

use std::borrow::Cow;
use std::ops::Range;

const HIGH: Range<u16> = 0xD800..0xDC00;
const LOW: Range<u16> = 0xDC00..0xE000;

/// `json` with `stand_in(half)` in the place of each escape of a half that has no partner beside it.
pub(crate) fn replace(json: &str, stand_in: impl Fn(u16) -> char) -> Cow<'_, str> {
    let unit = |at: usize| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let (mut replaced, mut copied, mut next) = (String::new(), 0, 0);
    while let Some(at) = json.get(next..).and_then(|rest| Some(next + rest.find('\\')?)) {
        next = match unit(at) {
            Some(high) if HIGH.contains(&high) && unit(at + 6).is_some_and(|low| LOW.contains(&low)) => at + 12,
            Some(half) if HIGH.contains(&half) || LOW.contains(&half) => {
                replaced += &json[copied..at];
                replaced.push(stand_in(half));
                copied = at + 6;
                copied
            }
            _ => json.ceil_char_boundary(at + 2),
        };
    }
    if copied == 0 { json.into() } else { (replaced + &json[copied..]).into() }
}

/// The last 2,048 code points, which are for private use, stand for the halves.
const FIRST_STAND_IN: u32 = 0x10_F800;

/// A character that keeps a half until [`join`] can look for its partner.
pub(crate) fn stand_in(half: u16) -> char {
    char::from_u32(FIRST_STAND_IN + u32::from(half - HIGH.start)).expect("there are as many stand-ins as halves")
}

fn half(c: char) -> Option<u16> {
    u32::from(c).checked_sub(FIRST_STAND_IN).map(|offset| HIGH.start + offset as u16)
}

/// The length of `text` without a last half whose partner may still come.
pub(crate) fn settled_length(text: &str) -> usize {
    text.strip_suffix(|c| half(c).is_some_and(|half| HIGH.contains(&half))).unwrap_or(text).len()
}

/// Joins the pairs of stand-ins in `text`, and puts U+FFFD for the others. Returns whether there were none of those.
pub(crate) fn join(text: &mut String) -> bool {
    let units = text.chars().flat_map(|c| {
        let mut units = [0; 2];
        let length = half(c).map(|half| units[0] = half).map_or_else(|| c.encode_utf16(&mut units).len(), |()| 1);
        units.into_iter().take(length)
    });
    let mut is_whole = true;
    *text = char::decode_utf16(units)
        .map(|c| c.inspect_err(|_| is_whole = false).unwrap_or(char::REPLACEMENT_CHARACTER))
        .collect();
    is_whole
}
