//! Hessian products for wide, sparse data, whose time goes into random access to the parameters.
//!
//! A product only chooses a direction, so it can use an `f32` copy of the rows. With the columns
//! renumbered by frequency as well, most of those accesses hit the cache.

mod many;
mod one;
pub(super) mod renumbered;

use std::ops::Range;

use self::{many::ManyOutputs, one::OneOutput};
use super::{compact::renumbered::Scratch, design::Design};
use crate::numeric::parallel_vector::dot;

/// The most that the Hessian's trace may exceed the ridge by, before `f32` errors drown the ridge.
const MAX_CONDITION: f64 = 1e6;
/// The largest ‖x‖² must be in this range, for `f32` to hold every product.
const MODERATE_SQUARES: Range<f64> = 1e-6..1e6;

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
        // The values in each column of the design, of which the constant is the first.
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

    /// Whether `f32` is precise enough for these curvatures.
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
        // A vector of length 1 is within the range of `f32`.
        let scale = dot(v, v).sqrt().max(f64::MIN_POSITIVE);
        match &self.copy {
            Outputs::One(copy) => copy.hessian_product(curvatures, (v, scale), scratch, product),
            Outputs::Many(copy) => copy.hessian_product(curvatures, (v, scale), scratch, product),
        }
    }

    /// Xᵀ·weights, and the same with the squares of the values.
    pub(super) fn sums_and_squares(&self, weights: &[f64]) -> [Vec<f64>; 2] {
        match &self.copy {
            Outputs::One(copy) => copy.sums_and_squares(weights),
            Outputs::Many(copy) => copy.sums_and_squares(weights),
        }
    }
}
