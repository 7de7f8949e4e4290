//! The design matrix of the linear solvers: a constant column for the intercept, followed by the features.
//!
//! A column whose offset from 0 is far larger than its standard deviation would cancel against the intercept in every
//! sum. Such columns are shifted as each row is read, which changes only the intercept.

use std::sync::{Arc, OnceLock};

use super::{
    columns::Columns,
    offsets::{self, OffsetLimit},
};
use crate::{
    error::Result,
    linalg::{Row, RowReader, features::Features, need::MemoryEstimate},
    numeric::{
        cycles,
        double_double::DoubleDouble,
        quantile::{ascending, quantile},
        simd::dispatch,
        vector::{dot, evenly_spaced, gather, median},
    },
    progress::Monitor,
    shard::communicator::{ALONE, Communicator},
    tiles::packed::Layout,
    util::{memory::require_memory, sync::get_or_make},
};

/// The number of rows from which the typical ‖x‖² is estimated, which saves a pass over all.
const SAMPLE_ROWS: usize = 4096;
/// The fraction of rows that [`Design::is_wide`] assumes to have non-zero curvature, and so to add to the Hessian.
const CURVED_FRACTION: f64 = 0.2;
/// A design is *wide* if forming and factoring its Hessian costs more than this many passes over the rows.
const WIDE_PASSES: f64 = 100.0;
/// Dense rows of up to this width are read faster by columns. Wider ones fill enough SIMD vectors of their own.
const MAX_NARROW_WIDTH: usize = 24;
/// Narrow rows are copied by columns only up to this many values, which take 32 MB, so a large fit needs no more memory.
const MAX_NARROW_VALUES: usize = 1 << 22;
/// For memory checks: the number of vectors as long as θ that Newton's method holds at once.
const PARAMETER_VECTORS: usize = 12;
/// For memory checks: the number of vectors as long as the scores that Newton's method holds at once.
const SCORE_VECTORS: usize = 6;

/// Rows that are read out of order are prefetched this many rows ahead, to hide the latency of memory.
pub(crate) const READ_AHEAD: usize = 4;

/// A subset of the feature columns.
#[derive(Clone)]
struct Subset {
    /// The indices of the columns, in ascending order.
    columns: Vec<usize>,
    /// For sparse rows, each original column's position in `columns`, or [`UNUSED`].
    positions: Vec<u32>,
    /// The position in `columns` of each shifted column, with its offset.
    shift: Vec<(usize, f64)>,
}

/// The position of a column that is not in the subset.
const UNUSED: u32 = u32::MAX;

/// This rank's rows of the design matrix X, with any shift and column subset applied as they are read.
#[derive(Clone)]
pub(crate) struct Design<'a> {
    pub(super) x: Features<'a>,
    pub(super) layout: Layout,
    pub(super) rank_info: RankInfo<'a>,
    subset: Option<Subset>,
    /// A copy by columns, once a solver has asked for one. Products then use it.
    columns: Arc<OnceLock<Columns>>,
    /// The value of the constant column: 1, or 0 for a model without an intercept.
    pub constant: f64,
    /// The number of stored values in this rank's rows.
    pub stored: usize,
    /// Counts the work on these rows, and may cancel it.
    pub monitor: &'a Monitor,
}

impl<'a> Design<'a> {
    pub(crate) fn new(x: Features<'a>, intercept: bool, limit: OffsetLimit, monitor: &'a Monitor) -> Self {
        Self::with_shift(x, intercept, Vec::new(), monitor).without_offsets(limit)
    }

    pub(crate) fn with_shift(
        x: Features<'a>,
        intercept: bool,
        shift: Vec<(u32, f64)>,
        monitor: &'a Monitor,
    ) -> Self {
        let layout = Layout { shift, sparse: x.is_sparse() };
        let stored = x.stored();
        let rank_info = RankInfo::whole(x.nrows(), stored);
        Self {
            stored,
            x,
            layout,
            rank_info,
            subset: None,
            columns: Arc::default(),
            constant: f64::from(intercept),
            monitor,
        }
    }

    /// A design of the `rows`, which were read from this design and so need no shift.
    pub(crate) fn of_copy(&self, rows: Features<'a>) -> Self {
        Self::with_shift(rows, self.has_intercept(), Vec::new(), self.monitor)
    }

    pub(crate) fn with_rows(&self, rows: &[usize]) -> Self {
        self.with_features(self.x.select(rows))
    }

    /// A design with the same columns and shift for the rows `x`. Every rank must call it, each with its own rows.
    pub(crate) fn with_features(&self, x: Features<'a>) -> Self {
        Self { stored: x.stored(), x, columns: Arc::default(), ..self.clone() }.counted()
    }

