//! What a CSV file is read into.

use ndarray::Array2;

use super::{numbers::parse_either, schema::CsvSchema, spelling::loose};
use crate::error::{Error, Result};

/// The features and labels of a CSV file.
#[derive(Clone, Debug)]
pub struct Table {
    pub(super) features: Array2<f64>,
    pub(super) labels: Option<Vec<String>>,
    pub(super) schema: CsvSchema,
    /// For each column of prose.
    pub(super) texts: Vec<Vec<String>>,
    pub(super) lines: Vec<usize>,
    pub(super) skipped_lines: Vec<usize>,
    pub(super) dropped_rows: Vec<usize>,
}

impl Table {
    /// The features.
    pub fn features(&self) -> &Array2<f64> {
        &self.features
    }

    /// The features, owned.
    pub fn into_features(self) -> Array2<f64> {
        self.features
    }

    /// The labels as text. If all are whole numbers, each has one spelling, so that `+1` and `1.0` are `1`.
    ///
    /// # Errors
    /// If the file has none.
    pub fn labels(&self) -> Result<&[String]> {
        self.labels.as_deref().ok_or_else(|| {
            Error::unsupported("the table has no labels", "name their column with `with_label`")
        })
    }

    /// The labels as numbers.
    ///
    /// # Errors
    /// If the file has none, or one is text.
    pub fn numeric_labels(&self) -> Result<Vec<f64>> {
        let number = |label: &String| {
            parse_either(label, self.schema.decimal_comma).ok_or_else(|| {
                Error::unsupported(format!("the label {label:?} is not a number"), "use `labels`")
            })
        };
        self.labels()?.iter().map(number).collect()
    }

    /// The labels of a later file that the file of its schema did not have, sorted.
    pub fn unknown_labels(&self) -> Vec<&str> {
        let Some((labels, known)) = self.labels.as_ref().zip(self.schema.labels.as_ref()) else {
            return Vec::new();
        };
        let unknown = labels.iter().filter(|label| known.binary_search(label).is_err()).map(String::as_str);
        unknown.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    /// Each row's cell in a column that was read [as prose](super::CsvReader::with_text_columns).
    ///
    /// # Errors
    /// If there is no such column.
    pub fn text(&self, column: &str) -> Result<&[String]> {
        let place = |is_same: &dyn Fn(&str) -> bool| self.schema.text_names().position(is_same);
        let found = place(&|name| name == column).or_else(|| place(&|name| loose(name) == loose(column)));
        let missing = || {
            Error::unsupported(
                format!("the table has no text called {column:?}"),
                "name it in `with_text_columns`",
            )
        };
        Ok(&self.texts[found.ok_or_else(missing)?])
    }

    /// The line of the file, from 1, on which each row starts. Predictions are joined to the file by these.
    pub fn lines(&self) -> &[usize] {
        &self.lines
    }

    /// The lines that gave no row: titles, rows of empty cells, and rows that were dropped for a missing value.
    /// The header, lines with nothing on them and those of `with_skipped_lines` are not among these.
    pub fn skipped_lines(&self) -> &[usize] {
        &self.skipped_lines
    }

    /// The name of each column of the features.
    pub fn feature_names(&self) -> Vec<String> {
        self.schema.feature_names()
    }

    /// How the columns were read.
    pub fn schema(&self) -> &CsvSchema {
        &self.schema
    }

    /// The rows of data, counted from 0, that were left out for a missing value.
    pub fn dropped_rows(&self) -> &[usize] {
        &self.dropped_rows
    }
}
