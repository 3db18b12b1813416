//! Splits text into the terms by which tools are found.

use std::sync::LazyLock;

use foldhash::HashSet;
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// English words that say nothing about a tool. Those that tell two apart, such as `on` and `off`, are not here.
const FILLERS: &str = "a about again all also am an and any are as at be because been being both but by can could d \
    did do does doing don during each few for from further had has have having he her here hers him his how i if in \
    into is it its itself just ll m may me might more most must my myself no nor not of only or other our ours own \
    please re s same shall she should so some such t than that the their theirs them then there these they this those \
    through to too us ve very was we were what when where which while who whom whose why will with would you your yours";

/// A longer word is no word, and is taken as it is.
const LONGEST_WORD: usize = 64;

/// Visits the terms of `text`, in time that is linear in its length.
pub(super) fn terms(text: &str, mut visit: impl FnMut(String)) {
    let text = Vec::from_iter(text.nfkc());
    let is_letter = |c: char| c.is_alphanumeric() || is_combining_mark(c);
    for run in text.chunk_by(|&a, &b| (is_letter(a), is_unspaced(a)) == (is_letter(b), is_unspaced(b))) {
        if !is_letter(run[0]) {
            continue;
        }
        if is_unspaced(run[0]) {
            // Nothing shows where a word ends, so each pair of letters stands for one. An ideograph may be one alone.
            let alone = run.chunks(1).filter(|letter| run.len() == 1 || is_ideograph(letter[0]));
            run.windows(2).chain(alone).for_each(|letters| visit(letters.iter().collect()));
            continue;
        }
        let parts = camel_parts(run);
        // `GitHub` is also written `github`.
        let whole = (parts.len() > 1).then_some(run);
        parts.into_iter().chain(whole).filter_map(term).for_each(&mut visit);
    }
}

/// Splits `getHTTPStatus` into `get`, `HTTP` and `Status`, and leaves `URLs` whole.
fn camel_parts(word: &[char]) -> Vec<&[char]> {
    let is_lower = |at: usize| word.get(at).is_some_and(|c| c.is_lowercase());
    let starts_part = |&at: &usize| {
        let goes_on = is_lower(at + 1) && (word[at + 1] != 's' || is_lower(at + 2));
        word[at].is_uppercase() && (!word[at - 1].is_uppercase() || goes_on)
    };
    let ends = (1..word.len()).filter(starts_part).chain([word.len()]);
    ends.scan(0, |start, end| Some(&word[std::mem::replace(start, end)..end])).collect()
}

fn term(word: &[char]) -> Option<String> {
    static IS_FILLER: LazyLock<HashSet<&str>> = LazyLock::new(|| FILLERS.split(' ').collect());
    let lower = String::from_iter(word).to_lowercase();
    if IS_FILLER.contains(lower.as_str()) {
        return None;
    }
    let without_accents = |word: &str| word.nfd().filter(|c| !('\u{300}'..='\u{36f}').contains(c)).collect();
    let (language, word): (_, String) = match word[0] {
        _ if word.len() > LONGEST_WORD => return Some(lower),
        '\u{370}'..='\u{3ff}' => (Algorithm::Greek, lower),
        '\u{400}'..='\u{4ff}' => (Algorithm::Russian, lower.replace('ё', "е")),
        '\u{600}'..='\u{6ff}' => (Algorithm::Arabic, lower),
        _ => (Algorithm::English, without_accents(&lower)),
    };
    Some(Stemmer::create(language).stem(&word).into_owned())
}

fn is_ideograph(c: char) -> bool {
    matches!(c, '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
}

/// Whether its script has no spaces between words, or as Korean joins particles to them: Thai, Lao, Tibetan,
/// Burmese, Khmer, kana, hangul and ideographs.
fn is_unspaced(c: char) -> bool {
    is_ideograph(c)
        || matches!(c, '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3005}'..='\u{30ff}' | '\u{ac00}'..='\u{d7af}')
}
