//! Copies features into the layout in which passes over the rows are fastest.

use ndarray::{ArrayView1, ArrayView2};

use super::{
    CsrMatrix, Matrix,
    features::{AsFeatures, Features},
    need::MemoryEstimate,
    storage::Storage,
};
use crate::{
    numeric::{simd::Real, vector::evenly_spaced},
    util::{pages::Pages, parallel::InParallel},
};

/// The number of values from which the density of a dense array is estimated.
const SAMPLE_VALUES: usize = 4096;
/// The density is estimated from at least this many rows, since rows differ.
const MIN_SAMPLE_ROWS: usize = 7;
/// A dense array is copied as sparse rows if at most this fraction of its values is not 0. By the costs in
/// `numeric/cycles.rs`, both a pass and a Hessian are then cheaper.
const MAX_SPARSE_DENSITY: f64 = 0.15;
/// Sparse rows are copied as dense ones if at least this fraction of their values is stored. Both a pass and a Hessian
/// are then cheaper, and the copy is at most a third larger.
const MIN_DENSE_DENSITY: f64 = 0.5;
/// Narrower rows are not made sparse, because their cost is mostly the overhead of each row.
const MIN_SPARSE_WIDTH: usize = 32;
/// The number of rows that one parallel task makes sparse.
const TASK_ROWS: usize = 1024;
/// The number of values that are tested for zeros at once: one cache line.
const GROUP: usize = 8;
/// The number of rows that are gathered together from a strided array. Each column is then read in runs that are long
/// enough to be prefetched.
const GATHERED_ROWS: usize = 64;
/// The number of columns that are gathered together from a strided array. With [`GATHERED_ROWS`], they stay in the L1
/// cache.
const GATHERED_COLUMNS: usize = 16;
/// A copy of this size gets huge pages. The allocator would give it fresh small ones, which cost more than the copying.
const MIN_MAPPED_BYTES: usize = 16 << 20;

/// A copy of features that lasts for one fit.
pub(crate) enum WorkingCopy {
    Matrix(Matrix),
    /// Row-major values, and their numbers of rows and columns.
    Mapped(Pages, (usize, usize)),
}

impl AsFeatures for WorkingCopy {
    fn as_features(&self) -> Features<'_> {
        match self {
            Self::Matrix(matrix) => matrix.as_features(),
            Self::Mapped(pages, shape) => Features::borrowed(Storage::Dense64(
                ArrayView2::from_shape(*shape, pages.values()).expect("the mapping holds all values"),
            )),
        }
    }
}

