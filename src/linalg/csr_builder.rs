//! Builds a sparse matrix row by row.

use super::csr::{CsrMatrix, check_width};
use crate::error::{Error, Result};

/// Builds a [`CsrMatrix`] one row at a time.
///
/// ```
/// use maxmargin::{linalg::CsrBuilder, ndarray::array};
///
/// let mut builder = CsrBuilder::new(3)?;
/// builder.push_row([(2, 1.0), (0, 4.0), (2, 0.5)])?;
/// builder.push_row([])?;
/// assert_eq!(builder.finish().to_dense(), array![[4.0, 0.0, 1.5], [0.0, 0.0, 0.0]]);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct CsrBuilder {
    matrix: CsrMatrix,
    entries: Vec<(usize, f64)>,
}

impl CsrBuilder {
    /// A builder for a matrix with `width` columns.
    ///
    /// # Errors
    /// [`Error::TooLarge`] if `width` is more than 100,000,000.
    pub fn new(width: usize) -> Result<Self> {
        check_width(width)?;
        Ok(Self { matrix: CsrMatrix::with_capacity(width, 0), entries: Vec::new() })
    }

    /// Appends a row, given its `(column, value)` entries in any order. Entries with the same column are summed, and
    /// zeros are not stored.
    ///
    /// # Errors
    /// [`Error::MalformedMatrix`] if a column is not below the width, and [`Error::OutOfMemory`] if the row cannot be
    /// allocated. In both cases the row is not added.
    pub fn push_row(&mut self, entries: impl IntoIterator<Item = (usize, f64)>) -> Result<()> {
        self.entries.clear();
        self.entries.extend(entries);
        self.entries.sort_by_key(|entry| entry.0);
        let (row, width) = self.matrix.dim();
        if let Some((column, _)) = self.entries.last().filter(|entry| entry.0 >= width) {
            return Err(Error::malformed(format!(
                "row {row} has column {column} but the width is {width}; count columns from 0"
            )));
        }
        self.matrix.reserve_row(self.entries.len())?;
        let sums = self
            .entries
            .chunk_by(|a, b| a.0 == b.0)
            .map(|run| (run[0].0, run.iter().map(|entry| entry.1).sum()));
        sums.filter(|sum: &(usize, f64)| sum.1 != 0.0)
            .for_each(|(column, value)| self.matrix.push(column, value));
        self.matrix.end_row();
        Ok(())
    }

    /// Returns the matrix of all rows that were pushed.
    pub fn finish(self) -> CsrMatrix {
        self.matrix
    }
}
