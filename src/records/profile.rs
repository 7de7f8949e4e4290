//! Summarises the cells of a column, perhaps over several pieces of a file, and says what the column holds.

use super::{
    dates,
    dictionary::Dictionary,
    frame::{Origin, Records},
    numbers::{is_number, is_padded},
    plausible::{TextKind, kind_of_text},
    spelling::{MissingWords, composed, lookalikes},
};
use crate::{
    error::{Error, Result},
    numeric::vector::evenly_spaced,
    util::{memory::require_memory, print::quoted},
};

/// The maximum number of categories in one column. A profile stops recording new values after one more than this.
pub(crate) const MAX_CATEGORIES: usize = 1_000_000;
/// The kind of a column's text is decided from at most this many of its distinct values, which bounds the time.
const SAMPLE_VALUES: usize = 500;

#[derive(Default)]
pub(crate) struct Profile {
    /// Whether numbers are recorded as text too.
    is_categorical: bool,
    /// The number of cells that are numbers.
    pub numbers: usize,
    /// The mean of those numbers, if the column has nothing else.
    pub mean: f64,
    /// Whether a number has a leading zero, as codes do.
    pub has_padded_numbers: bool,
    /// The first cell that is a number only with another decimal mark, or is ambiguous.
    invalid_number: Option<(Origin, String)>,
    /// The distinct values that are neither missing nor numbers, in the order of their first rows.
    pub words: Dictionary,
    /// For each of `words`, its number of rows and its first cell.
    pub occurrences: Vec<(usize, Origin)>,
    /// The first of `words` that would not be a missing value in a column of numbers, as `Na` would.
    first_word: Option<usize>,
}

/// What a column holds, according to its cells.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Content {
    /// Only numbers and missing values, or no value at all.
    Numbers,
    /// Numbers and other text.
    Mixed,
    IsoDates,
    Text(TextKind),
}

impl Profile {
    /// An empty profile. If `is_categorical`, it takes every value as text.
    pub(crate) fn new(is_categorical: bool) -> Self {
        Self { is_categorical, ..Self::default() }
    }

    /// Adds all rows of the column at `index` of `records`.
    pub(crate) fn add(&mut self, records: &Records, index: usize, missing: MissingWords<'_>) -> Result<()> {
        let column = &records.columns[index];
        let column = if self.is_categorical { column.as_text()? } else { column };
        require_memory("the values of a column", 3 * column.memory())?;
        let mut numbers = column.number_count();
        for occurrence in column.occurrences(None) {
            let text = composed(occurrence.text);
            if let Some(word) = self.words.find(&text) {
                self.occurrences[word].0 += occurrence.count;
            } else if missing.contain(&text, false) {
                continue;
            } else if !self.is_categorical && is_number(&text) {
                numbers += occurrence.count;
                self.has_padded_numbers |= is_padded(&text);
            } else if self.words.len() <= MAX_CATEGORIES {
                self.add_word(&text, (occurrence.count, records.origin(occurrence.first_row)), missing)?;
            }
        }
        if self.first_word.is_none() && !self.is_categorical {
            match column.numbers(None, column.mark.format(None), missing) {
                Ok(values) => {
                    self.add_to_mean(&values);
                    return Ok(());
                }
                Err((row, reason)) => _ = self.invalid_number.get_or_insert((records.origin(row), reason)),
            }
        } else if numbers > 0 && missing.0.is_some() {
            let text = column.as_text()?.occurrences(None);
            let is_present = |cell: &str| is_number(cell) && !missing.contain(cell, true);
            numbers = text.iter().filter(|cell| is_present(cell.text)).map(|cell| cell.count).sum();
        }
        self.numbers += numbers;
        Ok(())
    }

    fn add_word(&mut self, word: &str, occurrence: (usize, Origin), missing: MissingWords<'_>) -> Result<()> {
        if self.words.len().is_power_of_two() {
            require_memory("the values of a column", 3 * self.words.memory())?;
        }
        let index = self.words.insert(word);
        self.occurrences.push(occurrence);
        if self.first_word.is_none() && !missing.contain(word, true) {
            self.first_word = Some(index);
        }
        Ok(())
    }

