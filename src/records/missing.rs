//! The choices for a missing value.

/// How a [`CsvReader`](crate::io::CsvReader) handles a missing value: a cell that is empty, or holds one of the [words for
/// a missing value](crate::io::CsvReader::with_missing_words).
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
#[cfg_attr(not(feature = "model-files"), allow(dead_code, reason = "the CSV reader takes it"))]
pub enum Missing {
    /// Return an error that gives the line and the column.
    #[default]
    Error,
    /// Drop every row that has a missing feature or label.
    #[doc(alias = "dropna", alias = "na.omit")]
    DropRows,
    /// Replace a missing number by the mean of its column. The mean is computed over the whole file, so it leaks
    /// information from rows that are later held out: prefer [`Keep`](Self::Keep).
    ///
    /// A missing category gets zeros in all its one-hot columns, or the code after the last. It is an error in a column
    /// with a reference level. A missing label is always an error.
    FillMean,
    /// Replace a missing number by this value. Missing categories and labels are handled as for
    /// [`FillMean`](Self::FillMean).
    #[doc(alias = "fillna")]
    Fill(f64),
    /// Read a missing feature as NaN, so that an [`Imputer`](crate::preprocessing::Imputer) can fill it in within each
    /// fold. A missing label is still an error.
    Keep,
}
