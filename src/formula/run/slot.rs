//! The output of one node: a row, dense or sparse.

use crate::linalg::Row;

#[derive(Debug, Default)]
pub(super) struct Slot {
    is_sparse: bool,
    columns: Vec<u32>,
    values: Vec<f64>,
}

impl Slot {
    /// Reserves capacity for a row of `width` columns. Memory that is never written costs nothing, so a wide sparse row
    /// is cheap.
    pub(super) fn reserve(&mut self, width: usize) {
        self.columns.reserve_exact(width);
        self.values.reserve_exact(width);
    }

    #[inline]
    pub(super) fn row(&self) -> Row<'_> {
        Row { columns: self.is_sparse.then_some(&self.columns), values: &self.values }
    }

    /// Makes the slot a dense row of `width` columns, and returns its values. They are stale, and must be overwritten.
    #[inline]
    pub(super) fn dense(&mut self, width: usize) -> &mut [f64] {
        self.is_sparse = false;
        self.values.resize(width, 0.0);
        &mut self.values
    }

    /// Stores a dense copy of `row`, which has `width` columns, and returns its values.
    pub(super) fn copy_dense(&mut self, row: Row<'_>, width: usize) -> &mut [f64] {
        let values = self.dense(width);
        row.write_to(values);
        values
    }

    /// Stores a copy of `row`, dense or sparse as `row` is. Returns its column indices, if it is sparse, and its
    /// values.
    pub(super) fn copy(&mut self, row: Row<'_>) -> (Option<&[u32]>, &mut [f64]) {
        self.start_sparse();
        self.is_sparse = row.columns.is_some();
        self.columns.extend_from_slice(row.columns.unwrap_or_default());
        self.values.extend_from_slice(row.values);
        (self.is_sparse.then_some(&self.columns), &mut self.values)
    }

    /// Makes the slot an empty sparse row, to be filled by [`push`](Self::push).
    pub(super) fn start_sparse(&mut self) {
        self.is_sparse = true;
        self.columns.clear();
        self.values.clear();
    }

    #[inline]
    pub(super) fn push(&mut self, column: usize, value: f64) {
        self.columns.push(column as u32);
        self.values.push(value);
    }
}
