//! A table of named columns whose cells are kept as they were typed.

use std::{fmt, path::Path, sync::Arc};

use super::{
    column::Column,
    json,
    names::Names,
    numbers::Form,
    spelling::{MissingWords, label_key, lookalikes},
};
use crate::{
    error::{Error, Result, require_length},
    util::{memory::require_memory, print::quoted},
};

/// One error lists at most this many columns, so that it stays readable.
const MAX_LISTED_COLUMNS: usize = 20;

/// A table of raw data: named columns of numbers, categories, dates or text, with missing values. It plays the part of
/// a data frame.
///
/// Records are the input of a [`Pipeline`](crate::preprocessing::Pipeline) that starts with a
/// [`TableEncoder`](crate::preprocessing::TableEncoder) or another step on records. The fitted step decides which
/// columns are numbers, so later data cannot change the type of a column. It finds its columns by name, and ignores any
/// others.
///
/// ```
/// use maxmargin::{Records, prelude::*};
///
/// let records = Records::new()
///     .with_numbers("age", [41.0, f64::NAN, 52.0, 30.0])?
///     .with_strings("town", ["Ayr", "Bath", "Ayr", "Bath"])?;
/// let mut model = Pipeline::new(TableEncoder::new(), LogisticRegression::new());
/// model.fit(&records, ["yes", "no", "yes", "no"])?;
/// assert_eq!(model.predict(Records::from_record([("town", "Ayr"), ("age", "47")])?)?[0], "yes");
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias("DataFrame", "data.frame", "tibble"))]
#[derive(Clone, Default)]
pub struct Records {
    pub(crate) names: Arc<Names>,
    pub(crate) columns: Vec<Column>,
    pub(crate) labels: Option<Vec<String>>,
    /// The line of each row in its file, or its number from 1. The length is the number of rows.
    pub(crate) lines: Vec<usize>,
    /// How the records were read, if they come from a text file.
    pub(crate) source: Option<Arc<TextSource>>,
    /// Whether a column may have only categories that the training data did not have.
    pub(crate) allows_unseen: bool,
}

/// The file that records were read from, and the reader's options that apply when they are encoded.
#[derive(Clone, Debug, Default)]
pub(crate) struct TextSource {
    pub path: Option<Arc<Path>>,
    pub header_line: usize,
    pub missing_words: Option<Vec<String>>,
}

/// Where a cell is, for an error message.
#[derive(Clone, Debug)]
pub(crate) struct Origin {
    line: usize,
    source: Option<Arc<TextSource>>,
}

impl Origin {
    /// An error about the cell in the column `name`. `reason` has a semicolon between its cause and its remedy.
    pub(crate) fn error(&self, name: &str, reason: impl fmt::Display) -> Error {
        let reason = format!("column {}: {reason}", quoted(name.as_bytes()));
        match &self.source {
            Some(source) => source.error(self.line, reason),
            None => error_in_memory(&format!("row {}, {reason}", self.line - 1)),
        }
    }
}

impl TextSource {
    fn error(&self, line: usize, reason: String) -> Error {
        Error::Parse { line, reason, path: self.path.as_deref().map(Path::to_path_buf) }
    }
}

/// An error about data that has no lines. The last semicolon in `reason` separates its cause from its remedy.
pub(crate) fn error_in_memory(reason: &str) -> Error {
    let (what, hint) = reason.rsplit_once("; ").unwrap_or((reason, "correct the records"));
    Error::unsupported(what, hint)
}

/// The result for each column, or one error with a line for each column that has failed.
pub(crate) fn for_all_columns<T>(results: impl Iterator<Item = Result<T>>) -> Result<Vec<T>> {
    let (mut values, mut errors) = (Vec::new(), Vec::new());
    for result in results {
        match result {
            Ok(value) => values.push(value),
            Err(error @ (Error::Parse { .. } | Error::Unsupported { .. })) => errors.push(error),
            Err(error) => return Err(error),
        }
    }
    combined(errors).map_or(Ok(values), Err)
}

