//! Coordinates in the span of the rows, for dense data with far fewer rows than columns.
//!
//! With a ridge penalty alone, the best weights are a combination of the rows. In an orthonormal basis of their span,
//! the problem has the same scores and penalty, but no more columns than rows. Its solution is only a proposal: the
//! certificate still reads the original rows.

use ndarray::{Array2, ArrayView2, Axis};

use super::{design::Design, penalty::Penalty};
use crate::{
    error::Result,
    linalg::features::AsFeatures,
    numeric::{
        cycles,
        gemm::{cancellable_product, mirrored, product, upper_row_products},
        partial_sums::{added, part_count, reduce_parts},
        vector::add_scaled,
        whitening::{Whitening, whiten},
    },
    util::memory::require_memory,
};

/// The passes over the rows that a fit of one output typically takes. The span must cost less than it saves of these.
const TYPICAL_PASSES: f64 = 40.0;
/// The number of columns in one matrix product, so that the block stays in the CPU cache.
const BLOCK_COLUMNS: usize = 256;
/// A row adds no direction if the others explain all but this fraction of its ‖x‖², which is about the rounding error.
const MIN_INDEPENDENCE: f64 = 1e-13;
/// Finding the basis and the coordinates takes about as long as this many Cholesky factorisations of the same size.
const FACTORISATIONS: f64 = 4.0;

pub(crate) struct RowSpan {
    /// The coordinates of each row in the basis.
    coordinates: Array2<f64>,
    /// The basis, as combinations of the independent rows.
    basis: Whitening,
}

impl RowSpan {
    /// The span of the rows of `design`, if it makes a fit with this `penalty` and number of `outputs` cheaper.
    pub(crate) fn of(design: &Design<'_>, penalty: Penalty, outputs: usize) -> Result<Option<Self>> {
        let (rows, width) = (design.rows(), design.width());
        let cost = (rows as f64).powi(2)
            * (cycles::GRAM_DENSE_ENTRY * width as f64
                + FACTORISATIONS * cycles::CHOLESKY_CUBE * rows as f64);
        let saved = TYPICAL_PASSES
            * (outputs as f64).sqrt()
            * design.pass_cycles()
            * (1.0 - rows as f64 / width as f64);
        let parts = part_count(design.stored, 8 * rows.saturating_mul(rows));
        let applies =
            penalty.ridge > 0.0 && penalty.lasso == 0.0 && design.is_in_memory() && !design.is_sparse();
        if !applies
            || cost >= saved
            || require_memory("the span", (parts + 4) * (2 * rows + BLOCK_COLUMNS) * rows).is_err()
        {
            return Ok(None);
        }
        let poll = || design.monitor.poll();
        let mut offsets = vec![0.0; width];
        design.shift().iter().for_each(|&(column, offset)| offsets[column as usize] = offset);
        let part = |columns: std::ops::Range<usize>| {
            let [mut sums, mut products] = [(); 2].map(|()| vec![0.0; rows * rows]);
            let mut block = Vec::new();
            for first in columns.clone().step_by(BLOCK_COLUMNS) {
                poll()?;
                let some = Vec::from_iter(first..columns.end.min(first + BLOCK_COLUMNS));
                block.resize(rows * some.len(), 0.0);
                design.x.gather(0.., &some, &mut block, some.len());
                if !design.shift().is_empty() {
                    block.chunks_mut(some.len()).for_each(|row| add_scaled(row, -1.0, &offsets[first..]));
                }
                upper_row_products(&mut products, &block, some.len(), 1.0);
                add_scaled(&mut sums, 1.0, &products);
            }
            Ok(sums)
        };
        let products: Result<Vec<f64>> = reduce_parts(0..width, parts, &part, &|a, b| Ok(added(a?, b?)));
        let products = mirrored(products?, rows);
        if !products.diag().iter().all(|square| square.is_finite()) {
            return Ok(None);
        }
        let basis = whiten(products.clone(), MIN_INDEPENDENCE, &poll)?;
        let of_independent = products.select(Axis(0), &basis.order);
        let coordinates = cancellable_product(of_independent.t(), basis.inverse_factor.t(), &poll)?;
        Ok((!basis.order.is_empty()).then_some(Self { coordinates, basis }))
    }

    /// The rows of the original `design` in the coordinates of the span.
    pub(crate) fn design<'a>(&'a self, design: &Design<'a>) -> Design<'a> {
        Design::with_shift(self.coordinates.as_features(), design.has_intercept(), Vec::new(), design.monitor)
    }

    /// Converts `theta` for the coordinates of the span into θ for the original `design`.
    pub(crate) fn lift(&self, design: &Design<'_>, theta: &[f64]) -> Vec<f64> {
        let rank = self.basis.order.len();
        let k = theta.len() / (rank + 1);
        let weights =
            ArrayView2::from_shape((rank, k), &theta[k..]).expect("θ has a row for each coordinate");
        let combinations = product(self.basis.inverse_factor.t(), weights);
        let mut factors = vec![0.0; design.rows() * k];
        for (&row, combination) in self.basis.order.iter().zip(combinations.outer_iter()) {
            factors[row * k..].iter_mut().zip(combination).for_each(|(factor, &value)| *factor = value);
        }
        let mut lifted = design.transposed(&factors);
        lifted[..k].copy_from_slice(&theta[..k]);
        lifted
    }
}
