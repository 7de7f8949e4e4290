//! The cells of one column, parsed once and stored so that their text can be recovered.
//!
//! A plain number such as `-12.50` is stored as its value and its number of decimals. Any other cell is stored as an
//! index into a dictionary, so work on text is done once for each distinct cell.

use std::{borrow::Cow, sync::OnceLock};

#[cfg(feature = "io")]
use super::numbers::{Evidence, evidence, is_number};
use super::{
    dictionary::{Dictionary, NUMBERS_PER_ENTRY},
    numbers::{DecimalMark, Form, Notation, NumberFormat, are_equal, plain_number},
    spelling::MissingWords,
};
use crate::{
    error::Result,
    util::{memory::require_memory, sync::get_or_make},
};

/// What the user has said that a column holds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(not(feature = "io"), allow(dead_code, reason = "only the CSV reader makes some variants"))]
pub(crate) enum Declared {
    #[default]
    Nothing,
    Categories,
    Text,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Column {
    /// For each row, its number, or its index in `texts` if its form is [`Form::TEXT`].
    values: Vec<f64>,
    forms: Vec<Form>,
    /// The distinct cells that are not plain numbers, in the order of their first rows.
    texts: Dictionary,
    /// The number of rows that are plain numbers.
    numbers: usize,
    /// A copy in which the numbers are text too, made on first use.
    all_text: OnceLock<Box<Column>>,
    pub mark: DecimalMark,
    pub declared: Declared,
}

/// A distinct text of a column, with the number of rows that have it and the first of those.
pub(crate) struct Occurrence<'a> {
    pub text: &'a str,
    pub count: usize,
    pub first_row: usize,
}

/// The row of an invalid cell, and the reason.
pub(crate) type CellError = (usize, String);

/// Marks a text whose value has not been computed yet. No cell has an infinite value.
const UNKNOWN: f64 = f64::INFINITY;

impl Column {
    pub(crate) fn with_capacity(rows: usize) -> Self {
        Self { values: Vec::with_capacity(rows), forms: Vec::with_capacity(rows), ..Self::default() }
    }

    pub(crate) fn len(&self) -> usize {
        self.values.len()
    }

    /// The peak memory of building a copy of this column, in 8-byte numbers.
    pub(crate) fn memory(&self) -> usize {
        self.len() + self.len() / 8 + self.texts.memory()
    }

    #[inline]
    pub(crate) fn push(&mut self, cell: &str) {
        match plain_number(cell) {
            Some((value, form)) => self.push_number(value, form),
            None => self.push_text(cell),
        }
    }

    #[inline]
    pub(crate) fn push_number(&mut self, value: f64, form: Form) {
        self.values.push(value);
        self.forms.push(form);
        self.numbers += 1;
    }

    /// Appends `cell` as text, even if it is a number.
    #[inline]
    pub(crate) fn push_text(&mut self, cell: &str) {
        self.values.push(self.texts.insert(cell) as f64);
        self.forms.push(Form::TEXT);
    }

    /// Appends the given `rows` of `other`.
    pub(crate) fn extend_from(&mut self, other: &Self, rows: &mut dyn Iterator<Item = usize>) {
        let mut indices = vec![None; other.texts.len()];
        for row in rows {
            let (value, form) = (other.values[row], other.forms[row]);
            if form == Form::TEXT {
                let insert = || self.texts.insert(other.texts.get(value as usize));
                self.values.push(*indices[value as usize].get_or_insert_with(insert) as f64);
                self.forms.push(form);
            } else {
                self.push_number(value, form);
            }
        }
        self.mark = other.mark;
        self.declared = other.declared;
    }

    /// Frees the memory that only appending needs. Nothing may be appended afterwards.
    pub(crate) fn finished(mut self) -> Self {
        self.texts.freeze();
        self.values.shrink_to_fit();
        self.forms.shrink_to_fit();
        self
    }