fn combined(errors: Vec<Error>) -> Option<Error> {
    let unlisted = errors.len().saturating_sub(MAX_LISTED_COLUMNS);
    let mut errors = errors.into_iter().take(MAX_LISTED_COLUMNS);
    let mut first = errors.next()?;
    if let Error::Parse { reason: text, .. } | Error::Unsupported { cure: text, .. } = &mut first {
        text.extend(errors.map(|error| format!("\n{error}")));
        if unlisted > 0 {
            *text += &format!("\nand {unlisted} more columns");
        }
    }
    Some(first)
}

impl Records {
    /// Creates records with no columns. The first column that is added sets the number of rows.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a column of numbers, in which NaN is a missing value.
    ///
    /// # Errors
    /// - [`Error::LengthMismatch`] if the earlier columns have another number of rows.
    /// - [`Error::Unsupported`] if a value is infinite, or a column has this name already.
    pub fn with_numbers(
        self,
        name: impl Into<String>,
        values: impl IntoIterator<Item = f64>,
    ) -> Result<Self> {
        let (name, mut column) = (name.into(), Column::default());
        for (row, value) in values.into_iter().enumerate() {
            if value.is_infinite() {
                let origin = Origin { line: row + 1, source: None };
                return Err(origin.error(&name, "the value is infinite; replace it, by NaN if it is missing"));
            }
            if value.is_nan() { column.push_text("") } else { column.push_number(value, Form::SHORTEST) }
        }
        self.with_column(&name, column)
    }