impl Features<'_> {
    /// Whether this is a dense array whose rows are not contiguous, such as a column-major one.
    pub(crate) fn is_strided(&self) -> bool {
        match self.storage() {
            Storage::Dense64(x) => x.ncols() > 1 && x.strides()[1] != 1,
            Storage::Dense32(x) => x.ncols() > 1 && x.strides()[1] != 1,
            _ => false,
        }
    }

    /// Writes the values in the given `rows` and `columns` to `out`, until either ends. Each row starts `stride` values
    /// after the one before.
    pub(crate) fn gather<T: Real>(
        &self,
        rows: impl Iterator<Item = usize>,
        columns: &[usize],
        out: &mut [T],
        stride: usize,
    ) {
        fn copy<S: Copy + Into<f64>, T: Real>(
            row: ArrayView1<'_, S>,
            columns: &[usize],
            is_run: bool,
            out: &mut [T],
        ) {
            let out = out.iter_mut();
            match row.to_slice() {
                Some(row) if is_run => out
                    .zip(&row[columns[0]..][..columns.len()])
                    .for_each(|(out, &value)| *out = T::of(value.into())),
                Some(row) => out.zip(columns).for_each(|(out, &column)| *out = T::of(row[column].into())),
                None => out.zip(columns).for_each(|(out, &column)| *out = T::of(row[column].into())),
            }
        }
        let is_run = !columns.is_empty() && columns.array_windows().all(|[a, b]| a + 1 == *b);
        let storage = self.storage();
        for (out, row) in out.chunks_mut(stride).zip(rows) {
            match storage {
                Storage::Dense64(x) => copy(x.row(self.storage_row(row)), columns, is_run, out),
                Storage::Dense32(x) => copy(x.row(self.storage_row(row)), columns, is_run, out),
                _ => {
                    out.iter_mut().zip(columns).for_each(|(out, &column)| *out = T::of(self.get(row, column)))
                }
            }
        }
    }

    /// Writes a row-major copy of a strided array to `out`, block by block.
    pub(super) fn gather_all(&self, out: &mut [f64]) {
        let width = self.ncols();
        let columns = Vec::from_iter(0..width);
        out.chunks_mut(GATHERED_ROWS * width).enumerate().in_parallel().for_each(|(band, out)| {
            for columns in columns.chunks(GATHERED_COLUMNS) {
                self.gather(band * GATHERED_ROWS.., columns, &mut out[columns[0]..], width);
            }
        });
    }

    /// A row-major copy, if these are strided and there is memory for it.
    pub(crate) fn contiguous_copy(&self) -> Option<WorkingCopy> {
        let bytes = self.stored().saturating_mul(size_of::<f64>());
        if !(self.is_strided() && self.has_memory_for(self.stored())) {
            return None;
        } else if bytes < MIN_MAPPED_BYTES {
            return Some(WorkingCopy::Matrix(self.to_dense().into()));
        }
        let mut pages = Pages::new(bytes)?;
        self.gather_all(&mut pages.values_mut()[..self.stored()]);
        Some(WorkingCopy::Mapped(pages, (self.nrows(), self.ncols())))
    }

    /// A copy in the layout that suits the real density of the values, unless they have it already or memory is short.
    pub(crate) fn copy_in_best_layout(&self) -> Option<WorkingCopy> {
        let cells = self.nrows().saturating_mul(self.ncols());
        if self.is_sparse() {
            let is_dense = self.stored() as f64 >= MIN_DENSE_DENSITY * cells as f64;
            return (is_dense && self.has_memory_for(cells))
                .then(|| WorkingCopy::Matrix(self.to_dense().into()));
        }
        if self.ncols() >= MIN_SPARSE_WIDTH
            && self.sample_density() <= MAX_SPARSE_DENSITY
            && self.has_memory_for(cells)
            && let Some(copy) = self.sparse_copy()
        {
            return Some(WorkingCopy::Matrix(copy.into()));
        }
        self.contiguous_copy()
    }

    /// Whether there is memory for a copy of this many `values`, and for a fit beside it. A copy only saves time, so it
    /// must not be what makes a fit fail.
    fn has_memory_for(&self, values: usize) -> bool {
        MemoryEstimate::per_row(32)
            .per_column(32)
            .plus(values.saturating_mul(2))
            .require("a copy", self)
            .is_ok()
    }

    fn sample_density(&self) -> f64 {
        let mut reader = self.reader();
        let rows = evenly_spaced(self.nrows(), (SAMPLE_VALUES / self.ncols()).max(MIN_SAMPLE_ROWS));
        let cells = rows.clone().count() * self.ncols();
        let non_zeros = |row| reader.row(row).values.iter().filter(|&&value| value != 0.0).count();
        rows.map(non_zeros).sum::<usize>() as f64 / cells as f64
    }

    /// The dense rows as sparse ones, or `None` if some are far denser than the sample was.
    fn sparse_copy(&self) -> Option<CsrMatrix> {
        let width = self.ncols();
        let all = Vec::from_iter(0..width);
        let part = |first: usize| {
            let rows = first..self.nrows().min(first + TASK_ROWS);
            let max_entries = (2.0 * MAX_SPARSE_DENSITY * (rows.len() * width) as f64) as usize + width;
            let mut part = CsrMatrix::with_capacity(width, 0);
            let (mut reader, mut band) = (self.reader(), Vec::new());
            for start in rows.clone().step_by(GATHERED_ROWS) {
                let end = rows.end.min(start + GATHERED_ROWS);
                if self.is_strided() {
                    band.resize((end - start) * width, 0.0);
                    all.chunks(GATHERED_COLUMNS)
                        .for_each(|some| self.gather(start.., some, &mut band[some[0]..], width));
                    band.chunks(width).for_each(|values| push_non_zeros(&mut part, values));
                } else {
                    (start..end).for_each(|row| push_non_zeros(&mut part, reader.row(row).values));
                }
                if part.values().len() > max_entries {
                    return Err(());
                }
            }
            Ok(part)
        };
        let parts = (0..self.nrows()).step_by(TASK_ROWS).in_parallel().try_map(part).ok()?;
        Some(CsrMatrix::stacked(width, parts))
    }
}

/// Appends a row with those of the dense `values` that are not 0.
fn push_non_zeros(matrix: &mut CsrMatrix, values: &[f64]) {
    let mut push = |first: usize, values: &[f64]| {
        let mut marks = values.iter().rev().fold(0u32, |marks, &value| marks << 1 | u32::from(value != 0.0));
        while marks != 0 {
            let at = marks.trailing_zeros() as usize;
            matrix.push(first + at, values[at]);
            marks &= marks - 1;
        }
    };
    let (groups, last) = values.as_chunks::<GROUP>();
    for (index, group) in groups.iter().enumerate() {
        if group.iter().fold(0, |bits, value| bits | value.to_bits()) != 0 {
            push(index * GROUP, group);
        }
    }
    push(values.len() - last.len(), last);
    matrix.end_row();
}

#[cfg(test)]
mod tests {
    use super::*;
    use ndarray::Array2;

    #[test]
    fn a_copy_has_the_same_values_in_the_layout_that_suits_them() {
        for (period, is_sparse) in [(1, false), (11, true)] {
            let value = |(row, column): (usize, usize)| {
                f64::from((row + column) % period == 0) * (1 + row * column) as f64
            };
            let x = Array2::from_shape_fn((TASK_ROWS + 70, 37), value);
            let by_columns = x.t().as_standard_layout().into_owned().reversed_axes();
            let (single, sparse) =
                (by_columns.mapv(|value| value as f32), CsrMatrix::from_dense(&x).unwrap());
            let rows = Vec::from_iter((3..x.nrows()).rev());
            for (form, is_best) in [
                (x.as_features(), !is_sparse),
                (by_columns.as_features(), false),
                (single.as_features(), false),
                (sparse.as_features(), is_sparse),
            ] {
                let copy = form.select(&rows).copy_in_best_layout();
                assert_eq!(copy.is_none(), is_best);
                if let Some(copy) = copy {
                    assert_eq!(copy.as_features().is_sparse(), is_sparse);
                    assert_eq!(copy.as_features().to_dense(), x.select(ndarray::Axis(0), &rows));
                }
            }
        }
    }
}
