//! A matrix stored column by column. Coordinate descent needs that, and a product with a sparse vector then reads only
//! the columns that it uses.

use crate::{
    linalg::Row,
    numeric::{
        partial_sums::{added, part_count, reduce_parts},
        simd::dispatch,
        vector::dot,
    },
    util::parallel::InParallel,
};

/// The number of dense rows that are transposed together. Each column then gets whole cache lines.
const BAND_ROWS: usize = 16;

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
        let mut band = Vec::new();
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
            band.extend_from_slice(row.values);
            for (most, value) in max_magnitudes[1..].iter_mut().zip(row.values) {
                *most = if value.abs() > *most { value.abs() } else { *most };
            }
            if index % BAND_ROWS == BAND_ROWS - 1 || index + 1 == count {
                for (column, out) in values[count..].chunks_mut(count).enumerate() {
                    let out = &mut out[index / BAND_ROWS * BAND_ROWS..=index];
                    out.iter_mut().enumerate().for_each(|(at, out)| *out = band[at * width + column]);
                }
                band.clear();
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
        let work = used.iter().map(|at| self.column(at / k).values.len()).sum();
        let sum_part = |part: std::ops::Range<usize>| {
            let mut sums = vec![0.0; k * self.row_count];
            for &at in &used[part] {
                self.add_to(at / k, theta[at], &mut sums[at % k * self.row_count..][..self.row_count]);
            }
            sums
        };
        let sums = reduce_parts(0..used.len(), part_count(work, 2 * out.len()), &sum_part, &added);
        out.copy_from_slice(&transposed(&sums, self.row_count));
    }

    /// Xᵀ·factors, with zeros for all columns but the `chosen` ones if those are given.
    pub(super) fn transposed_product(&self, factors: &[f64], chosen: Option<&[usize]>) -> Vec<f64> {
        let k = factors.len() / self.row_count;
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