    /// Adds a column of cells as text: categories, dates, free text or numbers. An empty string is a missing value.
    /// Spaces around a cell are removed.
    ///
    /// # Errors
    /// - [`Error::LengthMismatch`] if the earlier columns have another number of rows.
    /// - [`Error::Unsupported`] if a column has this name already.
    pub fn with_strings(
        self,
        name: impl Into<String>,
        values: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self> {
        let mut column = Column::default();
        for value in values {
            column.push(value.as_ref().trim());
        }
        self.with_column(&name.into(), column)
    }

    pub(crate) fn with_column(mut self, name: &str, column: Column) -> Result<Self> {
        if self.columns.is_empty() && self.lines.is_empty() {
            self.lines = (1..=column.len()).collect();
        }
        require_length("values in the new column", column.len(), self.nrows())?;
        Arc::make_mut(&mut self.names).push(name);
        self.names.require_unique(self.columns.len()).map_err(|reason| error_in_memory(&reason))?;
        self.columns.push(column.finished());
        Ok(self)
    }

    /// Creates one row from pairs of a column name and a value. An empty string is a missing value.
    ///
    /// A JSON object can be passed as it is: a value that prints as a JSON string loses its quotes and escapes, and
    /// `null` is a missing value.
    ///
    /// # Errors
    /// [`Error::Unsupported`] if a name occurs twice.
    pub fn from_record(
        record: impl IntoIterator<Item = (impl AsRef<str>, impl fmt::Display)>,
    ) -> Result<Self> {
        let mut records = Self { lines: vec![1], ..Self::default() };
        for (name, value) in record {
            records = records.with_strings(name.as_ref(), [json::content(value.to_string())])?;
        }
        Ok(records)
    }

    /// Makes the column called `name` the [`labels`](Self::labels), and removes it from the columns that steps can read.
    ///
    /// # Errors
    /// [`Error::Unsupported`] if there is no such column, a label is missing, or two labels look like one value.
    pub fn with_label(mut self, name: &str) -> Result<Self> {
        let index = self.find_all(&[name])?[0];
        let column = self.columns.remove(index);
        require_memory("the labels", 8 * column.len() + column.memory())?;
        let labels = Vec::from_iter((0..column.len()).map(|row| column.cell(row).into_owned()));
        if let Some(row) = labels.iter().position(|label| self.missing_words(None).contain(label, false)) {
            return Err(self.error(row, index, "the label is missing; fill it in, or drop the row"));
        }
        let cells = column.as_text()?.occurrences(None);
        if let Some((cell, _)) = lookalikes(&Vec::from_iter(cells.iter().map(|cell| cell.text)), &label_key) {
            let reason = format!("{:?} looks like another label; spell them alike", cells[cell].text);
            return Err(self.error(cells[cell].first_row, index, reason));
        }
        let others = self.names().iter().enumerate().filter(|name| name.0 != index);
        Ok(Self { names: Arc::new(others.map(|name| name.1).collect()), labels: Some(labels), ..self })
    }

    /// Sets whether a column may have only categories that the training data did not have. By default that is an error
    /// in a column of 20 or more values, because it usually means a different spelling, such as `Y` for `yes`.
    #[must_use]
    pub fn with_unseen_values(self, allows_unseen: bool) -> Self {
        Self { allows_unseen, ..self }
    }

    /// The number of rows.
    pub fn nrows(&self) -> usize {
        self.lines.len()
    }

    /// The names of the columns. The label's column is not among them, so no step can read it.
    #[doc(alias = "columns")]
    pub fn names(&self) -> &[String] {
        self.names.list()
    }

    /// The label of each row, as text.
    ///
    /// # Errors
    /// [`Error::Unsupported`] if the records have no labels.
    pub fn labels(&self) -> Result<&[String]> {
        let none = || Error::unsupported("the records have no labels", "name their column with `with_label`");
        self.labels.as_deref().ok_or_else(none)
    }

    /// The line, counted from 1, at which each row starts in its CSV file. Use these to join predictions back to the
    /// file. Rows from any other source are numbered from 1.
    pub fn lines(&self) -> &[usize] {
        &self.lines
    }

    /// A copy of the given `rows`, in the given order, with their labels and lines.
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if a row index is out of range, and [`Error::OutOfMemory`] if the system refuses the
    /// memory.
    #[doc(alias = "iloc")]
    pub fn select_rows(&self, rows: &[usize]) -> Result<Self> {
        if let Some(row) = rows.iter().find(|&&row| row >= self.nrows()) {
            return Err(Error::invalid_parameter("a row index", row, format!("below {}", self.nrows())));
        }
        let select = |column: &Column| {
            require_memory("the records", 2 * (rows.len() + column.memory()))?;
            let mut copy = Column::with_capacity(rows.len());
            copy.extend_from(column, &mut rows.iter().copied());
            Ok(copy.finished())
        };
        let columns = self.columns.iter().map(select).collect::<Result<_>>()?;
        require_memory("the labels", 8 * rows.len())?;
        Ok(Self {
            names: self.names.clone(),
            columns,
            labels: self.labels.as_ref().map(|labels| rows.iter().map(|&row| labels[row].clone()).collect()),
            lines: rows.iter().map(|&row| self.lines[row]).collect(),
            source: self.source.clone(),
            allows_unseen: self.allows_unseen,
        })
    }

    /// The words for a missing value: those that were given to the reader, or else those `of_training`.
    pub(crate) fn missing_words<'a>(&'a self, of_training: Option<&'a [String]>) -> MissingWords<'a> {
        MissingWords(self.source.as_ref().and_then(|source| source.missing_words.as_deref()).or(of_training))
    }

    /// The index of each of the columns with these `names`.
    pub(crate) fn find_all(&self, names: &[&str]) -> Result<Vec<usize>> {
        self.names.find_all(names).map_err(|reason| match &self.source {
            Some(source) => source.error(source.header_line, reason),
            None => error_in_memory(&reason),
        })
    }

    pub(crate) fn origin(&self, row: usize) -> Origin {
        Origin { line: self.lines[row], source: self.source.clone() }
    }

    /// An error about the cell at `row` and `column`.
    pub(crate) fn error(&self, row: usize, column: usize, reason: impl fmt::Display) -> Error {
        self.origin(row).error(&self.names()[column], reason)
    }
}

impl fmt::Debug for Records {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Records")
            .field("nrows", &self.nrows())
            .field("names", &self.names())
            .finish_non_exhaustive()
    }
}
