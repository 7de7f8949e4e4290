//! A matrix stored column by column. Coordinate descent needs that, and a product with a sparse vector then reads only
//! the columns that it uses.

use std::ops::Range;

use faer::MatRef;

use crate::{
    linalg::Row,
    numeric::{
        gemm::add_product_with,
        partial_sums::{added, part_count, reduce_parts},
        simd::dispatch,
        vector::{add_all, add_scaled, dot, dot_with},
    },
    util::parallel::InParallel,
};

/// The number of dense rows that are transposed together. Each column then gets whole cache lines.
const BAND_ROWS: usize = 32;
/// The number of rows of dense columns in one product, so that their scores stay in the L1 cache.
const BLOCK_ROWS: usize = 2048;

/// A function that calls its argument with each row of a matrix in turn.
pub(super) type RowVisitor<'a> = &'a dyn Fn(&mut dyn FnMut(usize, Row<'_>));

/// The columns of a design: the constant, followed by the features.
pub(super) struct Columns {
    row_count: usize,
    /// For each column and one more, its start in `values` and in `rows`.
    starts: Vec<[usize; 2]>,
    /// The row of each value, except in dense columns, which have a value for every row.
    rows: Vec<u32>,
    values: Vec<f64>,
    /// What was subtracted from each column.
    pub means: Vec<f64>,
    /// The largest absolute value in each column.
    pub max_magnitudes: Vec<f64>,
    has_intercept: bool,
}

impl Columns {
    /// Copies `count` rows of this `width`, after a column that holds the `constant`. A column that is more than half
    /// full is stored densely, so that it can be centred.
    pub(super) fn new(
        for_each_row: RowVisitor<'_>,
        (count, width): (usize, usize),
        constant: f64,
        is_sparse: bool,
    ) -> Self {
        let mut lengths = vec![if is_sparse { 0 } else { count }; width + 1];
        lengths[0] = count;
        if is_sparse {
            for_each_row(&mut |_, row| row.for_each(|column, _| lengths[column + 1] += 1));
        }
        let mut starts = vec![[0; 2]];
        for (column, &length) in lengths.iter().enumerate() {
            let [values, rows] = starts[column];
            starts.push(if 2 * length > count {
                [values + count, rows]
            } else {
                [values + length, rows + length]
            });
        }
        let mut values = vec![0.0; starts[width + 1][0]];
        let mut rows = vec![0; starts[width + 1][1]];
        values[..count].fill(constant);
        let mut max_magnitudes = vec![0.0; width + 1];
        max_magnitudes[0] = constant;
        let mut filled = vec![0; if is_sparse { width + 1 } else { 0 }];
        let mut band = vec![0.0; if is_sparse { 0 } else { BAND_ROWS.min(count) * width }];
        for_each_row(&mut |index, row| {
            if is_sparse {
                return row.for_each(|column, value| {
                    let ([first, first_row], filled) = (starts[column + 1], &mut filled[column + 1]);
                    if 2 * lengths[column + 1] > count {
                        values[first + index] = value;
                    } else {
                        values[first + *filled] = value;
                        rows[first_row + *filled] = index as u32;
                        *filled += 1;
                    }
                    max_magnitudes[column + 1] = value.abs().max(max_magnitudes[column + 1]);
                });
            }
            let copy = band[index % BAND_ROWS * width..].iter_mut().zip(&mut max_magnitudes[1..]);
            for ((copy, most), &value) in copy.zip(row.values) {
                (*copy, *most) = (value, if value.abs() > *most { value.abs() } else { *most });
            }
            if index % BAND_ROWS == BAND_ROWS - 1 || index + 1 == count {
                for (column, out) in values[count..].chunks_mut(count).enumerate() {
                    let out = &mut out[index / BAND_ROWS * BAND_ROWS..=index];
                    out.iter_mut().enumerate().for_each(|(at, out)| *out = band[at * width + column]);
                }
            }
        });
        Self {
            row_count: count,
            starts,
            rows,
            values,
            means: vec![0.0; width + 1],
            max_magnitudes,
            has_intercept: constant != 0.0,
        }
    }

    pub(super) fn mean_length(&self) -> usize {
        self.values.len() / self.means.len()
    }

    /// The values of `column`, as a vector whose positions are the rows.
    #[inline(always)]
    pub(super) fn column(&self, column: usize) -> Row<'_> {
        let ([first, first_row], [end, end_row]) = (self.starts[column], self.starts[column + 1]);
        let is_sparse = end_row - first_row == end - first;
        Row { columns: is_sparse.then(|| &self.rows[first_row..end_row]), values: &self.values[first..end] }
    }

    #[inline]
    pub(super) fn add_to(&self, column: usize, factor: f64, dense: &mut [f64]) {
        dispatch!(|simd| self.column(column).add_to(simd, factor, dense));
    }

    /// out = X·θ. It reads only the columns that have a weight.
    pub(super) fn multiply(&self, theta: &[f64], out: &mut [f64]) {
        let k = out.len() / self.row_count;
        let used = Vec::from_iter((0..theta.len()).filter(|&at| theta[at] != 0.0));
        if self.is_dense() {
            return self.multiply_dense(theta, &used, out);
        }
        let work = used.iter().map(|at| self.column(at / k).values.len()).sum();
        let sum_part = |part: Range<usize>| {
            let mut sums = vec![0.0; k * self.row_count];
            for &at in &used[part] {
                self.add_to(at / k, theta[at], &mut sums[at % k * self.row_count..][..self.row_count]);
            }
            sums
        };
        let sums = reduce_parts(0..used.len(), part_count(work, 2 * out.len()), &sum_part, &added);
        out.copy_from_slice(&transposed(&sums, self.row_count));
    }

    fn is_dense(&self) -> bool {
        self.values.len() == self.row_count * self.means.len()
    }

    /// The given `rows` of dense columns, as a matrix.
    fn block(&self, rows: Range<usize>) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.values, self.row_count, self.means.len())
            .subrows(rows.start, rows.len())
    }

    /// out = X·θ for dense columns. `used` lists the entries of θ that are not 0.
    fn multiply_dense(&self, theta: &[f64], used: &[usize], out: &mut [f64]) {
        let k = out.len() / self.row_count;
        out.chunks_mut(BLOCK_ROWS * k).enumerate().in_parallel().with_min_len(2).for_each(|(block, out)| {
            let rows = block * BLOCK_ROWS..block * BLOCK_ROWS + out.len() / k;
            let term = |at: usize| (theta[at], &self.column(at / k).values[rows.clone()]);
            out.fill(0.0);
            if k == 1 {
                dispatch!(|simd| add_all(simd, out, used.iter().map(|&at| term(at))));
            } else if used.len() > self.means.len() {
                add_product_with(out, self.block(rows), theta);
            } else {
                let mut sums = out.to_vec();
                for &at in used {
                    add_scaled(&mut sums[at % k * rows.len()..][..rows.len()], term(at).0, term(at).1);
                }
                out.copy_from_slice(&transposed(&sums, rows.len()));
            }
        });
    }

    /// Xᵀ·factors for dense columns, as a sum over blocks of rows.
    fn transposed_dense(&self, factors: &[f64]) -> Vec<f64> {
        let k = factors.len() / self.row_count;
        let sum_part = |part: Range<usize>| {
            let mut sums = vec![0.0; self.means.len() * k];
            for first in part.clone().step_by(BLOCK_ROWS) {
                let rows = first..part.end.min(first + BLOCK_ROWS);
                let factors = &factors[rows.start * k..rows.end * k];
                if k > 1 {
                    add_product_with(&mut sums, self.block(rows).transpose(), factors);
                    continue;
                }
                dispatch!(|simd| for (sum, column) in
                    sums.iter_mut().zip(self.values.chunks_exact(self.row_count))
                {
                    *sum += dot_with(simd, factors, &column[first..]);
                });
            }
            sums
        };
        let parts =
            part_count(self.values.len() * k, 0).min(self.row_count.div_ceil(BLOCK_ROWS).next_power_of_two());
        reduce_parts(0..self.row_count, parts, &sum_part, &added)
    }

    /// Xᵀ·factors, with zeros for all columns but the `chosen` ones if those are given.
    pub(super) fn transposed_product(&self, factors: &[f64], chosen: Option<&[usize]>) -> Vec<f64> {
        let k = factors.len() / self.row_count;
        let is_all = chosen.is_none_or(|chosen| chosen.len() == self.means.len());
        if is_all && self.is_dense() && (k > 1 || self.row_count > BLOCK_ROWS) {
            return self.transposed_dense(factors);
        }
        let factors = transposed(factors, k);
        let count = chosen.map_or(self.means.len(), <[_]>::len);
        let mut sums = vec![0.0; count * k];
        let length = count.div_ceil(part_count(count * k * self.mean_length(), 0)).max(1);
        sums.chunks_mut(length * k).enumerate().in_parallel().for_each(|(part, sums)| {
            dispatch!(|simd| for (sums, at) in sums.chunks_exact_mut(k).zip(part * length..) {
                let column = self.column(chosen.map_or(at, |chosen| chosen[at]));
                for (output, sum) in sums.iter_mut().enumerate() {
                    *sum = column.dot_with(simd, &factors[output * self.row_count..][..self.row_count]);
                }
            });
        });
        let Some(chosen) = chosen else { return sums };
        let mut all = vec![0.0; self.means.len() * k];
        chosen
            .iter()
            .zip(sums.chunks(k))
            .for_each(|(column, sums)| all[column * k..][..k].copy_from_slice(sums));
        all
    }

    /// Copies the given `columns`, with each value multiplied by its row's entry of `factors`. Dense columns are
    /// first centred at their mean under the row `weights`, because their correlation with the intercept would slow
    /// every step.
    pub(super) fn select(&self, columns: &[usize], weights: &[f64], factors: &[f64]) -> Self {
        let total: f64 = weights.iter().sum();
        let length = columns.iter().map(|&column| self.column(column).values.len()).sum();
        let (mut starts, mut means) = (vec![[0; 2]], Vec::with_capacity(columns.len()));
        let (mut rows, mut values) = (Vec::new(), Vec::with_capacity(length));
        for &index in columns {
            let column = self.column(index);
            let is_centred = self.has_intercept && index > 0 && column.columns.is_none() && total > 0.0;
            let mean = if is_centred { dot(column.values, weights) / total } else { 0.0 };
            if let Some(own) = column.columns {
                rows.extend_from_slice(own);
                values
                    .extend(column.values.iter().zip(own).map(|(value, &row)| value * factors[row as usize]));
            } else {
                values
                    .extend(column.values.iter().zip(factors).map(|(value, factor)| (value - mean) * factor));
            }
            means.push(mean);
            starts.push([values.len(), rows.len()]);
        }
        let max_magnitudes = columns.iter().map(|&column| self.max_magnitudes[column]).collect();
        Self { starts, rows, values, means, max_magnitudes, ..*self }
    }
}

/// The transpose of the row-major `values`, which have this `width`.
pub(super) fn transposed(values: &[f64], width: usize) -> Vec<f64> {
    if width == 1 || width == values.len() {
        return values.to_vec();
    }
    let mut out = Vec::with_capacity(values.len());
    (0..width).for_each(|column| out.extend(values.chunks_exact(width).map(|row| row[column])));
    out
}