    /// A design with only the given feature `columns`, which must be in ascending order.
    pub(crate) fn with_columns(&self, columns: Vec<usize>) -> Self {
        let mut positions = Vec::new();
        if self.is_sparse() {
            positions = vec![UNUSED; self.width()];
            columns.iter().zip(0..).for_each(|(&column, position)| positions[column] = position);
        }
        let position =
            |&(column, offset): &(u32, f64)| Some((columns.binary_search(&(column as usize)).ok()?, offset));
        let shift = self.shift().iter().filter_map(position).collect();
        Self { subset: Some(Subset { columns, positions, shift }), columns: Arc::default(), ..self.clone() }
    }

    /// This design for another fit, which has its own `monitor`.
    pub(crate) fn watched_by(&self, monitor: &'a Monitor) -> Self {
        Self { monitor, ..self.clone() }
    }

    /// The copy of this design by columns, which is made on first use. All rows must be in memory.
    pub(super) fn by_columns(&self) -> Result<&Columns> {
        get_or_make(&self.columns, || {
            require_memory(
                "a copy of the rows by columns",
                2 * (self.stored + self.rows()) + 24 * self.size(),
            )?;
            let for_each_row = |visit: &mut dyn FnMut(usize, Row<'_>)| {
                let mut reader = self.reader();
                (0..self.rows()).for_each(|row| visit(row, reader.row(row)));
            };
            Ok(Columns::new(&for_each_row, (self.rows(), self.width()), self.constant, self.is_sparse()))
        })
    }

    /// Makes the copy by columns if the rows are dense and so short that reading them one by one is mostly overhead.
    pub(crate) fn store_narrow_rows_by_columns(&self) {
        let is_narrow = !self.is_sparse() && self.width() <= MAX_NARROW_WIDTH;
        if is_narrow && self.is_in_memory() && self.stored <= MAX_NARROW_VALUES {
            // Without the memory for it, the rows are read as they are.
            _ = self.by_columns();
        }
    }

    /// This design for one of several problems that are solved at the same time. A copy by columns that one of them makes
    /// is not shared, because the rounding of the others would then depend on timing.
    pub(crate) fn for_one_problem(&self) -> Self {
        let columns = if self.columns.get().is_some() { self.columns.clone() } else { Arc::default() };
        Self { columns, ..self.clone() }
    }

    /// The copy of this design by columns, if it has been made.
    pub(super) fn copy_by_columns(&self) -> Option<&Columns> {
        self.columns.get()
    }

    pub(crate) fn shift(&self) -> &[(u32, f64)] {
        &self.layout.shift
    }

    /// For a model with one output: the vector whose dot product with θ is entry `at` of the unshifted θ that the
    /// user gets.
    pub(crate) fn unshifted_coefficient(&self, at: usize) -> Vec<f64> {
        let mut factors = vec![0.0; self.size()];
        factors[at] = 1.0;
        if at == 0 {
            for &(column, offset) in self.shift() {
                factors[column as usize + 1] = -offset;
            }
        }
        factors
    }

    /// The number of rows on this rank.
    pub(crate) fn rows(&self) -> usize {
        self.x.nrows()
    }

    /// The number of features.
    pub(crate) fn width(&self) -> usize {
        self.subset.as_ref().map_or(self.x.ncols(), |subset| subset.columns.len())
    }

    /// The number of parameters of one output: the intercept and the weights.
    pub(crate) fn size(&self) -> usize {
        self.width() + 1
    }

    pub(crate) fn outputs_of(&self, theta: &[f64]) -> usize {
        theta.len() / self.size()
    }

    pub(crate) fn has_intercept(&self) -> bool {
        self.constant != 0.0
    }

    pub(crate) fn is_sparse(&self) -> bool {
        self.layout.sparse
    }

    /// Checks that there is memory for a design of `x`, and for solvers that work on a total of `outputs` outputs at
    /// once. Sparse rows may be copied without their empty columns, and in a compact form. Rows on disk are never
    /// copied.
    pub(crate) fn require_memory_for(x: &Features<'_>, outputs: usize) -> Result<()> {
        if x.is_spooled() {
            return Ok(());
        }
        let sample = x.stored().div_ceil(x.nrows()) * x.nrows().min(offsets::SAMPLE_ROWS);
        let need = MemoryEstimate::per_row((SCORE_VECTORS + 4) * outputs + 4)
            .per_column(PARAMETER_VECTORS * outputs + 4);
        need.copies(3 * usize::from(x.is_sparse())).plus(sample).require("the fit", x)
    }

