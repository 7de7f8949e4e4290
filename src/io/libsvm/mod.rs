//! The model files of LIBSVM and LIBLINEAR: a header of `keyword values` lines, followed by rows of numbers.
//!
//! Both libraries list the labels in their own order and take the first class of a pair as positive. This crate sorts
//! the labels and takes the second.

pub(super) mod classifier;
mod export;
pub(super) mod liblinear;
pub(super) mod one_class;
mod support;

use std::io::Read;

use super::input::lines::{Lines, label_number, number, words};
use crate::{
    error::{Error, Result},
    labels::classes::{Classes, Label},
    util::{memory::require_memory, print::quoted},
};

/// The `keyword values` lines at the start of a model file.
struct Header {
    /// The keyword, line number and unparsed values of each entry.
    entries: Vec<(&'static str, usize, Vec<u8>)>,
    last_line: usize,
}

impl Header {
    /// Reads the header up to the line `end`. Each of `keywords` may appear once. `library` is for error messages.
    fn read(
        lines: &mut Lines<impl Read>,
        keywords: &[&'static str],
        end: &str,
        library: &str,
    ) -> Result<Self> {
        let mut entries: Vec<(&str, _, _)> = Vec::new();
        while lines.advance()? {
            let word = words(lines.text()).next().unwrap_or_default();
            if word == end.as_bytes() {
                return Ok(Self { entries, last_line: lines.number });
            }
            let keyword = keywords.iter().find(|keyword| {
                keyword.as_bytes() == word && entries.iter().all(|entry| entry.0 != **keyword)
            });
            let keyword = keyword.ok_or_else(|| {
                lines.error(format!(
                    "{} is an unknown or repeated keyword; check that this is a {library} model",
                    quoted(word)
                ))
            })?;
            entries.push((keyword, lines.number, lines.text()[word.len()..].trim_ascii().to_vec()));
        }
        Err(lines.error(format!(
            "the file ends before the line `{end}`; check that it is a whole {library} model"
        )))
    }

    fn error(&self, keyword: &str, reason: impl std::fmt::Display) -> Error {
        let line =
            self.entries.iter().find(|entry| entry.0 == keyword).map_or(self.last_line, |entry| entry.1);
        Error::parse(line, format!("`{keyword}` {reason}"))
    }

    fn has(&self, keyword: &str) -> bool {
        self.entries.iter().any(|entry| entry.0 == keyword)
    }

    fn text(&self, keyword: &str) -> Result<&[u8]> {
        let entry = self.entries.iter().find(|entry| entry.0 == keyword);
        entry.map(|entry| &entry.2[..]).ok_or_else(|| self.error(keyword, "is missing; save the model again"))
    }

    fn numbers(&self, keyword: &str, count: usize) -> Result<Vec<f64>> {
        let numbers: Vec<f64> = words(self.text(keyword)?)
            .map(number)
            .collect::<Result<_, _>>()
            .map_err(|why| self.error(keyword, why))?;
        if numbers.len() != count {
            return Err(self.error(
                keyword,
                format_args!("has {} values where {count} are needed; save the model again", numbers.len()),
            ));
        }
        Ok(numbers)
    }

    fn number(&self, keyword: &str) -> Result<f64> {
        Ok(self.numbers(keyword, 1)?[0])
    }

    fn integers(&self, keyword: &str, count: usize, min: i32, max: usize) -> Result<Vec<i32>> {
        let whole = |value: f64| {
            let fits = value.fract() == 0.0 && (min.into()..=max as f64).contains(&value);
            let reason = || {
                self.error(
                    keyword,
                    format_args!("is {value}; it must be a whole number from {min} to the limit of {max}"),
                )
            };
            fits.then_some(value as i32).ok_or_else(reason)
        };
        self.numbers(keyword, count)?.into_iter().map(whole).collect()
    }

    fn count(&self, keyword: &str, min: i32, max: usize) -> Result<usize> {
        Ok(self.integers(keyword, 1, min, max)?[0] as usize)
    }

    /// Parses at most `max` classes, and records the order in which the file lists them.
    fn classes<L: Label + TryFrom<i32>>(&self, max: usize) -> Result<Classes<L>> {
        let count = self.count("nr_class", 2, max)?;
        let label = |value| {
            let reason =
                || format!("has {value}, which the label type cannot hold; load the model with `i32`");
            L::try_from(value).map_err(|_| self.error("label", reason()))
        };
        let labels = self.integers("label", count, i32::MIN, i32::MAX as usize)?;
        let labels: Vec<L> = labels.into_iter().map(label).collect::<Result<_>>()?;
        let mut classes = Classes::of(labels.iter().enumerate())?;
        classes.file_order = labels.iter().map(|label| classes.rank(label)).collect();
        if classes.len() == count {
            Ok(classes)
        } else {
            Err(self.error("label", "names a class twice; save the model again"))
        }
    }
}

/// Moves to the next row of numbers, and returns the first `count` of them and the words that follow.
fn numbers_of_row<R: Read>(
    lines: &mut Lines<R>,
    count: usize,
) -> Result<(Vec<f64>, impl Iterator<Item = &[u8]>)> {
    // Both libraries end every row with a newline, so a row without one has been truncated.
    if !(lines.advance()? && lines.ends_in_newline()) {
        return Err(lines.error("the file ends before its last row does; restore it from a copy"));
    }
    // A word takes two bytes or more, and the caller keeps two numbers for each, in a list that grows by doubling.
    require_memory("a row of the model", 3 * lines.text().len())?;
    let mut words = words(lines.text());
    let numbers: Vec<f64> =
        words.by_ref().take(count).map(number).collect::<Result<_, _>>().map_err(|why| lines.error(why))?;
    if numbers.len() < count {
        return Err(lines.error(format!(
            "it has {} numbers where {count} are needed; restore the file from a copy",
            numbers.len()
        )));
    }
    Ok((numbers, words))
}

/// Checks that no line follows the last row.
fn expect_end(lines: &mut Lines<impl Read>) -> Result<()> {
    if lines.advance()? {
        Err(lines.error("there are more rows than the header states; save the model again"))
    } else {
        Ok(())
    }
}

fn joined(values: impl IntoIterator<Item = impl std::fmt::Debug>) -> String {
    values.into_iter().map(|value| format!("{value:?}")).collect::<Vec<_>>().join(" ")
}

/// Formats `classes` as space-separated 32-bit integers, the only labels that both libraries accept.
fn integer_labels(classes: &[impl Label]) -> Result<String> {
    let integer = |label| {
        let value = label_number(label).filter(|&value| f64::from(value as i32) == value);
        let what = || format!("the label {label:?} is not a 32-bit integer, as the file needs");
        value.map(|value| value as i32).ok_or_else(|| Error::unsupported(what(), "fit on integer labels"))
    };
    Ok(joined(classes.iter().map(integer).collect::<Result<Vec<i32>>>()?))
}
