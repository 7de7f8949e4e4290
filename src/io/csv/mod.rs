//! Tables in CSV files, as people and spreadsheets save them.
//!
//! A file is `opened` a piece at a time. The `sheet` finds the table in its `text`, and the `plan` parses each piece,
//! once, into columns. A `survey` of those gives the schema. The pieces become a `whole` table or records, or are
//! passed on one at a time by `files`.

mod files;
mod labels;
mod marks;
mod opened;
mod plan;
mod reader;
mod sheet;
mod survey;
mod table;
mod text;
mod whole;

use std::{io::Read, path::Path};

use self::whole::Whole;
pub use self::{
    files::CsvFiles,
    reader::{CsvColumn, CsvReader},
    table::Table,
};
use crate::{error::Result, records::frame::Records, util::atomic_file::read_file};

impl CsvReader {
    /// Reads the CSV file at `path` into a [`Table`]. The file may be compressed with gzip.
    ///
    /// # Errors
    /// - [`Error::Parse`](crate::Error::Parse) if the layout or the decimal mark is ambiguous, a requested column does
    ///   not exist, or a cell is missing or invalid for its column. The message gives the line, for
    ///   every column that needs a decision.
    /// - [`Error::Empty`](crate::Error::Empty) if there are no rows of data.
    /// - [`Error::InvalidParameter`](crate::Error::InvalidParameter) if the delimiter, the encoding or the fill value
    ///   is invalid.
    /// - [`Error::Unsupported`](crate::Error::Unsupported) if category codes are combined with `with_reference_levels`.
    /// - [`Error::TooLarge`](crate::Error::TooLarge) or [`Error::OutOfMemory`](crate::Error::OutOfMemory) if the table
    ///   is too large.
    /// - [`Error::Io`](crate::Error::Io) if the file cannot be read.
    pub fn read_path(&self, path: impl AsRef<Path>) -> Result<Table> {
        let path = path.as_ref();
        read_file(path, |mut file| Whole::read(self, &mut file, Some(path))?.into_table(self))
    }

    /// Reads CSV text from `source` into a [`Table`]. The text may be compressed with gzip.
    ///
    /// # Errors
    /// - [`Error::Parse`](crate::Error::Parse) if the layout or the decimal mark is ambiguous, a requested column does
    ///   not exist, or a cell is missing or invalid for its column. The message gives the line, for
    ///   every column that needs a decision.
    /// - [`Error::Empty`](crate::Error::Empty) if there are no rows of data.
    /// - [`Error::InvalidParameter`](crate::Error::InvalidParameter) if the delimiter, the encoding or the fill value
    ///   is invalid.
    /// - [`Error::Unsupported`](crate::Error::Unsupported) if category codes are combined with `with_reference_levels`.
    /// - [`Error::TooLarge`](crate::Error::TooLarge) or [`Error::OutOfMemory`](crate::Error::OutOfMemory) if the table
    ///   is too large.
    /// - [`Error::Io`](crate::Error::Io) if reading from `source` fails.
    pub fn read(&self, mut source: impl Read) -> Result<Table> {
        Whole::read(self, &mut source, None)?.into_table(self)
    }

    /// Reads the CSV file at `path` into [`Records`]: see [`read_records`](Self::read_records).
    ///
    /// # Errors
    /// [`Error::Io`](crate::Error::Io) if the file cannot be read, [`Error::Parse`](crate::Error::Parse) if its layout
    /// or its labels are invalid, and the other errors of [`read_records`](Self::read_records).
    pub fn read_records_path(&self, path: impl AsRef<Path>) -> Result<Records> {
        let path = path.as_ref();
        read_file(path, |mut file| Whole::read(self, &mut file, Some(path))?.into_records(self))
    }

    /// Reads CSV text from `source` into [`Records`], whose cells a pipeline encodes later. The text may be compressed
    /// with gzip.
    ///
    /// The options for the layout, the label, the choice of columns and the words for a missing value apply. A
    /// [`TableEncoder`](crate::preprocessing::TableEncoder) also follows [`with_categorical`](Self::with_categorical)
    /// and [`with_text_columns`](Self::with_text_columns). Missing features are kept, unless you choose
    /// [`Missing::DropRows`](super::Missing::DropRows).
    ///
    /// ```
    /// use maxmargin::io::CsvReader;
    ///
    /// let records = CsvReader::new().with_label("buys").read_records(&b"buys;age;town\nyes;41,5;Ayr\nno;;Bath"[..])?;
    /// assert_eq!(records.names(), ["age", "town"]);
    /// assert_eq!(records.labels()?, ["yes", "no"]);
    /// # Ok::<(), maxmargin::Error>(())
    /// ```
    ///
    /// # Errors
    /// - [`Error::Parse`](crate::Error::Parse) if the layout or the label's column is ambiguous, a requested column
    ///   does not exist, a row has the wrong length, or a label is missing or invalid. The message gives the line.
    /// - [`Error::Empty`](crate::Error::Empty) if there are no rows of data.
    /// - [`Error::InvalidParameter`](crate::Error::InvalidParameter) if the delimiter or the encoding is invalid.
    /// - [`Error::TooLarge`](crate::Error::TooLarge) or [`Error::OutOfMemory`](crate::Error::OutOfMemory) if the table
    ///   is too large.
    /// - [`Error::Io`](crate::Error::Io) if reading from `source` fails.
    pub fn read_records(&self, mut source: impl Read) -> Result<Records> {
        Whole::read(self, &mut source, None)?.into_records(self)
    }
}
