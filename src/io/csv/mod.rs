//! Tables in CSV files, as people and spreadsheets save them.
//!
//! The text becomes `records`, in which the `sheet` finds the table. The `plan` chooses its columns, a `survey`
//! learns their `schema`, and then the `values` and `labels` are read. Large `files` are `opened` a piece at a time.

mod files;
mod labels;
mod missing;
mod numbers;
mod opened;
mod plan;
mod plausible;
mod reader;
mod records;
mod schema;
mod sheet;
mod spelling;
mod survey;
mod table;
mod values;

use std::{io::Read, path::Path};

pub use self::{
    files::CsvFiles,
    missing::Missing,
    reader::{CsvColumn, CsvReader},
    schema::CsvSchema,
    table::Table,
};
use crate::{error::Result, util::atomic_file::read_file};

impl CsvReader {
    /// Reads a file.
    ///
    /// # Errors
    /// As [`Self::read`].
    pub fn read_path(&self, path: impl AsRef<Path>) -> Result<Table> {
        read_file(path.as_ref(), |file| self.read(file))
    }

    /// Reads any source. It may be compressed with gzip.
    ///
    /// # Errors
    /// If it cannot be read, is ambiguous, lacks a column, or has a cell that is missing or not what
    /// its column holds.
    pub fn read(&self, source: impl Read) -> Result<Table> {
        let text = records::read_text(source, self.encoding.as_deref())?;
        values::table(self, &sheet::Sheet::new(self, &text)?)
    }
}