    /// The approximate number of `f64` values that a solver with this many `outputs` holds at once.
    pub(crate) fn working_memory(&self, outputs: usize) -> usize {
        (PARAMETER_VECTORS * self.size() + SCORE_VECTORS * self.rows()).saturating_mul(outputs)
    }

    /// Estimated CPU cycles for one product with the design, summed over all ranks.
    pub(crate) fn pass_cycles(&self) -> f64 {
        let value = if self.is_sparse() { cycles::PASS_SPARSE_VALUE } else { cycles::PASS_DENSE_VALUE };
        value * self.rank_info.all_stored + cycles::PASS_ROW * self.all_rows()
    }

    /// Estimated CPU cycles to form and factor XᵀDX from the given `fraction` of the rows.
    pub(crate) fn factor_cycles(&self, fraction: f64) -> f64 {
        let rows = self.all_rows();
        let size = self.size() as f64;
        let products = if self.is_sparse() {
            cycles::GRAM_SPARSE_PAIR * self.rank_info.all_stored.powi(2) / rows
        } else {
            cycles::GRAM_DENSE_ENTRY * rows * size * size
        };
        fraction * products + cycles::CHOLESKY_CUBE * size.powi(3) + cycles::CHOLESKY_ENTRY * size * size
    }

    /// Whether forming and factoring the Hessian costs over [`WIDE_PASSES`] passes. If so, Hessian-free methods go
    /// first.
    pub(crate) fn is_wide(&self) -> bool {
        self.factor_cycles(CURVED_FRACTION) > WIDE_PASSES * self.pass_cycles()
    }

    pub(crate) fn reader(&self) -> Reader<'_> {
        Reader {
            x: &self.x,
            rows: self.x.reader(),
            plain: self.subset.is_none() && self.shift().is_empty(),
            layout: &self.layout,
            subset: self.subset.as_ref(),
            columns: Vec::new(),
            values: Vec::new(),
            offsets: Vec::new(),
        }
    }

    fn sample_squares(&self) -> Vec<f64> {
        let mut reader = self.reader();
        let square = |row| {
            let values = reader.row(row).values;
            dot(values, values)
        };
        evenly_spaced(self.rows(), SAMPLE_ROWS).map(square).collect()
    }

    /// The mean of ‖x‖² over a sample of the rows.
    pub(crate) fn mean_square(&self) -> f64 {
        let squares = self.sample_squares();
        squares.iter().map(|square| square / squares.len() as f64).sum()
    }

    /// The median ‖x‖² over the non-zero rows of a sample, or 1 if there are none. Unlike the mean, it is robust to
    /// outliers.
    pub(crate) fn typical_square(&self) -> f64 {
        let mut squares = self.sample_squares();
        squares.retain(|&square| square > 0.0);
        median(&mut squares).unwrap_or(1.0)
    }

    /// Whether some row's ‖x‖² exceeds `factor` times the lower quartile of ‖x‖² over the non-zero rows of a sample.
    pub(crate) fn has_outliers(&self, factor: f64) -> bool {
        let squares = ascending(
            self.sample_squares().into_iter().filter(|&square| square > 0.0).map(|square| (square, 1.0)),
        );
        let limit = factor * quantile(&squares, 0.25).unwrap_or(1.0);
        let mut reader = self.reader();
        (0..self.rows()).any(|row| {
            let values = reader.row(row).values;
            dot(values, values) > limit
        })
    }

    /// Converts `theta` for the shifted rows into θ for the rows as the user gave them.
    pub(crate) fn unshifted(&self, theta: &[f64]) -> Vec<f64> {
        self.add_shift(theta, -1.0)
    }

    /// Converts `theta` for the rows as the user gave them into θ for the shifted rows.
    pub(crate) fn shifted(&self, theta: &[f64]) -> Vec<f64> {
        self.add_shift(theta, 1.0)
    }

    /// `theta` with the rounding error that its intercepts get when they are unshifted for the user.
    pub(crate) fn as_stated(&self, theta: &[f64]) -> Vec<f64> {
        self.shifted(&self.unshifted(theta))
    }

    /// Adds `sign` · w·shift to each intercept, with one rounding at the end.
    fn add_shift(&self, theta: &[f64], sign: f64) -> Vec<f64> {
        let k = self.outputs_of(theta);
        let mut result = theta.to_vec();
        for (output, intercept) in result[..k].iter_mut().enumerate() {
            let mut sum = DoubleDouble::default();
            sum.add_product(1.0, *intercept);
            for &(column, offset) in self.shift() {
                sum.add_product(sign * theta[(column as usize + 1) * k + output], offset);
            }
            *intercept = sum.value();
        }
        result
    }
}

