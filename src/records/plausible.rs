//! Recognises columns that are not what they would be taken for: dates, quantities and names that look like categories,
//! row numbers that look like a feature, and measurements that look like classes.

use std::collections::HashSet;

use super::{
    column::Column,
    dates::{MONTHS, days},
    numbers::is_number,
    spelling::MissingWords,
};

/// The characters that spreadsheets put around a number.
const NUMBER_SIGNS: &str = "%‰°$€£¥₹₽₩¢() \u{a0}\u{202f}";
/// The letters that stand before an amount of money, in place of a sign.
const CURRENCY_CODES: [&str; 12] =
    ["USD", "EUR", "GBP", "CHF", "JPY", "CNY", "INR", "CAD", "AUD", "Rs", "Rp", "kr"];
/// Numbers have a unit only if their column has at most this many units. Codes such as `7590-VHVEG` have more endings.
const MAX_UNITS: usize = 10;
/// With more distinct values than this, numbers with a unit are measurements and not levels such as `36 months`.
const MAX_LEVELS_WITH_UNIT: usize = 10;
/// A column needs this many distinct values to count as names, since a few rows can all differ by accident.
const MIN_NAMES: usize = 6;
/// A column holds names if its distinct values number more than this fraction of its rows.
const NAME_FRACTION: f64 = 0.9;
/// A value with this many words is a sentence. Most names and job titles have fewer.
const MIN_SENTENCE_WORDS: usize = 7;
/// Up to this many distinct sentences are categories, such as the answers to a survey question.
const MAX_SENTENCE_CATEGORIES: usize = 30;
/// A column needs this many rows to count as row numbers or identifiers, since a few numbers can differ by accident.
const MIN_NUMBERED_ROWS: usize = 10;
/// The names that pandas, R and people give to a column of row numbers, in lower case and without digits or signs. R
/// also uses `X` and `...1`.
const ROW_NUMBER_NAMES: [&str; 7] =
    ["unnamed", "index", "row", "rownames", "rownumber", "rownum", "indexlevel"];

/// What a column without numbers holds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TextKind {
    Categories,
    /// Numbers with a currency sign or a unit.
    Quantities,
    Dates,
    /// A different single word in nearly every row.
    Identifiers,
    /// A different phrase in nearly every row.
    Names,
    FreeText,
}

fn is_formatted_number(text: &str) -> bool {
    let has_sign = text.contains(|sign| NUMBER_SIGNS.contains(sign));
    let after_letters = text.trim_start_matches(|letter: char| letter.is_ascii_alphabetic());
    let has_currency =
        after_letters.starts_with('$') || CURRENCY_CODES.contains(&&text[..text.len() - after_letters.len()]);
    let amount = if has_currency { after_letters.trim_start_matches('.') } else { text };
    let bare = amount.trim_start_matches(['-', '+', '−']).trim_matches(|sign| NUMBER_SIGNS.contains(sign));
    (has_sign || has_currency) && is_number(bare)
}

/// Three numbers, a month with a year or a day, or a time of day. Ranges such as `10-19` are levels.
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
    let has_year = parts(|letter| letter.is_ascii_digit()).any(|number| number.len() == "2000".len());
    let starts_with_date = text.get(.."2000-01-01".len()).is_some_and(|start| days(start, None).is_some());
    let is_year_and_month = text.len() == "2000-01".len() && days(text, Some("%Y-%m")).is_some();
    starts_with_date
        || is_year_and_month
        || (has_month && (numbers >= 2 || (has_year && words.len() == 1)))
        || (!has_other_words && (numbers >= 3 || is_time))
}

/// The text after the number with which `text` starts, if it has no other digit.
fn unit(text: &str) -> Option<&str> {
    let number = text.trim_end_matches(|letter: char| !letter.is_ascii_digit());
    is_number(number).then(|| &text[number.len()..])
}

