//! What a CSV file is read into.

use ndarray::Array2;

use crate::{
    error::{Error, Result},
    records::{numbers::parse_either, schema::CsvSchema, spelling::loose},
};

/// The features and labels that a [`CsvReader`](super::CsvReader) has read from a CSV file.
#[derive(Clone, Debug)]
pub struct Table {
    pub(super) features: Array2<f64>,
    pub(super) labels: Option<Vec<String>>,
    pub(super) schema: CsvSchema,
    /// The cells of each text column.
    pub(super) texts: Vec<Vec<String>>,
    /// Pairs of a column and a category that the schema does not have, perhaps with repeats.
    pub(super) unknown_categories: Vec<(String, String)>,
    pub(super) lines: Vec<usize>,
    pub(super) skipped_lines: Vec<usize>,
    pub(super) dropped_rows: Vec<usize>,
}

impl Table {
    /// The feature matrix, with one row for each row of data.
    pub fn features(&self) -> &Array2<f64> {
        &self.features
    }

    /// Consumes the table and returns its feature matrix.
    pub fn into_features(self) -> Array2<f64> {
        self.features
    }

    /// The label of each row, as text. If all the labels are whole numbers they are normalised, so that `+1` and `1.0`
    /// both become `1`.
    ///
    /// # Errors
    /// [`Error::Unsupported`] if the table has no labels.
    pub fn labels(&self) -> Result<&[String]> {
        self.labels.as_deref().ok_or_else(|| {
            Error::unsupported("the table has no labels", "name their column with `with_label`")
        })
    }

    /// The label of each row, as a number.
    ///
    /// # Errors
    /// [`Error::Unsupported`] if the table has no labels, or a label is not a number.
    pub fn numeric_labels(&self) -> Result<Vec<f64>> {
        let number = |label: &String| {
            parse_either(label, self.schema.decimal_comma).ok_or_else(|| {
                Error::unsupported(format!("the label {label:?} is not a number"), "use `labels`")
            })
        };
        self.labels()?.iter().map(number).collect()
    }

    /// The distinct labels of this table that the [schema's](super::CsvReader::with_schema) original file did not have,
    /// sorted. There can be some only [`with_unseen_values`](super::CsvReader::with_unseen_values).
    pub fn unknown_labels(&self) -> Vec<&str> {
        let Some((labels, known)) = self.labels.as_ref().zip(self.schema.labels.as_ref()) else {
            return Vec::new();
        };
        let unknown = labels.iter().filter(|label| known.binary_search(label).is_err()).map(String::as_str);
        unknown.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    /// The distinct pairs of a column's name and a category that this table has and the
    /// [schema's](super::CsvReader::with_schema) original file did not, sorted. They have the code after the last.
    pub fn unknown_categories(&self) -> Vec<(&str, &str)> {
        let pairs =
            self.unknown_categories.iter().map(|(column, category)| (column.as_str(), category.as_str()));
        pairs.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    /// The text of each row in `column`, which must have been read as a [text
    /// column](super::CsvReader::with_text_columns).
    ///
    /// # Errors
    /// [`Error::Unsupported`] if the table has no text column of that name.
    pub fn text(&self, column: &str) -> Result<&[String]> {
        let position = |is_same: &dyn Fn(&str) -> bool| self.schema.text_names().position(is_same);
        let found =
            position(&|name| name == column).or_else(|| position(&|name| loose(name) == loose(column)));
        let missing = || {
            Error::unsupported(
                format!("the table has no text column called {column:?}"),
                "name it in `with_text_columns`",
            )
        };
        Ok(&self.texts[found.ok_or_else(missing)?])
    }

    /// The line number, counted from 1, at which each row starts in the file. Use these to join predictions back to the
    /// file.
    pub fn lines(&self) -> &[usize] {
        &self.lines
    }

    /// The numbers of the lines that produced no row: titles, repeated headers, rows of empty cells, and rows that were dropped for a
    /// missing value.
    ///
    /// The header, blank lines and the lines skipped by [`with_skipped_lines`](super::CsvReader::with_skipped_lines)
    /// are not listed.
    pub fn skipped_lines(&self) -> &[usize] {
        &self.skipped_lines
    }

    /// The name of each column of the feature matrix.
    pub fn feature_names(&self) -> Vec<String> {
        self.schema.feature_names()
    }

    /// The table's columns and their encoding, for reading later files in the same way.
    pub fn schema(&self) -> &CsvSchema {
        &self.schema
    }

    /// The indices, counted from 0 among the file's rows of data, of the rows that were dropped for a missing value.
    pub fn dropped_rows(&self) -> &[usize] {
        &self.dropped_rows
    }
}
