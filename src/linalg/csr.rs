//! The sparse matrix.

use ndarray::{Array2, ArrayRef2};

use crate::{
    error::{Error, Result},
    util::memory::require_memory,
};

/// The maximum number of columns in a matrix, because a linear model keeps several dense vectors of this length.
pub(crate) const MAX_COLUMNS: usize = 100_000_000;

/// A sparse matrix in compressed sparse row form, with the same three arrays as SciPy's and sprs's.
///
/// ```
/// use maxmargin::{linalg::CsrMatrix, ndarray::array};
///
/// let x = CsrMatrix::new((2, 3), vec![0, 2, 3], vec![0, 2, 1], vec![1.0, 2.0, 3.0])?;
/// assert_eq!(x.to_dense(), array![[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]]);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[doc(alias("csr_matrix", "csr_array", "CsMat", "dgRMatrix"))]
pub struct CsrMatrix<T = f64> {
    width: usize,
    row_starts: Vec<usize>,
    columns: Vec<u32>,
    values: Vec<T>,
}

impl<T> CsrMatrix<T> {
    /// Builds a matrix of `shape` (rows, columns) from its three arrays, which SciPy calls `indptr`, `indices` and
    /// `data`. Row `i` has the entries `row_starts[i]..row_starts[i + 1]` of `columns` and `values`.
    ///
    /// # Errors
    /// - [`Error::MalformedMatrix`] if the arrays are inconsistent with `shape` or with each other, or if a row's
    ///   columns are not strictly ascending.
    /// - [`Error::TooLarge`] if there are more than 100,000,000 columns.
    pub fn new(
        shape: (usize, usize),
        row_starts: Vec<usize>,
        columns: Vec<u32>,
        values: Vec<T>,
    ) -> Result<Self> {
        let (rows, width) = shape;
        check_width(width)?;
        if row_starts.len().checked_sub(1) != Some(rows) {
            let found = row_starts.len();
            return Err(Error::malformed(format!(
                "{rows} rows have {found} row starts; give one more than rows"
            )));
        }
        let entries = values.len();
        if columns.len() != entries {
            let found = columns.len();
            return Err(Error::malformed(format!(
                "{entries} values have {found} columns; give one for each"
            )));
        }
        if row_starts[0] != 0 || row_starts[rows] != entries || !row_starts.is_sorted() {
            return Err(Error::malformed(format!("the row starts must rise from 0 to the {entries} values")));
        }
        for (row, ends) in row_starts.windows(2).enumerate() {
            let columns = &columns[ends[0]..ends[1]];
            if !columns.is_sorted_by(|a, b| a < b) {
                return Err(Error::malformed(format!(
                    "the columns of row {row} do not ascend; sort them and add up duplicates"
                )));
            }
            if let Some(last) = columns.last().filter(|&&last| last as usize >= width) {
                return Err(Error::malformed(format!(
                    "row {row} has column {last} but the width is {width}; count columns from 0"
                )));
            }
        }
        Ok(Self { width, row_starts, columns, values })
    }

    /// Builds a matrix without validation, from arrays that are known to be consistent.
    pub(crate) fn from_parts(
        width: usize,
        row_starts: Vec<usize>,
        columns: Vec<u32>,
        values: Vec<T>,
    ) -> Self {
        Self { width, row_starts, columns, values }
    }

    /// An empty matrix with capacity for this many `rows` and `entries`, or [`Error::OutOfMemory`].
    pub(crate) fn reserved(width: usize, rows: usize, entries: usize) -> Result<Self> {
        require_memory(
            "a sparse matrix",
            rows.saturating_add(entries.saturating_mul(size_of::<(u32, T)>()).div_ceil(8)),
        )?;
        let mut matrix = Self::with_capacity(width, entries);
        matrix.row_starts.reserve_exact(rows);
        Ok(matrix)
    }

    /// A matrix without rows, to be filled by [`Self::push`] and [`Self::end_row`].
    pub(crate) fn with_capacity(width: usize, entries: usize) -> Self {
        Self {
            width,
            row_starts: vec![0],
            columns: Vec::with_capacity(entries),
            values: Vec::with_capacity(entries),
        }
    }

    #[inline]
    pub(crate) fn push(&mut self, column: usize, value: T) {
        self.columns.push(column as u32);
        self.values.push(value);
    }

    pub(crate) fn push_row(&mut self, entries: impl Iterator<Item = (usize, T)> + Clone) {
        self.columns.extend(entries.clone().map(|entry| entry.0 as u32));
        self.values.extend(entries.map(|entry| entry.1));
        self.end_row();
    }

    pub(crate) fn end_row(&mut self) {
        self.row_starts.push(self.values.len());
    }

    /// Reserves memory for one more row with up to `entries` values, or returns [`Error::OutOfMemory`].
    pub(crate) fn reserve_row(&mut self, entries: usize) -> Result<()> {
        let is_granted = self.row_starts.try_reserve(1).is_ok()
            && self.columns.try_reserve(entries).is_ok()
            && self.values.try_reserve(entries).is_ok();
        let megabytes = (self.values.len() + entries) * (size_of::<u32>() + size_of::<T>()) / (1 << 20);
        let refused = || Error::OutOfMemory {
            what: "a sparse matrix",
            megabytes,
            cure: "take fewer rows at a time".into(),
        };
        if is_granted { Ok(()) } else { Err(refused()) }
    }

