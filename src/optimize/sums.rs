//! Products with the design matrix, as sums over blocks of rows.

use std::ops::Range;

use super::{
    design::{Design, Reader},
    point::apply_curvature,
};
use crate::{
    numeric::{
        gemm::add_product,
        partial_sums::{added, part_count, reduce_parts},
        simd::dispatch,
        vector::{add_all, add_rows, sparse_dot},
    },
    progress::Work,
    util::parallel::{InParallel, for_each_row},
};

/// The target number of stored values in a block of rows, so that the block is still in the CPU cache when it is read
/// a second time.
const BLOCK_VALUES: usize = 16_384;
/// The minimum number of rows in a block, so that a matrix product is efficient.
const MIN_BLOCK_ROWS: usize = 8;
/// The maximum number of rows in a block, so that there are many parallel tasks.
const MAX_BLOCK_ROWS: usize = 1024;
/// The overhead of allocating and adding one partial sum, in sparse values read for each entry. It limits the
/// number of parts.
const SPARSE_READS_PER_ENTRY: usize = 2;
/// The overhead of allocating and adding one partial sum, in dense values read for each entry.
const DENSE_READS_PER_ENTRY: usize = 8;

/// Picking one value from a dense row takes as long as reading this many in order, which is a cache line.
const DENSE_VALUES_PER_PICK: usize = 8;

/// Multiplies blocks of rows by matrices with a column for each output.
struct Blocks<'a> {
    reader: Reader<'a>,
    constant: f64,
    outputs: usize,
    /// With several outputs, dense rows are copied here for a matrix product.
    dense: Option<Vec<f64>>,
    width: usize,
}

impl Blocks<'_> {
    fn load(&mut self, rows: Range<usize>) {
        if let Some(dense) = &mut self.dense {
            dense.clear();
            for row in rows {
                dense.push(self.constant);
                dense.extend_from_slice(self.reader.row(row).values);
            }
        }
    }

    /// out = X·θ.
    fn multiply(&mut self, rows: Range<usize>, theta: &[f64], out: &mut [f64]) {
        let k = self.outputs;
        let (intercepts, weights) = theta.split_at(k);
        if let Some(dense) = &self.dense {
            out.fill(0.0);
            return add_product(out, dense, self.width + 1, false, theta);
        }
        dispatch!(|simd| for (index, out) in rows.clone().zip(out.chunks_exact_mut(k)) {
            let row = self.reader.row(index);
            if k == 1 {
                out[0] = self.constant * intercepts[0] + row.dot_with(simd, weights);
            } else {
                out.iter_mut().zip(intercepts).for_each(|(out, intercept)| *out = self.constant * intercept);
                let entries = row.values.iter().zip(row.columns.unwrap_or_default());
                add_all(
                    simd,
                    out,
                    entries.map(|(&value, &column)| (value, &weights[column as usize * k..][..k])),
                );
            }
        });
    }

    /// out += Xᵀ·D·X·v, for one output.
    fn add_hessian_product(&mut self, rows: Range<usize>, curvatures: &[f64], v: &[f64], out: &mut [f64]) {
        // Hinge losses have zero curvature on most rows. Listing the others first avoids an unpredictable branch.
        let (mut curved, mut count) = ([0u16; MAX_BLOCK_ROWS], 0);
        for (at, &curvature) in curvatures.iter().enumerate() {
            curved[count] = at as u16;
            count += usize::from(curvature != 0.0);
        }
        let (intercept, weights) = out.split_at_mut(1);
        let mut total = 0.0;
        dispatch!(|simd| for &at in &curved[..count] {
            let row = self.reader.row(rows.start + usize::from(at));
            let factor = curvatures[usize::from(at)] * (self.constant * v[0] + row.dot_with(simd, &v[1..]));
            total += factor;
            row.add_to(simd, factor, weights);
        });
        intercept[0] += self.constant * total;
    }

    /// out += Xᵀ·factors.
    fn add_transposed(&mut self, rows: Range<usize>, factors: &[f64], out: &mut [f64]) {
        let k = self.outputs;
        if let Some(dense) = &self.dense {
            return add_product(out, dense, self.width + 1, true, factors);
        }
        let (intercepts, weights) = out.split_at_mut(k);
        dispatch!(|simd| for (index, factors) in rows.clone().zip(factors.chunks_exact(k)) {
            if k > 1 {
                add_rows(simd, intercepts, [self.constant], [factors]);
                let row = self.reader.row(index);
                for (&value, &column) in row.values.iter().zip(row.columns.unwrap_or_default()) {
                    add_rows(simd, &mut weights[column as usize * k..][..k], [value], [factors]);
                }
            } else if factors[0] != 0.0 {
                intercepts[0] += self.constant * factors[0];
                self.reader.row(index).add_to(simd, factors[0], weights);
            }
        });
    }
}