/// Reads the features of one row of a [`Design`] at a time, with the shift and the column subset applied.
pub(crate) struct Reader<'a> {
    x: &'a Features<'a>,
    rows: RowReader<'a>,
    /// Whether rows are returned as they are stored, because there is no shift or subset.
    plain: bool,
    layout: &'a Layout,
    subset: Option<&'a Subset>,
    columns: Vec<u32>,
    values: Vec<f64>,
    /// For dense rows, the shift of every column. It is filled on first use.
    offsets: Vec<f64>,
}

impl Reader<'_> {
    #[inline(always)]
    pub(crate) fn row(&mut self, index: usize) -> Row<'_> {
        if self.plain {
            self.rows.row(index)
        } else if self.layout.sparse {
            self.altered_sparse(index)
        } else {
            self.altered_dense(index)
        }
    }

    /// Prefetches the row at `index` into the CPU cache.
    #[inline(always)]
    pub(crate) fn prefetch(&self, index: usize) {
        self.x.prefetch(index);
    }

    #[inline(never)]
    fn altered_sparse(&mut self, index: usize) -> Row<'_> {
        let Self { rows, layout, subset, columns, values, .. } = self;
        let row = rows.row(index);
        if let (None, Some(stored)) = (&subset, row.columns) {
            // A column with an offset is seldom 0, so most rows have an entry for each shifted column already.
            values.clear();
            values.extend_from_slice(row.values);
            let subtract = |&(column, offset): &(u32, f64)| {
                stored.binary_search(&column).map(|at| values[at] -= offset).is_ok()
            };
            if layout.shift.iter().all(subtract) {
                return Row { columns: Some(stored), values };
            }
        }
        let max_entries = row.values.len() + layout.shift.len() + 1;
        columns.resize(max_entries, 0);
        values.resize(max_entries, 0.0);
        let mut count = 0;
        layout.for_each_shifted(row, |column, value| {
            // An unused entry is written too, and then overwritten, which spares a branch.
            let position = subset.map_or(column as u32, |subset| subset.positions[column]);
            columns[count] = position;
            values[count] = value;
            count += usize::from(position != UNUSED);
        });
        Row { columns: Some(&columns[..count]), values: &values[..count] }
    }

    #[inline(never)]
    fn altered_dense(&mut self, index: usize) -> Row<'_> {
        let Self { rows, layout, subset, values, offsets, .. } = self;
        let row = rows.row(index).values;
        if let Some(Subset { columns, shift, .. }) = subset {
            values.resize(columns.len(), 0.0);
            gather(values, row, columns);
            shift.iter().for_each(|&(position, offset)| values[position] -= offset);
        } else {
            if offsets.is_empty() {
                offsets.resize(row.len(), 0.0);
                values.resize(row.len(), 0.0);
                layout.shift.iter().for_each(|&(column, offset)| offsets[column as usize] = offset);
            }
            dispatch!(
                |_simd| for (out, (value, offset)) in values.iter_mut().zip(row.iter().zip(&*offsets)) {
                    *out = value - offset;
                }
            );
        }
        Row { columns: None, values }
    }
}

/// This rank's communicator, and the totals over all ranks from which every rank chooses the same method.
#[derive(Clone, Copy)]
pub(super) struct RankInfo<'a> {
    pub(super) communicator: &'a Communicator<'a>,
    /// Whether this rank has any training rows. If not, the design has one placeholder row.
    pub(super) has_rows: bool,
    pub(super) all_rows: f64,
    pub all_stored: f64,
}

impl RankInfo<'_> {
    pub(super) fn whole(rows: usize, stored: usize) -> Self {
        Self { communicator: &ALONE, has_rows: true, all_rows: rows as f64, all_stored: stored as f64 }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;
    use crate::linalg::{CsrMatrix, features::AsFeatures};

    #[test]
    fn a_sparse_row_is_shifted_whichever_entries_it_stores() {
        let x = array![[5.0, 1.0, 9.0], [4.0, 0.0, 8.0], [5.0, 1.0, 0.0], [0.0, 2.0, 7.0], [0.0, 0.0, 0.0]];
        let (sparse, monitor) = (CsrMatrix::from_dense(&x).unwrap(), Monitor::default());
        let design = Design::with_shift(sparse.as_features(), true, vec![(0, 4.0), (2, 8.0)], &monitor);
        let mut reader = design.reader();
        for (index, expected) in (x.clone() - array![4.0, 0.0, 8.0]).outer_iter().enumerate() {
            assert_eq!(reader.row(index).dense(3, &mut Vec::new()), expected.to_vec());
        }
    }
}
