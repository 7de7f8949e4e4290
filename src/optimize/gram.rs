//! Weighted Gram matrices Xᵀ·diag(weights)·X of a design, in their upper triangles.

use std::ops::Range;

use faer::traits::RealField;
use rayon::prelude::*;

use super::Design;
use crate::{
    Error, Result,
    linalg::{
        dense::{gram_band, upper_gram},
        moments::{added, part_count, reduce_parts},
        simd::{Real, dispatch},
        vector::sparse_add,
    },
};

/// The most parameters for which a dense Hessian is formed. It then takes 512 MB, and the sums and
/// the factorisation a few times that.
pub(crate) const MAX_HESSIAN_SIZE: usize = 8000;

/// From this size on, threads share out bands of one matrix instead of each summing its own.
const BANDED_SIZE: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Precision {
    /// Products in `f32` within a block of dense rows. That is enough to choose a direction.
    Single,
    Double,
}

/// Smaller weights than this would bring subnormal products, which are slow.
fn negligible<T: Real>() -> f64 {
    if T::SINGLE { 1e-24 } else { 0.0 }
}

pub(crate) fn check_hessian_size(size: usize) -> Result<()> {
    if size > MAX_HESSIAN_SIZE {
        let cure = "use `Solver::Auto`, which needs no such matrix";
        return Err(Error::TooLarge {
            what: "parameters for Newton's dense Hessian",
            limit: MAX_HESSIAN_SIZE,
            cure: cure.into(),
        });
    }
    Ok(())
}

