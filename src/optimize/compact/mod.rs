//! Hessian-vector products for wide, sparse data, where random access to the parameters takes most of the time.
//!
//! These products only determine a search direction, so they can use an `f32` copy of the rows. Its columns are also
//! renumbered by frequency, so that most of those accesses hit the CPU cache.

mod many;
mod one;
pub(super) mod renumbered;

use std::ops::Range;

use self::{many::ManyOutputs, one::OneOutput};
use super::{compact::renumbered::Scratch, design::Design};
use crate::numeric::parallel_vector::dot;

/// The maximum ratio of a bound on the Hessian's trace to the ridge. Beyond it, the rounding errors of `f32` swamp
/// the ridge.
const MAX_CONDITION: f64 = 1e6;
/// The largest ‖x‖² must be in this range, for `f32` to hold every product.
const MODERATE_SQUARES: Range<f64> = 1e-6..1e6;

/// An `f32` copy of a sparse design, laid out for fast Hessian-vector products.
pub(super) struct Compact {
    copy: Outputs,
    largest_square: f64,
}

enum Outputs {
    One(OneOutput),
    Many(ManyOutputs),
}

impl Compact {
    pub(super) fn new(design: &Design<'_>, outputs: usize) -> Self {
        // The number of stored values in each column of the design. The first column is the constant.
        let mut counts = vec![0; design.size()];
        counts[0] = design.rows();
        let mut largest_square = 0.0f64;
        let mut reader = design.reader();
        for row in 0..design.rows() {
            let row = reader.row(row);
            row.for_each(|column, _| counts[column + 1] += 1);
            largest_square = largest_square.max(row.values.iter().map(|value| value * value).sum());
        }
        let copy = match outputs {
            1 => Outputs::One(OneOutput::new(design, &counts)),
            _ => Outputs::Many(ManyOutputs::new(design, &counts, outputs)),
        };
        Self { copy, largest_square }
    }

    /// Whether `f32` is precise enough for a Hessian with these `curvatures` and this `ridge`.
    pub(super) fn suits(&self, curvatures: &[f64], ridge: f64) -> bool {
        MODERATE_SQUARES.contains(&self.largest_square)
            && self.largest_square * curvatures.iter().sum::<f64>() < MAX_CONDITION * ridge
    }

    /// product = Xᵀ·D·X·v.
    pub(super) fn hessian_product(
        &self,
        curvatures: &[f64],
        v: &[f64],
        scratch: &mut Scratch,
        product: &mut [f64],
    ) {
        // Scaling v to unit length keeps it within the range of `f32`.
        let scale = dot(v, v).sqrt().max(f64::MIN_POSITIVE);
        match &self.copy {
            Outputs::One(copy) => copy.hessian_product(curvatures, (v, scale), scratch, product),
            Outputs::Many(copy) => copy.hessian_product(curvatures, (v, scale), scratch, product),
        }
    }

    /// Returns Xᵀ·weights, and (X∘X)ᵀ·weights, where X∘X has the squares of the values.
    pub(super) fn sums_and_squares(&self, weights: &[f64]) -> [Vec<f64>; 2] {
        match &self.copy {
            Outputs::One(copy) => copy.sums_and_squares(weights),
            Outputs::Many(copy) => copy.sums_and_squares(weights),
        }
    }
}