    fn add_to_mean(&mut self, values: &[f64]) {
        let known = || values.iter().filter(|value| !value.is_nan());
        let (earlier, total) = (self.numbers as f64, (self.numbers + known().count()) as f64);
        if total > earlier {
            // Dividing each term first keeps the sum from overflowing.
            self.mean = self.mean * (earlier / total) + known().map(|value| value / total).sum::<f64>();
            self.numbers = total as usize;
        }
    }

    /// The number of cells that are neither missing nor numbers.
    pub(crate) fn word_rows(&self) -> usize {
        self.occurrences.iter().map(|occurrence| occurrence.0).sum()
    }

    pub(crate) fn content(&self) -> Content {
        if self.words.len() == 0 || (self.numbers > 0 && self.first_word.is_none()) {
            return Content::Numbers;
        }
        if self.numbers > 0 {
            return Content::Mixed;
        }
        let sample =
            Vec::from_iter(evenly_spaced(self.words.len(), SAMPLE_VALUES).map(|word| self.words.get(word)));
        if 2 * sample.iter().filter(|word| dates::days(word, None).is_some()).count() > sample.len() {
            return Content::IsoDates;
        }
        Content::Text(kind_of_text(&sample, self.words.len(), self.word_rows()))
    }

    /// Fails if a number of the column called `name` cannot be read.
    pub(crate) fn require_valid_numbers(&self, name: &str) -> Result<()> {
        self.invalid_number.as_ref().map_or(Ok(()), |(origin, reason)| Err(origin.error(name, reason)))
    }

    /// An error that quotes a typical word of the column called `name`, says what is wrong with its `content`, and ends
    /// in `hint`.
    pub(crate) fn refuse(&self, name: &str, content: Content, hint: &str) -> Error {
        let problem = match content {
            Content::Mixed => "is not a finite number, but other values are",
            Content::Numbers | Content::Text(TextKind::Categories) => "is not a finite number",
            Content::IsoDates | Content::Text(TextKind::Dates) => "is a date or a time",
            Content::Text(TextKind::Quantities) => "is a number with a sign or a unit",
            Content::Text(TextKind::Identifiers | TextKind::Names) => {
                "is in a column with a new value in nearly every row"
            }
            Content::Text(TextKind::FreeText) => "is in a column of free text",
        };
        let is_typical = !matches!(content, Content::Mixed | Content::Text(TextKind::Categories));
        let word = if is_typical { self.words.len() / 2 } else { self.first_word.unwrap_or(0) };
        let quoted = quoted(self.words.get(word).as_bytes());
        self.occurrences[word].1.error(name, format!("{quoted} {problem}; {hint}"))
    }

    /// Fails if two words of the column called `name` have the same `key`, and so may be one value.
    pub(crate) fn require_distinct(&self, name: &str, key: &dyn Fn(&str) -> String) -> Result<()> {
        require_memory("the values of a column", 3 * self.words.memory())?;
        match lookalikes(&Vec::from_iter(self.words.iter()), key) {
            Some((word, reason)) => Err(self.occurrences[word].1.error(name, reason)),
            None => Ok(()),
        }
    }

    /// The words in sorted order, or an error that ends in `hint` if the column called `name` has over `limit` of them.
    #[cfg(feature = "io")]
    pub(crate) fn categories(&self, name: &str, limit: usize, hint: &str) -> Result<Vec<String>> {
        if let Some((_, origin)) = self.occurrences.get(limit) {
            return Err(
                origin.error(name, format!("it has more than the limit of {limit} categories; {hint}"))
            );
        }
        require_memory("the values of a column", 2 * self.words.memory())?;
        let mut categories = Vec::from_iter(self.words.iter().map(String::from));
        categories.sort_unstable();
        Ok(categories)
    }
}