impl Design<'_> {
    /// Roughly, the cycles that one product with the design takes.
    pub(crate) fn pass_cost(&self) -> f64 {
        self.stored as f64 * if self.is_sparse() { 4.0 } else { 2.0 } + 20.0 * self.rows() as f64
    }

    /// The same for a Gram matrix over a `share` of the rows, with its factorisation.
    pub(crate) fn gram_cost(&self, share: f64) -> f64 {
        let (rows, size) = (self.rows() as f64, self.width() as f64 + 1.0);
        let products = if self.is_sparse() {
            1.5 * (self.stored as f64).powi(2) / rows
        } else {
            rows * size * size / 22.0
        };
        share * products + size.powi(3) / 12.0 + 20.0 * size * size
    }

    /// The Gram matrix and, from the same pass, Xᵀ·slopes. `slopes` may be empty.
    pub(crate) fn gram(
        &self,
        weight: impl Fn(usize) -> f64 + Sync,
        slopes: &[f64],
        precision: Precision,
    ) -> (Vec<f64>, Vec<f64>) {
        let size = self.width() + 1;
        if size >= BANDED_SIZE && !self.is_sparse() {
            let matrix = if precision == Precision::Single {
                self.banded::<f32>(&weight)
            } else {
                self.banded::<f64>(&weight)
            };
            return (matrix, if slopes.is_empty() { vec![0.0; size] } else { self.transposed(slopes) });
        }
        let part = |rows: Range<usize>| {
            let mut sums = vec![0.0; size * (size + 1)];
            let (matrix, gradient) = sums.split_at_mut(size * size);
            match (self.is_sparse(), precision) {
                (true, _) => self.add_sparse(rows, &weight, slopes, matrix, gradient),
                (false, Precision::Single) => self.add_dense::<f32>(rows, &weight, slopes, matrix, gradient),
                (false, Precision::Double) => self.add_dense::<f64>(rows, &weight, slopes, matrix, gradient),
            }
            sums
        };
        let work =
            self.stored.saturating_mul(1 + self.stored / self.rows() / if self.is_sparse() { 2 } else { 32 });
        let parts = part_count(work, 8 * size * size).min(1 << ((1 << 25) / (size * size)).max(2).ilog2());
        let mut matrix = reduce_parts(0..self.rows(), parts, &part, &added);
        let gradient = matrix.split_off(size * size);
        (matrix, gradient)
    }

    fn add_sparse(
        &self,
        rows: Range<usize>,
        weight: &dyn Fn(usize) -> f64,
        slopes: &[f64],
        matrix: &mut [f64],
        gradient: &mut [f64],
    ) {
        let (size, mut reader) = (gradient.len(), self.reader());
        for index in rows {
            let (weight, slope) = (weight(index), slopes.get(index).copied().unwrap_or(0.0));
            if weight == 0.0 && slope == 0.0 {
                continue;
            }
            let row = reader.row(index);
            gradient[0] += self.constant * slope;
            let columns = row.columns.unwrap_or_default();
            sparse_add(columns, row.values, slope, &mut gradient[1..]);
            if weight > 0.0 {
                matrix[0] += self.constant * weight;
                for (at, (&column, &value)) in columns.iter().zip(row.values).enumerate() {
                    let (column, factor) = (column as usize + 1, weight * value);
                    matrix[column] += self.constant * factor;
                    let line = &mut matrix[column * size + 1..][..size - 1];
                    sparse_add(&columns[at..], &row.values[at..], factor, line);
                }
            }
        }
    }

    fn add_dense<T: Real + RealField>(
        &self,
        rows: Range<usize>,
        weight: &dyn Fn(usize) -> f64,
        slopes: &[f64],
        matrix: &mut [f64],
        gradient: &mut [f64],
    ) {
        let (size, mut reader) = (gradient.len(), self.reader());
        let block_rows = rows.len().min(256);
        let (mut block, mut product, mut held) =
            (vec![T::ZERO; block_rows * size], vec![T::ZERO; size * size], 0);
        let negligible = negligible::<T>();
        dispatch!(|simd| for index in rows.clone() {
            let (weight, slope) = (weight(index), slopes.get(index).copied().unwrap_or(0.0));
            if weight > negligible || slope != 0.0 {
                let row = reader.row(index);
                if slope != 0.0 {
                    gradient[0] += self.constant * slope;
                    row.add_to(simd, slope, &mut gradient[1..]);
                }
                if weight > negligible {
                    self.write_scaled(row.values, weight, &mut block[held * size..][..size]);
                    held += 1;
                }
            }
            if held == block_rows || (held > 0 && index + 1 == rows.end) {
                upper_gram(&mut product, &block[..held * size], size, T::of(1.0));
                matrix.iter_mut().zip(&product).for_each(|(sum, value)| *sum += value.wide());
                held = 0;
            }
        });
    }

    #[inline(always)]
    fn write_scaled<T: Real>(&self, values: &[f64], weight: f64, out: &mut [T]) {
        let root = weight.sqrt();
        out[0] = T::of(root * self.constant);
        out[1..].iter_mut().zip(values).for_each(|(out, value)| *out = T::of(root * value));
    }

    fn banded<T: Real + RealField>(&self, weight: &(dyn Fn(usize) -> f64 + Sync)) -> Vec<f64> {
        const BAND: usize = 96;
        let (size, rows) = (
            self.width() + 1,
            (0..self.rows()).filter(|&row| weight(row) > negligible::<T>()).collect::<Vec<_>>(),
        );
        let (mut matrix, mut block) = (vec![0.0; size * size], vec![T::ZERO; rows.len().min(512) * size]);
        for rows in rows.chunks(512) {
            let block = &mut block[..rows.len() * size];
            block.par_chunks_mut(size).zip(rows).with_min_len(32).for_each_init(
                || self.reader(),
                |reader, (out, &row)| {
                    dispatch!(|_simd| self.write_scaled(reader.row(row).values, weight(row), out))
                },
            );
            matrix.par_chunks_mut(BAND * size).enumerate().with_max_len(1).for_each(|(band, lines)| {
                let (first, count) = (band * BAND, lines.len() / size);
                let mut product = vec![T::ZERO; count * (size - first)];
                gram_band(&mut product, block, size, first, T::of(1.0));
                for (line, product) in lines.chunks_mut(size).zip(product.chunks(size - first)) {
                    line[first..].iter_mut().zip(product).for_each(|(sum, value)| *sum += value.wide());
                }
            });
        }
        matrix
    }

    /// The Hessian of a softmax loss over all of θ. See [`Loss`](super::Loss) for `curvatures`.
    pub(crate) fn softmax_hessian(&self, curvatures: &[f64]) -> Vec<f64> {
        let (k, side) = (curvatures.len() / self.rows(), self.width() + 1);
        let (size, totals) =
            (side * k, curvatures.chunks(k).map(|row| row.iter().sum()).collect::<Vec<f64>>());
        let mut hessian = vec![0.0; size * size];
        for (a, b) in crate::classifier::decomposition::class_pairs(k) {
            // Each pair of classes adds its Gram matrix along the difference of their parameters.
            let weight = |row: usize| curvatures[row * k + a] / totals[row] * curvatures[row * k + b];
            let (gram, _) = self.gram(weight, &[], Precision::Double);
            for (i, j) in (0..side).flat_map(|i| (i..side).map(move |j| (i, j))) {
                for (first, second, sign) in [(a, a, 1.0), (b, b, 1.0), (a, b, -1.0), (b, a, -1.0)] {
                    hessian[(i * k + first) * size + j * k + second] += sign * gram[i * side + j];
                }
            }
        }
        hessian
    }
}
