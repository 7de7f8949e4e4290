//! Normalises the different spellings of one value, and recognises the words for a missing value.

use std::borrow::Cow;

use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::numbers::{are_equal, plain_number, whole_number};

/// The usual spellings of a missing value. In other cases of the letters they can be names, as `Na` and `Nan` are.
const MISSING_WORDS: [&str; 10] = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "\\N", "?"];
/// With more categories, a scan for each new one would be slow.
const MAX_SCANNED: usize = 1000;

/// A code is matched after it has lost up to this many leading zeros.
const MAX_LOST_ZEROS: usize = 8;
/// The ways in which programs and databases write false and true.
const TRUTH_VALUES: [[&str; 3]; 2] = [["false", "f", "0"], ["true", "t", "1"]];

/// Which cells are missing: the empty ones, and the user's words or else the usual ones.
#[derive(Clone, Copy)]
pub(crate) struct MissingWords<'a>(pub Option<&'a [String]>);

impl MissingWords<'_> {
    /// Whether `cell` is missing. If it is `among_numbers`, the default words match case-insensitively.
    pub(crate) fn contain(self, cell: &str, among_numbers: bool) -> bool {
        match self.0 {
            _ if cell.is_empty() => true,
            Some(words) => {
                let number = plain_number(cell);
                let is_equal = |word: &str| {
                    number.is_some_and(|number| plain_number(word).is_some_and(|own| are_equal(own, number)))
                };
                words.iter().any(|word| word == cell || is_equal(word))
            }
            None if among_numbers => MISSING_WORDS.iter().any(|word| word.eq_ignore_ascii_case(cell)),
            None => MISSING_WORDS.contains(&cell),
        }
    }
}

/// One form for text that Unicode holds to be the same, such as é as one character and as two.
pub(crate) fn composed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || is_nfc(text) { text.into() } else { text.nfc().collect::<String>().into() }
}

/// Whether `letter` leaves no mark on a screen: a control character, a soft hyphen, a zero-width space or a mark of
/// direction.
fn is_invisible(letter: char) -> bool {
    (letter.is_control() && !letter.is_whitespace())
        || matches!(letter, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

/// One form for texts that differ only in case, spacing, invisible characters, a final period or a Unicode
/// compatibility form.
pub(crate) fn loose(text: &str) -> String {
    if text.bytes().all(|byte| byte.is_ascii_graphic()) {
        return text.trim_end_matches('.').to_ascii_lowercase();
    }
    let visible = String::from_iter(text.nfkc().filter(|&letter| !is_invisible(letter))).to_lowercase();
    Vec::from_iter(visible.split_whitespace()).join(" ").trim_end_matches('.').into()
}

/// A key that is equal for labels that look like one value.
pub(crate) fn label_key(label: &str) -> String {
    whole_number(label, false).unwrap_or_else(|| loose(label))
}

/// The index of `cell` among the sorted `categories`, or else of the only one that another program may have written so.
/// Spreadsheets change `True` to `TRUE`, `007` to `7` and `1.50` to `1.5`, and pandas writes `1.0` for `1` in a column
/// with a missing value.
pub(crate) fn find_category(categories: &[String], cell: &str) -> Option<usize> {
    let find = |cell: &str| categories.binary_search_by_key(&cell, String::as_str).ok();
    find(cell).or_else(|| find(&composed(cell))).or_else(|| {
        let lower = loose(cell);
        let mut letters = lower.chars();
        let capitalised = letters.next()?.to_uppercase().chain(letters).collect();
        let whole = cell.strip_suffix(".0").unwrap_or(cell);
        let mut spellings = vec![lower.to_uppercase(), capitalised, lower.clone()];
        if whole.parse::<i64>().is_ok() {
            spellings.extend((0..=MAX_LOST_ZEROS).map(|zeros| "0".repeat(zeros) + whole));
            spellings.push(format!("{whole}.0"));
        }
        let truth = |text: &str| {
            TRUTH_VALUES.iter().position(|words| words.iter().any(|word| word.eq_ignore_ascii_case(text)))
        };
        let is_boolean = categories.len() == 2 && categories.iter().all(|category| truth(category).is_some());
        let number = plain_number(cell);
        // Only a scan finds the likes of `New York`.
        let scanned = if categories.len() <= MAX_SCANNED { categories.len() } else { 0 };
        let is_alike = |category: &str| match number {
            _ if is_boolean => truth(category) == truth(whole),
            Some(number) => plain_number(category).is_some_and(|own| are_equal(own, number)),
            None => {
                let letters = category.trim_end_matches('.').chars().flat_map(char::to_lowercase);
                letters.map(|letter| if letter.is_whitespace() { ' ' } else { letter }).eq(lower.chars())
            }
        };
        let mixed = (0..scanned).filter(|&at| is_alike(&categories[at]));
        let mut positions = spellings.iter().filter_map(|spelling| find(spelling)).chain(mixed);
        positions.next().filter(|&first| positions.all(|other| other == first))
    })
}

/// The index of the first of the distinct `texts` that has the same `key` as an earlier one, and the reason for an error.
pub(crate) fn lookalikes(texts: &[&str], key: &dyn Fn(&str) -> String) -> Option<(usize, String)> {
    let mut seen = foldhash::HashMap::default();
    texts.iter().enumerate().find_map(|(index, text)| {
        let other = seen.insert(key(text), text)?;
        Some((index, lookalike_reason(text, other)))
    })
}

pub(crate) fn lookalike_reason(text: &str, other: &str) -> String {
    format!(
        "{text:?} and {other:?} look like one value; spell them alike, or keep them apart with `with_categorical`"
    )
}