    /// The cell of `row` as it was typed. A number with an exponent or over 15 digits is given in its shortest form.
    pub(crate) fn cell(&self, row: usize) -> Cow<'_, str> {
        match self.forms[row] {
            Form::TEXT => self.texts.get(self.values[row] as usize).into(),
            form => form.print(self.values[row]).into(),
        }
    }

    /// This column with every cell stored as text.
    pub(crate) fn as_text(&self) -> Result<&Self> {
        if self.numbers == 0 {
            return Ok(self);
        }
        let make = || {
            require_memory("the text of a column", self.memory() + 2 * NUMBERS_PER_ENTRY * self.numbers)?;
            let mut copy = Self::with_capacity(self.len());
            for row in 0..self.len() {
                copy.push_text(&self.cell(row));
            }
            Ok(Box::new(copy.finished()))
        };
        get_or_make(&self.all_text, make).map(|column| &**column)
    }

    /// For a column that [`as_text`](Self::as_text) returned, the index of `row`'s cell among the
    /// [`occurrences`](Self::occurrences).
    pub(crate) fn text_index(&self, row: usize) -> usize {
        self.values[row] as usize
    }

    /// For a column that [`as_text`](Self::as_text) returned, the cell of `row`.
    pub(crate) fn text(&self, row: usize) -> &str {
        self.texts.get(self.text_index(row))
    }

    /// Calls `visit` with the row and the text of each cell that is stored as text.
    #[cfg(feature = "io")]
    pub(crate) fn for_each_text(&self, mut visit: impl FnMut(usize, &str)) {
        for row in (0..self.len()).filter(|&row| self.forms[row] == Form::TEXT) {
            visit(row, self.text(row));
        }
    }

    /// The number of rows that are stored as numbers.
    pub(crate) fn number_count(&self) -> usize {
        self.numbers
    }

    /// How this column of numbers is written.
    pub(crate) fn notation(&self) -> Notation {
        let decimal_comma = self.mark.is_comma();
        let separator = if decimal_comma { '.' } else { ',' };
        let has_thousands = self.forms.iter().any(|form| form.has_mark(!decimal_comma))
            || self.texts.iter().any(|text| text.contains(separator));
        Notation { decimal_comma, has_thousands }
    }

    /// The distinct cells that are stored as text, counted over `rows` or else over all rows. Only with `rows` can a
    /// count be 0.
    pub(crate) fn occurrences(&self, rows: Option<&[usize]>) -> Vec<Occurrence<'_>> {
        let mut all =
            Vec::from_iter(self.texts.iter().map(|text| Occurrence { text, count: 0, first_row: 0 }));
        if all.is_empty() {
            return all;
        }
        for position in (0..rows.map_or(self.len(), <[_]>::len)).rev() {
            let row = rows.map_or(position, |rows| rows[position]);
            if self.forms[row] == Form::TEXT {
                let occurrence = &mut all[self.values[row] as usize];
                occurrence.count += 1;
                occurrence.first_row = row;
            }
        }
        all
    }

    /// Whether the first cell that is not missing is a number, or `None` if all are missing.
    #[cfg(feature = "io")]
    pub(crate) fn starts_with_number(&self, missing: MissingWords<'_>) -> Option<bool> {
        let mut cells = (0..self.len()).map(|row| self.cell(row));
        match cells.find(|cell| !missing.contain(cell, true)) {
            Some(cell) => Some(is_number(&cell)),
            // `Na` is a word, unless its column has numbers.
            None => self.texts.iter().any(|text| !missing.contain(text, false)).then_some(false),
        }
    }

    /// Whether the decimal mark is a comma, according to the first cell that can be read in only one way.
    #[cfg(feature = "io")]
    pub(crate) fn certain_mark(&self) -> Option<bool> {
        let of_numbers = self.values.iter().zip(&self.forms).map(|(&value, form)| form.evidence(value));
        of_numbers.chain(self.texts.iter().map(evidence)).find_map(|evidence| match evidence {
            Evidence::Certain { comma } => Some(comma),
            _ => None,
        })
    }

    /// The number in each of `rows`, or else in all rows. A missing value is NaN.
    pub(crate) fn numbers(
        &self,
        rows: Option<&[usize]>,
        format: NumberFormat,
        missing: MissingWords<'_>,
    ) -> Result<Vec<f64>, CellError> {
        let sentinels = Vec::from_iter(missing.0.into_iter().flatten().filter_map(|word| plain_number(word)));
        let is_plain = || {
            sentinels.is_empty() && self.forms.iter().fold(true, |all, form| all & form.is_whole_or_pointed())
        };
        if rows.is_none() && format.reads_points_as_typed() && is_plain() {
            return Ok(self.values.clone());
        }
        let of_number = |value, form| {
            let is_missing = sentinels.iter().any(|&sentinel| are_equal(sentinel, (value, form)));
            if is_missing { Ok(f64::NAN) } else { format.value_of(value, form) }
        };
        let of_text =
            |cell: &str| if missing.contain(cell, true) { Ok(f64::NAN) } else { format.parse(cell) };
        self.converted(rows, of_number, &of_text)
    }

    /// For a column that [`as_text`](Self::as_text) returned, applies `convert` to each of `rows`, or else to all rows.
    /// It is called once for each distinct cell, and must not return infinity.
    pub(crate) fn map_text(
        &self,
        rows: Option<&[usize]>,
        convert: &dyn Fn(&str) -> Result<f64, String>,
    ) -> Result<Vec<f64>, CellError> {
        self.converted(rows, |value, form| convert(&form.print(value)), convert)
    }

    fn converted(
        &self,
        rows: Option<&[usize]>,
        of_number: impl Fn(f64, Form) -> Result<f64, String>,
        of_text: &dyn Fn(&str) -> Result<f64, String>,
    ) -> Result<Vec<f64>, CellError> {
        let mut known = vec![UNKNOWN; self.texts.len()];
        let mut all = vec![0.0; rows.map_or(self.len(), <[_]>::len)];
        for (position, out) in all.iter_mut().enumerate() {
            let row = rows.map_or(position, |rows| rows[position]);
            let (value, form) = (self.values[row], self.forms[row]);
            *out = if form == Form::TEXT {
                let known = &mut known[value as usize];
                if *known == UNKNOWN {
                    *known = of_text(self.texts.get(value as usize)).map_err(|reason| (row, reason))?;
                }
                *known
            } else {
                of_number(value, form).map_err(|reason| (row, reason))?
            };
        }
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::util::random::generator;

    #[test]
    fn a_cell_keeps_its_text_and_its_exact_value() {
        let mut random = generator(0);
        let mut column = Column::default();
        for row in 0..50_000 {
            let length = random.random_range(0..16);
            let cell = String::from_iter(
                (0..length).map(|_| b"00123456789999-.,"[random.random_range(0..17)] as char),
            );
            column.push(&cell);
            assert_eq!(column.cell(row), cell);
            if column.forms[row] != Form::TEXT {
                assert_eq!(
                    column.values[row].to_bits(),
                    cell.replace(',', ".").parse::<f64>().unwrap().to_bits()
                );
            }
        }
        assert!(column.number_count() > 10_000);
    }
}
