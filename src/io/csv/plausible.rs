//! Notices columns that are not what the reader would take them for, though they could be read that way.

use std::collections::HashMap;

use super::numbers::is_number;

/// What spreadsheets put around a number.
const NUMBER_SIGNS: &str = "%‰°$€£¥₹₽₩¢() \u{a0}\u{202f}";
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
/// With more values than this, numbers with a unit are measurements and no longer levels.
const MAX_LEVELS_WITH_UNIT: usize = 10;
/// From so many distinct values on, a column in which this share of the rows has a value of its own holds names.
const MIN_NAMES: usize = 6;
const NAME_FRACTION: f64 = 0.9;
/// Numbers are no classes if this share of them occurs only once: from so many whole numbers on, or with any fraction.
const SINGLE_FRACTION: f64 = 0.25;
const MIN_MEASURED_WHOLE: usize = 10;
/// Nor are more fractions than this.
const MAX_FRACTIONAL_CLASSES: usize = 20;

fn is_formatted_number(text: &str) -> bool {
    let bare = text.trim_start_matches(['-', '+', '−']).trim_matches(|sign| NUMBER_SIGNS.contains(sign));
    text.contains(|sign| NUMBER_SIGNS.contains(sign)) && is_number(bare)
}

/// Three numbers, a month's name with numbers, or a time of day. Ranges such as `10-19` are levels.
fn is_date(text: &str) -> bool {
    let parts =
        |keep: fn(char) -> bool| text.split(move |letter| !keep(letter)).filter(|part| !part.is_empty());
    let numbers = parts(|letter| letter.is_ascii_digit()).count();
    let words: Vec<String> = parts(char::is_alphabetic).map(str::to_lowercase).collect();
    let is_month =
        |word: &String| word.len() >= "jan".len() && MONTHS.iter().any(|month| month.starts_with(word));
    let has_month = words.iter().any(is_month);
    let has_other_words =
        words.iter().any(|word| !["t", "z", "am", "pm", "utc", "gmt"].contains(&word.as_str()));
    let is_time = numbers == 2 && text.contains(':');
    (has_month && numbers >= 2) || (!has_other_words && (numbers >= 3 || is_time))
}

fn has_unit(text: &str) -> bool {
    is_number(text.trim_end_matches(|letter: char| !letter.is_ascii_digit()))
}

/// What a column of text holds, if that is not categories. It has the distinct `values` in so many `rows`.
pub(super) fn other_than_categories(values: &[String], rows: usize) -> Option<&'static str> {
    let are_mostly =
        |test: fn(&str) -> bool| 2 * values.iter().filter(|value| test(value)).count() > values.len();
    if are_mostly(is_formatted_number) || (values.len() > MAX_LEVELS_WITH_UNIT && are_mostly(has_unit)) {
        Some("is a number with a sign or a unit; save the column as plain numbers")
    } else if are_mostly(is_date) {
        Some(
            "is a date or a time; convert the column to numbers in the file, such as days since a fixed date",
        )
    } else if values.len() >= MIN_NAMES && values.len() as f64 > NAME_FRACTION * rows as f64 {
        Some("is in a column with a new value in nearly every row; read free text with `with_text_columns`")
    } else {
        None
    }
}

/// Whether a column of numbers measures something, and so is a feature and no label.
pub(super) fn are_measurements(numbers: &[f64]) -> bool {
    let mut counts = HashMap::new();
    numbers.iter().for_each(|number| *counts.entry(number.to_bits()).or_insert(0) += 1);
    let singles = counts.values().filter(|&&count| count == 1).count();
    let are_single = singles as f64 >= SINGLE_FRACTION * counts.len() as f64;
    if numbers.iter().all(|number| number.fract() == 0.0) {
        are_single && counts.len() >= MIN_MEASURED_WHOLE
    } else {
        (are_single && counts.len() > 1) || counts.len() > MAX_FRACTIONAL_CLASSES
    }
}
