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
    /// Reads the CSV file at `path` into a [`Table`]. The file may be compressed with gzip.
    ///
    /// # Errors
    /// - [`Error::Parse`](crate::Error::Parse) if the layout or the decimal mark is ambiguous, a requested column does
    ///   not exist, or a cell is missing or invalid for its column. The message gives the line.
    /// - [`Error::Empty`](crate::Error::Empty) if there are no rows of data.
    /// - [`Error::InvalidParameter`](crate::Error::InvalidParameter) if the delimiter, the encoding or the fill value
    ///   is invalid.
    /// - [`Error::Unsupported`](crate::Error::Unsupported) if category codes are combined with `with_reference_levels`.
    /// - [`Error::TooLarge`](crate::Error::TooLarge) or [`Error::OutOfMemory`](crate::Error::OutOfMemory) if the table
    ///   is too large.
    /// - [`Error::Io`](crate::Error::Io) if the file cannot be read.
    pub fn read_path(&self, path: impl AsRef<Path>) -> Result<Table> {
        read_file(path.as_ref(), |file| self.read(file))
    }

    /// Reads CSV text from `source` into a [`Table`]. The text may be compressed with gzip.
    ///
    /// # Errors
    /// - [`Error::Parse`](crate::Error::Parse) if the layout or the decimal mark is ambiguous, a requested column does
    ///   not exist, or a cell is missing or invalid for its column. The message gives the line.
    /// - [`Error::Empty`](crate::Error::Empty) if there are no rows of data.
    /// - [`Error::InvalidParameter`](crate::Error::InvalidParameter) if the delimiter, the encoding or the fill value
    ///   is invalid.
    /// - [`Error::Unsupported`](crate::Error::Unsupported) if category codes are combined with `with_reference_levels`.
    /// - [`Error::TooLarge`](crate::Error::TooLarge) or [`Error::OutOfMemory`](crate::Error::OutOfMemory) if the table
    ///   is too large.
    /// - [`Error::Io`](crate::Error::Io) if reading from `source` fails.
    pub fn read(&self, source: impl Read) -> Result<Table> {
        let text = records::read_text(source, self.encoding.as_deref())?;
        values::table(self, &sheet::Sheet::new(self, &text)?)
    }
}
