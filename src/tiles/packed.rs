//! The copy of the rows that tile products read: shifted, in one precision, dense or sparse.
//!
//! Distances do not change when every row is shifted, and a shift by the columns' medians does two
//! jobs. It removes the offsets that would cancel in ‖a‖² + ‖b‖² − 2a·b, and it turns a column that
//! mostly has one value, such as a standardised indicator, back into zeros that can be skipped.

use crate::{
    linalg::{CsrMatrix, Row, features::Features},
    numeric::{
        cycles,
        quantile::column_medians,
        simd::{Real, dispatch},
        vector::{dot, evenly_spaced},
    },
    util::parallel::InParallel,
};

/// The number of rows sampled to estimate the columns' medians and the density.
const SAMPLE_ROWS: usize = 63;
/// With few rows and many columns, the sample shrinks to this. The medians would otherwise cost more than the kernel.
const MIN_SAMPLE_ROWS: usize = 15;
/// The number of rows that one parallel task packs in the dense layout.
const TASK_ROWS: usize = 512;
/// The number of rows that one parallel task packs in the sparse layout.
const SPARSE_TASK_ROWS: usize = 2048;
/// Below this fraction of non-zero entries, the sparse tile is faster than the dense one.
const SPARSE_DENSITY: f64 = 0.4;
/// The γ‖x‖² past which ‖a‖² + ‖b‖² − 2a·b loses too many digits, in either precision.
pub(crate) const CANCELLATION_LIMIT: f64 = 1e4;

/// How rows are to be packed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Layout {
    /// The vector subtracted from each row, as `(column, value)` pairs of its non-zero entries, by ascending column.
    pub shift: Vec<(u32, f64)>,
    pub sparse: bool,
}

impl Layout {
    /// The number of 8-byte values that [`Self::of`] allocates: the entries of a sample, in a list that grows by
    /// doubling and is then sorted.
    pub(crate) fn working_memory(x: &Features<'_>) -> usize {
        6 * x.stored().div_ceil(x.nrows().max(1)) * x.nrows().min(SAMPLE_ROWS)
    }

    /// Chooses the layout for `x`, with a shift by the columns' medians if `centre` is set. It depends only on the
    /// values, so dense and sparse storage of one matrix give the same model.
    pub(crate) fn of(x: &Features<'_>, centre: bool) -> Self {
        let is_wide = x.ncols() > x.nrows();
        let sample = evenly_spaced(
            x.nrows(),
            if is_wide { ((x.nrows() / 8) | 1).clamp(MIN_SAMPLE_ROWS, SAMPLE_ROWS) } else { SAMPLE_ROWS },
        );
        let count = sample.clone().count();
        let mut reader = x.reader();
        if !x.is_sparse() {
            let mut values = Vec::with_capacity(count * x.ncols());
            sample.for_each(|row| values.extend_from_slice(reader.row(row).values));
            return Self::of_dense_sample(&values, x.ncols(), centre);
        }
        let mut entries = Vec::new();
        for row in sample {
            entries.extend(reader.row(row).iter().filter(|entry| entry.1 != 0.0));
        }
        entries.sort_by_key(|entry| entry.0);
        let mut shift = Vec::new();
        let mut kept = 0;
        let mut values = Vec::new();
        for column in entries.chunk_by(|a, b| a.0 == b.0) {
            values.clear();
            values.extend(column.iter().map(|entry| entry.1));
            values.resize(count, 0.0);
            let median =
                if centre { *values.select_nth_unstable_by(count / 2, f64::total_cmp).1 } else { 0.0 };
            kept += values.iter().filter(|&&value| value != median).count();
            if median != 0.0 {
                shift.push((column[0].0 as u32, median));
            }
        }
        Self { shift, sparse: (kept as f64) < SPARSE_DENSITY * (count * x.ncols()) as f64 }
    }

