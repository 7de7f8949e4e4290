//! Faster Hessian-vector products from an `f32` copy of the rows, which is enough to choose a search direction.
//!
//! Dense products are limited by the bandwidth of memory, which the copy halves. Sparse ones are limited by random access
//! to the parameters, so their columns are also renumbered by frequency, and most accesses then hit the CPU cache.

mod dense;
mod many;
mod one;
pub(super) mod renumbered;

use std::ops::Range;

use self::{dense::Dense, many::ManyOutputs, one::OneOutput};
use super::{compact::renumbered::Scratch, design::Design};
use crate::numeric::parallel_vector::dot;

/// The maximum ratio of a bound on the Hessian's trace to the ridge. Beyond it, the rounding errors of `f32` swamp
/// the ridge.
const MAX_CONDITION: f64 = 1e6;
/// [`MAX_CONDITION`] for dense rows. It is higher because they give curvature in every direction, and not only the ridge.
const MAX_DENSE_CONDITION: f64 = 1e8;
/// Dense rows are copied only from this width on. The cost of narrower ones is mostly the overhead of each row.
const MIN_DENSE_WIDTH: usize = 32;
/// Dense rows are copied only if they have this many values. Fewer stay in the CPU cache anyway.
const MIN_DENSE_VALUES: usize = 100_000;
/// The largest ‖x‖² must be in this range, for `f32` to hold every product.
const MODERATE_SQUARES: Range<f64> = 1e-6..1e6;

/// An `f32` copy of a design, laid out for fast Hessian-vector products.
pub(super) struct Compact {
    copy: Form,
    largest_square: f64,
}

enum Form {
    Dense(Dense),
    One(OneOutput),
    Many(ManyOutputs),
}

impl Compact {
    /// Whether products with a copy of `design` would be enough faster to pay for it.
    pub(super) fn pays(design: &Design<'_>) -> bool {
        if design.is_sparse() {
            design.is_wide() && !design.is_spooled()
        } else {
            design.is_in_memory() && design.width() >= MIN_DENSE_WIDTH && design.stored >= MIN_DENSE_VALUES
        }
    }

    /// Copies `design`, or returns `None` if dense rows leave no memory for that.
    pub(super) fn new(design: &Design<'_>, outputs: usize) -> Option<Self> {
        if !design.is_sparse() {
            let (copy, largest_square) = Dense::new(design, outputs)?;
            return Some(Self { copy: Form::Dense(copy), largest_square });
        }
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
            1 => Form::One(OneOutput::new(design, &counts)),
            _ => Form::Many(ManyOutputs::new(design, &counts, outputs)),
        };
        Some(Self { copy, largest_square })
    }

    /// Whether `f32` is precise enough for a Hessian with these `curvatures` and this `ridge`.
    pub(super) fn suits(&self, curvatures: &[f64], ridge: f64) -> bool {
        let limit = if matches!(self.copy, Form::Dense(_)) { MAX_DENSE_CONDITION } else { MAX_CONDITION };
        MODERATE_SQUARES.contains(&self.largest_square)
            && self.largest_square * curvatures.iter().sum::<f64>() < limit * ridge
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
            Form::Dense(copy) => copy.hessian_product(curvatures, (v, scale), product),
            Form::One(copy) => copy.hessian_product(curvatures, (v, scale), scratch, product),
            Form::Many(copy) => copy.hessian_product(curvatures, (v, scale), scratch, product),
        }
    }

    /// Returns Xᵀ·weights, and (X∘X)ᵀ·weights, where X∘X has the squares of the values.
    pub(super) fn sums_and_squares(&self, weights: &[f64]) -> [Vec<f64>; 2] {
        match &self.copy {
            Form::Dense(copy) => copy.sums_and_squares(weights),
            Form::One(copy) => copy.sums_and_squares(weights),
            Form::Many(copy) => copy.sums_and_squares(weights),
        }
    }
}