impl Design<'_> {
    fn blocks(&self, outputs: usize) -> Blocks<'_> {
        let dense = (outputs > 1 && !self.is_sparse()).then(Vec::new);
        Blocks { reader: self.reader(), constant: self.constant, outputs, dense, width: self.width() }
    }

    fn block_rows(&self) -> usize {
        let rows = BLOCK_VALUES as u64 * self.rows() as u64 / self.stored.max(1) as u64;
        (rows as usize).clamp(MIN_BLOCK_ROWS, MAX_BLOCK_ROWS)
    }

    /// Sums `add(blocks, rows, sum)` over the blocks of rows on all ranks, for a sum of `length` numbers.
    fn sum(
        &self,
        outputs: usize,
        length: usize,
        add: impl Fn(&mut Blocks<'_>, Range<usize>, &mut [f64]) + Sync,
    ) -> Vec<f64> {
        let part = |rows: Range<usize>| {
            let mut sum = vec![0.0; length];
            let mut blocks = self.blocks(outputs);
            for first in rows.clone().step_by(self.block_rows()) {
                add(&mut blocks, first..rows.end.min(first + self.block_rows()), &mut sum);
            }
            sum
        };
        let parts = part_count(
            self.stored.saturating_mul(outputs),
            if self.is_sparse() { SPARSE_READS_PER_ENTRY } else { DENSE_READS_PER_ENTRY } * length,
        );
        let mut sum = reduce_parts(0..self.rows(), parts, &part, &added);
        self.total(&mut sum);
        sum
    }

    /// out = X·θ.
    pub(crate) fn multiply(&self, theta: &[f64], out: &mut [f64]) {
        self.monitor.count(Work::RowsRead, self.rows());
        if let Some(columns) = self.copy_by_columns() {
            return columns.multiply(theta, out);
        }
        let outputs = self.outputs_of(theta);
        let size = self.block_rows();
        let used = || (1..theta.len()).filter(|&at| theta[at] != 0.0);
        if outputs == 1 && !self.is_sparse() && used().count() * DENSE_VALUES_PER_PICK < self.width() {
            let (positions, weights): (Vec<u32>, Vec<f64>) =
                used().map(|at| (at as u32 - 1, theta[at])).unzip();
            let score = |reader: &mut Reader<'_>, row, out: &mut [f64]| {
                out[0] = self.constant * theta[0] + sparse_dot(&positions, &weights, reader.row(row).values);
            };
            return for_each_row(out, 1, 2 * size, || self.reader(), score);
        }
        out.chunks_mut(size * outputs).enumerate().in_parallel().with_min_len(2).for_each_init(
            || self.blocks(outputs),
            |blocks, (at, out)| {
                let rows = at * size..at * size + out.len() / outputs;
                blocks.load(rows.clone());
                blocks.multiply(rows, theta, out);
            },
        );
    }

    /// X·θ.
    pub(crate) fn scores(&self, theta: &[f64]) -> Vec<f64> {
        let (intercepts, weights) = theta.split_at(self.outputs_of(theta));
        if weights.iter().all(|&weight| weight == 0.0) {
            let row: Vec<f64> = intercepts.iter().map(|intercept| self.constant * intercept).collect();
            return row.repeat(self.rows());
        }
        let mut scores = vec![0.0; self.rows() * intercepts.len()];
        self.multiply(theta, &mut scores);
        scores
    }

    /// |X|·|θ|: the scale of each score's rounding error.
    pub(crate) fn score_magnitudes(&self, theta: &[f64]) -> Vec<f64> {
        let k = self.outputs_of(theta);
        let mut magnitudes = vec![0.0; self.rows() * k];
        for_each_row(
            &mut magnitudes,
            k,
            self.block_rows(),
            || self.reader(),
            |reader, row, out| {
                let features = reader.row(row).iter().map(|(column, value)| (column + 1, value));
                for (position, value) in [(0, self.constant)].into_iter().chain(features) {
                    out.iter_mut()
                        .zip(&theta[position * k..])
                        .for_each(|(out, theta)| *out += (value * theta).abs());
                }
            },
        );
        magnitudes
    }

    /// Xᵀ·factors.
    pub(crate) fn transposed(&self, factors: &[f64]) -> Vec<f64> {
        self.monitor.count(Work::RowsRead, self.rows());
        if let Some(columns) = self.copy_by_columns() {
            return columns.transposed_product(factors, None);
        }
        let k = factors.len() / self.rows();
        self.sum(k, self.size() * k, |blocks, rows, sum| {
            blocks.load(rows.clone());
            blocks.add_transposed(rows.clone(), &factors[rows.start * k..rows.end * k], sum);
        })
    }

    /// Xᵀ·D·X·v, reading each row once.
    pub(crate) fn hessian_product(&self, curvatures: &[f64], v: &[f64]) -> Vec<f64> {
        let k = curvatures.len() / self.rows();
        if let Some(columns) = self.copy_by_columns() {
            let mut along = vec![0.0; curvatures.len()];
            columns.multiply(v, &mut along);
            apply_curvature(k, curvatures, &mut along);
            return columns.transposed_product(&along, None);
        }
        self.sum(k, v.len(), |blocks, rows, sum| {
            let curvatures = &curvatures[rows.start * k..rows.end * k];
            if k == 1 {
                return blocks.add_hessian_product(rows, curvatures, v, sum);
            }
            let mut along = vec![0.0; rows.len() * k];
            blocks.load(rows.clone());
            blocks.multiply(rows.clone(), v, &mut along);
            apply_curvature(k, curvatures, &mut along);
            blocks.add_transposed(rows, &along, sum);
        })
    }

    /// The diagonal of Xᵀ·diag(weights)·X, for each column of `weights`.
    pub(crate) fn diagonal(&self, weights: &[f64]) -> Vec<f64> {
        self.transposed_map(weights, |value| value * value)
    }

    /// |X|ᵀ·|factors|: the scale of the rounding error of [`Self::transposed`].
    pub(super) fn transposed_magnitudes(&self, factors: &[f64]) -> Vec<f64> {
        self.transposed_map(&factors.iter().map(|factor| factor.abs()).collect::<Vec<_>>(), f64::abs)
    }

    /// map(X)ᵀ·weights, where `map` is applied to each feature value and must map 0 to 0.
    pub(crate) fn transposed_map(&self, weights: &[f64], map: impl Fn(f64) -> f64 + Sync) -> Vec<f64> {
        self.monitor.count(Work::RowsRead, self.rows());
        let k = weights.len() / self.rows();
        self.sum(k, self.size() * k, |blocks, rows, sum| {
            dispatch!(|simd| for index in rows.clone() {
                let weights = &weights[index * k..][..k];
                add_rows(simd, &mut sum[..k], [self.constant], [weights]);
                let row = blocks.reader.row(index);
                if k == 1 {
                    let sum = &mut sum[1..];
                    row.for_each(|column, value| sum[column] += weights[0] * map(value));
                } else {
                    for (column, value) in row.iter() {
                        add_rows(simd, &mut sum[(column + 1) * k..][..k], [map(value)], [weights]);
                    }
                }
            });
        })
    }
}
