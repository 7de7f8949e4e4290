//! The output of one node: a row, dense or sparse.

use crate::linalg::Row;

#[derive(Debug, Default)]
pub(super) struct Slot {
    is_sparse: bool,
    columns: Vec<u32>,
    values: Vec<f64>,
}

impl Slot {
    /// Memory that is never written costs nothing, so a wide sparse row is cheap.
    pub(super) fn reserve(&mut self, width: usize) {
        self.columns.reserve_exact(width);
        self.values.reserve_exact(width);
    }

    #[inline]
    pub(super) fn row(&self) -> Row<'_> {
        Row { columns: self.is_sparse.then_some(&self.columns), values: &self.values }
    }

    /// A dense row that is to be overwritten.
    #[inline]
    pub(super) fn dense(&mut self, width: usize) -> &mut [f64] {
        self.is_sparse = false;
        self.values.resize(width, 0.0);
        &mut self.values
    }

    /// A dense copy of `row`.
    pub(super) fn spread(&mut self, row: Row<'_>, width: usize) -> &mut [f64] {
        let values = self.dense(width);
        row.write_to(values);
        values
    }

    /// A copy of `row` as it is stored: its columns, if it is sparse, and its values.
    pub(super) fn copy(&mut self, row: Row<'_>) -> (Option<&[u32]>, &mut [f64]) {
        self.start_sparse();
        self.is_sparse = row.columns.is_some();
        self.columns.extend_from_slice(row.columns.unwrap_or_default());
        self.values.extend_from_slice(row.values);
        (self.is_sparse.then_some(&self.columns), &mut self.values)
    }

    /// An empty row, for [`push`](Self::push).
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