    /// Chooses the layout from the row-major `values` of a sample with this `width`.
    fn of_dense_sample(values: &[f64], width: usize, centre: bool) -> Self {
        let medians =
            if centre && !values.is_empty() { column_medians(values, width) } else { vec![0.0; width] };
        let differing =
            |row: &[f64]| row.iter().zip(&medians).filter(|(value, median)| value != median).count();
        let kept: usize = values.chunks(width.max(1)).map(differing).sum();
        let shift = (0..).zip(medians).filter(|entry| entry.1 != 0.0).collect();
        Self { shift, sparse: (kept as f64) < SPARSE_DENSITY * values.len() as f64 }
    }

    /// Visits the entries of `row` − shift that are not zero, by ascending column.
    #[inline(always)]
    pub(crate) fn for_each_shifted(&self, row: Row<'_>, mut visit: impl FnMut(usize, f64)) {
        let mut shift = &self.shift[..];
        row.for_each(|column, mut value| {
            while let [(at, amount), rest @ ..] = shift
                && *at as usize <= column
            {
                if *at as usize == column {
                    value -= amount
                } else {
                    visit(*at as usize, -amount)
                }
                shift = rest;
            }
            if value != 0.0 {
                visit(column, value);
            }
        });
        shift.iter().for_each(|&(at, amount)| visit(at as usize, -amount));
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Values<T> {
    /// Row-major.
    Dense(Vec<T>),
    Sparse(CsrMatrix<T>),
}

#[derive(Clone, Debug)]
pub(crate) struct Packed<T> {
    pub width: usize,
    pub values: Values<T>,
    /// ‖row‖² of each shifted row.
    pub squares: Vec<f64>,
    /// Whether the rows are sparse, and every dot product of two of them is their number of common columns, below 256.
    pub are_indicators: bool,
}

impl<T: Real> Packed<T> {
    pub(crate) fn new(x: &Features<'_>, layout: &Layout) -> Self {
        let mut squares = vec![0.0; x.nrows()];
        let values = if layout.sparse {
            Values::Sparse(pack_sparse(x, layout, &mut squares))
        } else {
            Values::Dense(pack_dense(x, layout, &mut squares))
        };
        let are_indicators = matches!(&values, Values::Sparse(x) if are_indicators(x));
        Self { width: x.ncols(), values, squares, are_indicators }
    }

    pub(crate) fn is_sparse(&self) -> bool {
        matches!(self.values, Values::Sparse(_))
    }

    /// The maximum number of terms in a dot product with `row`.
    pub(crate) fn terms(&self, row: usize) -> usize {
        match &self.values {
            Values::Dense(_) => self.width,
            Values::Sparse(x) => x.row(row).0.len(),
        }
    }

    /// The cost of one dot product of two rows, as an equivalent number of dense columns.
    pub(crate) fn product_columns(&self) -> f64 {
        match &self.values {
            Values::Dense(_) => self.width as f64,
            Values::Sparse(x) => {
                cycles::TILE_SPARSE_COLUMNS * x.values().len() as f64 / x.nrows().max(1) as f64
            }
        }
    }
}

impl Packed<f64> {
    pub(crate) fn to_single(&self) -> Packed<f32> {
        let values = match &self.values {
            Values::Dense(values) => Values::Dense(values.iter().map(|&value| value as f32).collect()),
            Values::Sparse(x) => {
                let mut single = CsrMatrix::with_capacity(x.ncols(), x.values().len());
                for (columns, values) in (0..x.nrows()).map(|row| x.row(row)) {
                    single.push_row(
                        columns.iter().zip(values).map(|(&column, &value)| (column as usize, value as f32)),
                    );
                }
                Values::Sparse(single)
            }
        };
        Packed {
            width: self.width,
            values,
            squares: self.squares.clone(),
            are_indicators: self.are_indicators,
        }
    }
}

/// Whether all entries of each column are 1 or all are −1, as those of a shifted indicator are, and no row has over 255.
fn are_indicators<T: Real>(x: &CsrMatrix<T>) -> bool {
    let is_short = |[start, end]: &[usize; 2]| end - start <= usize::from(u8::MAX);
    if !(x.values().iter().all(|value| value.wide().abs() == 1.0)
        && x.row_starts().array_windows().all(is_short))
    {
        return false;
    }
    let mut signs = vec![0u8; x.ncols()];
    x.columns()
        .iter()
        .zip(x.values())
        .for_each(|(&column, &value)| signs[column as usize] |= 1 << u8::from(value > T::ZERO));
    !signs.contains(&0b11)
}

/// The values that a row of zeros has after the shift.
fn shifted_zeros(width: usize, layout: &Layout) -> Vec<f64> {
    let mut zeros = vec![0.0; width];
    layout.shift.iter().for_each(|&(column, amount)| zeros[column as usize] = -amount);
    zeros
}

fn pack_sparse<T: Real>(x: &Features<'_>, layout: &Layout, squares: &mut [f64]) -> CsrMatrix<T> {
    let zeros = if x.is_sparse() { Vec::new() } else { shifted_zeros(x.ncols(), layout) };
    let parts = squares.chunks_mut(SPARSE_TASK_ROWS).enumerate().in_parallel();
    let parts =
        parts.map(|(part, squares)| pack_sparse_part(x, part * SPARSE_TASK_ROWS, layout, &zeros, squares));
    CsrMatrix::stacked(x.ncols(), parts)
}

/// Packs one row of `x` for each entry of `squares`, starting at row `first`, and writes each ‖row‖² there.
fn pack_sparse_part<T: Real>(
    x: &Features<'_>,
    first: usize,
    layout: &Layout,
    zeros: &[f64],
    squares: &mut [f64],
) -> CsrMatrix<T> {
    let mut matrix = CsrMatrix::with_capacity(x.ncols(), 0);
    let mut reader = x.reader();
    let mut entries = Vec::new();
    for (row, square) in (first..).zip(squares) {
        let row = reader.row(row);
        entries.resize(entries.len().max(row.values.len() + layout.shift.len() + 1), (0, 0.0));
        let mut count = 0;
        // Which entries are zero cannot be predicted, so they are dropped without a branch.
        let mut keep = |column: usize, value: f64| {
            entries[count] = (column, value);
            count += usize::from(value != 0.0);
        };
        if row.columns.is_some() {
            layout.for_each_shifted(row, keep);
        } else {
            row.values
                .iter()
                .zip(zeros)
                .enumerate()
                .for_each(|(column, (value, zero))| keep(column, value + zero));
        }
        matrix.push_row(entries[..count].iter().map(|&(column, value)| (column, T::of(value))));
        *square = entries[..count].iter().map(|entry| entry.1 * entry.1).sum();
    }
    matrix
}

fn pack_dense<T: Real>(x: &Features<'_>, layout: &Layout, squares: &mut [f64]) -> Vec<T> {
    let zeros = shifted_zeros(x.ncols(), layout);
    let mut values = vec![T::ZERO; x.nrows() * x.ncols()];
    let tasks = values.chunks_mut(TASK_ROWS * x.ncols()).zip(squares.chunks_mut(TASK_ROWS)).enumerate();
    tasks.in_parallel().for_each_init(
        || (x.reader(), zeros.clone()),
        |(reader, shifted), (task, (values, squares))| {
            for (row, (out, square)) in (task * TASK_ROWS..).zip(values.chunks_mut(x.ncols()).zip(squares)) {
                shifted.copy_from_slice(&zeros);
                dispatch!(|simd| {
                    reader.row(row).add_to(simd, 1.0, shifted);
                    out.iter_mut().zip(&*shifted).for_each(|(out, &value)| *out = T::of(value));
                });
                *square = dot(shifted, shifted);
            }
        },
    );
    values
}