/// The kind of a column that has `distinct` values in `rows` rows, judged by a `sample` of those values.
pub(crate) fn kind_of_text(sample: &[&str], distinct: usize, rows: usize) -> TextKind {
    let are_mostly =
        |test: fn(&str) -> bool| 2 * sample.iter().filter(|value| test(value)).count() > sample.len();
    let have_units = || {
        are_mostly(|value| unit(value).is_some())
            && HashSet::<&str>::from_iter(sample.iter().filter_map(|value| unit(value))).len() <= MAX_UNITS
    };
    if are_mostly(is_formatted_number) || (distinct > MAX_LEVELS_WITH_UNIT && have_units()) {
        TextKind::Quantities
    } else if are_mostly(is_date) {
        TextKind::Dates
    } else if distinct >= MIN_NAMES && distinct as f64 > NAME_FRACTION * rows as f64 {
        // Neither sentences in scripts without spaces nor measurements such as `120/80` may pass for identifiers.
        let is_one_word = |value: &str| {
            value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.@#{}".contains(&byte))
        };
        if are_mostly(is_one_word) { TextKind::Identifiers } else { TextKind::Names }
    } else if distinct > MAX_SENTENCE_CATEGORIES
        && are_mostly(|value| value.split_whitespace().nth(MIN_SENTENCE_WORDS - 1).is_some())
    {
        TextKind::FreeText
    } else {
        TextKind::Categories
    }
}

/// Whether a column of whole numbers numbers its rows.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Numbering {
    No,
    /// It is the first column and counts up by 1, but its name may be that of a quantity, such as `day`.
    Perhaps,
    /// Its values are nearly all distinct, and its name says that they are row numbers or identifiers.
    Yes,
}

/// Whether `name` ends in the word "id", as `Id`, `loan_id` and `PassengerId` do, and `paid` does not.
fn ends_in_id(name: &str) -> bool {
    let Some((start, end)) = name.split_at_checked(name.len().saturating_sub(2)) else { return false };
    let starts_word = match start.chars().next_back() {
        Some(before) if before.is_alphabetic() => before.is_lowercase() && end.starts_with('I'),
        _ => true,
    };
    starts_word && end.eq_ignore_ascii_case("id")
}

/// Whether `column`, which is called `name`, holds row numbers or numeric identifiers.
pub(crate) fn numbering(name: &str, column: &Column, missing: MissingWords<'_>, is_first: bool) -> Numbering {
    let letters = name.replace(|letter: char| !letter.is_alphabetic(), "");
    let is_row_name = letters == "X"
        || name.starts_with("...")
        || ROW_NUMBER_NAMES.contains(&letters.to_lowercase().as_str());
    if column.len() < MIN_NUMBERED_ROWS || !(is_first || is_row_name || ends_in_id(name)) {
        return Numbering::No;
    }
    let Ok(mut values) = column.numbers(None, column.mark.format(None), missing) else {
        return Numbering::No;
    };
    values.retain(|value| !value.is_nan());
    if values.len() < MIN_NUMBERED_ROWS || values.iter().any(|value| value.fract() != 0.0) {
        return Numbering::No;
    }
    let is_most = |count: usize| count as f64 > NAME_FRACTION * (values.len() - 1) as f64;
    // Row numbers start again where files were joined.
    let counts_up = is_most(values.windows(2).filter(|pair| pair[1] == pair[0] + 1.0).count());
    let are_distinct =
        || is_most(HashSet::<u64>::from_iter(values.iter().map(|value| value.to_bits())).len());
    // `X1`, or `Unnamed: 3` in a later column, is as likely to be a feature, so its values must count up too.
    let is_certain = ends_in_id(name) || (is_row_name && (counts_up || (is_first && letters != "X")));
    match is_certain && (counts_up || are_distinct()) {
        true => Numbering::Yes,
        false if is_first && counts_up && are_distinct() => Numbering::Perhaps,
        false => Numbering::No,
    }
}
