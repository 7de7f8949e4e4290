//! The choices for a missing value.

/// What to do about a cell that is empty, or has one of the [words](super::CsvReader::with_missing_words) for
/// a missing value.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Missing {
    /// Stop with an error that gives the line and the column.
    #[default]
    Error,
    /// Leave the row out.
    DropRows,
    /// Use the mean of the column, or no category. A missing label is still an error. The mean is of the whole
    /// file, so it leaks from any rows that are later held out: prefer `Keep`.
    FillMean,
    /// The same with this number in place of the mean.
    Fill(f64),
    /// Read it as NaN, for an [`Imputer`](crate::preprocessing::Imputer) to fill in within each fold. A missing
    /// label is still an error.
    Keep,
}
