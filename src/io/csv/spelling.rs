//! The ways in which one value is spelt, and the words that stand for none.

use std::borrow::Cow;

use unicode_normalization::{UnicodeNormalization, is_nfc};

/// The usual spellings of a missing value. In other cases of the letters they can be names, as `Na` and `Nan` are.
const MISSING_WORDS: [&str; 9] = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "?"];
/// With more categories, a scan for each new one would be slow.
const MAX_SCANNED: usize = 1000;

/// Which cells are missing: the empty ones, and the user's words or else the usual ones.
#[derive(Clone, Copy)]
pub(super) struct MissingWords<'a>(pub Option<&'a [String]>);

impl MissingWords<'_> {
    /// `among_numbers`, a usual word counts in any case of its letters.
    pub(super) fn contain(self, cell: &str, among_numbers: bool) -> bool {
        match self.0 {
            _ if cell.is_empty() => true,
            Some(words) => words.iter().any(|word| word == cell),
            None if among_numbers => MISSING_WORDS.iter().any(|word| word.eq_ignore_ascii_case(cell)),
            None => MISSING_WORDS.contains(&cell),
        }
    }
}

/// One form for text that Unicode holds to be the same, such as é as one character and as two.
pub(super) fn composed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || is_nfc(text) { text.into() } else { text.nfc().collect::<String>().into() }
}

/// The same for texts that differ only in case, a final period or the shape of their characters.
pub(super) fn loose(text: &str) -> String {
    text.trim_end_matches('.').nfkc().collect::<String>().to_lowercase()
}

/// The place of `cell` among the sorted `categories`, or else of the only one that another program may have written so.
/// Spreadsheets change `True` to `TRUE`, and pandas writes `1.0` for `1` in a column with a gap.
pub(super) fn find_category(categories: &[String], cell: &str) -> Option<usize> {
    let find = |cell: &str| categories.binary_search_by_key(&cell, String::as_str).ok();
    find(cell).or_else(|| find(&composed(cell))).or_else(|| {
        let lower = loose(cell);
        let mut letters = lower.chars();
        let capitalised = letters.next()?.to_uppercase().chain(letters).collect();
        let whole = cell.strip_suffix(".0").unwrap_or(cell);
        let mut spellings = vec![lower.to_uppercase(), capitalised, lower.clone()];
        if whole.parse::<i64>().is_ok() {
            spellings.extend([whole.into(), format!("{whole}.0")]);
        }
        // Only a scan finds the likes of `New York`.
        let scanned = if categories.len() <= MAX_SCANNED { categories.len() } else { 0 };
        let is_alike = |category: &str| match category.is_ascii() && cell.is_ascii() {
            true => category.trim_end_matches('.').eq_ignore_ascii_case(&lower),
            false => loose(category) == lower,
        };
        let mixed = (0..scanned).filter(|&at| is_alike(&categories[at]));
        let mut positions = spellings.iter().filter_map(|spelling| find(spelling)).chain(mixed);
        positions.next().filter(|&first| positions.all(|other| other == first))
    })
}

/// Two of the distinct `texts` that may be one value.
pub(super) fn lookalikes<'a>(texts: impl IntoIterator<Item = &'a String>) -> Option<[&'a String; 2]> {
    let mut seen = std::collections::HashMap::new();
    texts.into_iter().find_map(|text| Some([text, seen.insert(loose(text), text)?]))
}

pub(super) fn lookalike_reason([text, other]: [&String; 2]) -> String {
    format!(
        "{text:?} and {other:?} look like one value; spell them alike, or keep them apart with `with_categorical`"
    )
}
