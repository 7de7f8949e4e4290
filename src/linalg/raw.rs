//! Access to the cells of [`Features`] that are records or documents.

use super::{
    features::Features,
    storage::{Raw, Storage},
};
use crate::{
    error::{Error, Result},
    records::frame::Records,
    util::memory::require_memory,
};

impl Features<'_> {
    /// The cell of each row in `column`, as it was typed. `None` stands for the only column.
    ///
    /// # Errors
    /// [`Error::Unsupported`] if the features are numbers, or if `column` is `None` and there are several columns.
    /// [`Error::Parse`], or [`Error::Unsupported`] for records that are not from a file, if there is no such column.
    pub fn strings(&self, column: Option<&str>) -> Result<Vec<&str>> {
        require_memory("the text of a column", 2 * self.nrows())?;
        let rows = (0..self.nrows()).map(|row| self.storage_row(row));
        match self.storage() {
            Storage::Raw(Raw::Strings(documents)) => Ok(rows.map(|row| documents[row].as_str()).collect()),
            Storage::Raw(Raw::Strs(documents)) => Ok(rows.map(|row| documents[row]).collect()),
            _ => {
                let (records, _) = self.records()?;
                let index = match column {
                    Some(name) => records.find_all(&[name])?[0],
                    None if records.names().len() == 1 => 0,
                    None => {
                        let what = format!("the records have {} columns", records.names().len());
                        return Err(Error::unsupported(what, "name the column of text with `with_column`"));
                    }
                };
                let column = records.columns[index].as_text()?;
                Ok(rows.map(|row| column.text(row)).collect())
            }
        }
    }

    /// The number of each row in `column`, with NaN for a missing value.
    ///
    /// # Errors
    /// [`Error::Unsupported`] if the features are not [`Records`]. [`Error::Parse`], or [`Error::Unsupported`] for
    /// records that are not from a file, if there is no such column or a cell is not a number.
    pub fn numbers(&self, column: &str) -> Result<Vec<f64>> {
        let (records, rows) = self.records()?;
        let index = records.find_all(&[column])?[0];
        let column = &records.columns[index];
        require_memory("the values of a column", self.nrows() + column.memory())?;
        let numbers = column.numbers(rows, column.mark.format(None), records.missing_words(None));
        numbers.map_err(|(row, reason)| records.error(row, index, reason))
    }

    /// The records behind this view, and the indices of the view's rows unless it has all of them.
    pub(crate) fn records(&self) -> Result<(&Records, Option<&[usize]>)> {
        let found = match self.storage() {
            Storage::Raw(Raw::Records(records)) => return Ok((records, self.rows.as_deref())),
            Storage::Raw(_) => "documents without a column name",
            _ => "a matrix of numbers",
        };
        let hint = "give it `Records`, from `CsvReader::read_records` or `Records::from_record`, and make it the first step";
        Err(Error::unsupported(format!("a step on records was given {found}"), hint))
    }

    /// Checks that a model or step may be given these features, and returns whether [`validate_for`](Self::validate_for)
    /// is to allow missing values, which records can always have. `name` gives its name for the error.
    pub(crate) fn admitted(
        &self,
        accepts_missing: bool,
        accepts_records: bool,
        name: &dyn Fn() -> String,
    ) -> Result<bool> {
        if self.is_records() && !accepts_records {
            return Err(Error::needs_numbers(&format!("`{}`", name())));
        }
        Ok(accepts_missing || self.is_records())
    }
}