    /// Appends the rows of `other`, which must have the same width.
    pub(crate) fn append(&mut self, other: &Self) -> Result<()>
    where
        T: Copy,
    {
        self.reserve_row(other.values.len()).map(|()| self.extend(other))
    }

    /// Stacks `parts` vertically, in order.
    pub(crate) fn stacked(width: usize, mut parts: Vec<Self>) -> Self
    where
        T: Copy,
    {
        if parts.len() == 1 {
            return parts.remove(0);
        }
        let mut all = Self::with_capacity(width, parts.iter().map(|part| part.values.len()).sum());
        parts.into_iter().for_each(|part| all.extend(&part));
        all
    }

    fn extend(&mut self, other: &Self)
    where
        T: Copy,
    {
        self.row_starts.extend(other.row_starts[1..].iter().map(|start| self.values.len() + start));
        self.columns.extend(&other.columns);
        self.values.extend(&other.values);
    }

    /// Calls `change` with the columns and the values of each row.
    pub(crate) fn change_rows(&mut self, mut change: impl FnMut(&[u32], &mut [T])) {
        for &[start, end] in self.row_starts.array_windows() {
            change(&self.columns[start..end], &mut self.values[start..end]);
        }
    }

    /// Sets the width to include the last column in use, and to at least `min_width`.
    #[cfg(feature = "io")]
    pub(crate) fn fit_width(&mut self, min_width: usize) {
        self.width = self.columns.iter().max().map_or(0, |&last| last as usize + 1).max(min_width);
    }

    /// Sets the `width`, which must exceed every stored column index.
    pub(crate) fn with_width(self, width: usize) -> Self {
        Self { width, ..self }
    }

    /// The numbers of rows and columns.
    #[doc(alias = "shape")]
    pub fn dim(&self) -> (usize, usize) {
        (self.nrows(), self.width)
    }

    /// The number of rows.
    pub fn nrows(&self) -> usize {
        self.row_starts.len() - 1
    }

    /// The number of columns.
    pub fn ncols(&self) -> usize {
        self.width
    }

    /// The offset of each row in [`Self::columns`] and [`Self::values`], followed by the number of stored values.
    #[doc(alias = "indptr")]
    pub fn row_starts(&self) -> &[usize] {
        &self.row_starts
    }

    /// The column index of each stored value.
    #[doc(alias = "indices")]
    pub fn columns(&self) -> &[u32] {
        &self.columns
    }

    /// The stored values, row by row.
    #[doc(alias = "data")]
    pub fn values(&self) -> &[T] {
        &self.values
    }

    #[inline(always)]
    pub(crate) fn row(&self, row: usize) -> (&[u32], &[T]) {
        let (start, end) = (self.row_starts[row], self.row_starts[row + 1]);
        (&self.columns[start..end], &self.values[start..end])
    }
}

impl<T: Copy + Default + PartialEq> CsrMatrix<T> {
    /// Builds a sparse matrix from the nonzero entries of `dense`.
    ///
    /// # Errors
    /// [`Error::TooLarge`] if there are more than 100,000,000 columns.
    pub fn from_dense(dense: &ArrayRef2<T>) -> Result<Self> {
        check_width(dense.ncols())?;
        let mut matrix = Self::with_capacity(dense.ncols(), 0);
        for row in dense.outer_iter() {
            for (column, &value) in row.iter().enumerate().filter(|(_, value)| **value != T::default()) {
                matrix.push(column, value);
            }
            matrix.end_row();
        }
        Ok(matrix)
    }

    /// A dense copy of the matrix.
    #[doc(alias("toarray", "todense"))]
    pub fn to_dense(&self) -> Array2<T> {
        let mut dense = Array2::default(self.dim());
        for row in 0..self.nrows() {
            let (columns, values) = self.row(row);
            for (&column, &value) in columns.iter().zip(values) {
                dense[[row, column as usize]] = value;
            }
        }
        dense
    }
}

pub(crate) fn check_width(width: usize) -> Result<()> {
    if width > MAX_COLUMNS {
        let hint = "renumber the columns in use, or hash them into fewer";
        return Err(Error::TooLarge { what: "columns", limit: MAX_COLUMNS, cure: hint.into() });
    }
    Ok(())
}

#[cfg(feature = "serde")]
impl<'de, T: serde::Deserialize<'de>> serde::Deserialize<'de> for CsrMatrix<T> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(serde::Deserialize)]
        #[serde(rename = "CsrMatrix")]
        struct Saved<T> {
            width: usize,
            row_starts: Vec<usize>,
            columns: Vec<u32>,
            values: Vec<T>,
        }
        let Saved { width, row_starts, columns, values } = Saved::deserialize(deserializer)?;
        Self::new((row_starts.len().saturating_sub(1), width), row_starts, columns, values)
            .map_err(serde::de::Error::custom)
    }
}
