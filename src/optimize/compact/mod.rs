//! Hessian products for wide, sparse data, whose time goes into random access to the parameters.
//!
//! A product only chooses a direction, so it can use an `f32` copy of the rows. With the columns
//! renumbered by frequency as well, most of those accesses hit the cache.

mod many;
mod one;

use std::ops::Range;

use self::{many::ManyOutputs, one::OneOutput};
use super::design::Design;
use crate::linalg::{CsrMatrix, aligned::Aligned, long::dot};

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

/// Buffers that one product leaves for the next. New memory of this size costs as much as the product.
pub(super) type Scratch = Vec<Aligned<f32>>;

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

/// The rows, each with the constant first. Their columns are renumbered to *places*, the most frequent first.
struct Renumbered {
    rows: CsrMatrix<f32>,
    /// The row of θ for each place.
    origins: Vec<usize>,
    /// The place of each row of θ, or [`EMPTY`].
    places: Vec<u32>,
}

/// The place of a column without values.
const EMPTY: u32 = u32::MAX;

impl Renumbered {
    /// The rows name each place times `spacing`.
    fn new(design: &Design<'_>, counts: &[usize], spacing: usize) -> Self {
        let mut origins: Vec<usize> = (0..counts.len()).filter(|&at| counts[at] > 0).collect();
        // The order of magnitude of the count is enough, and keeps neighbours together.
        origins.sort_by_key(|&at| counts[at].leading_zeros());
        let mut places = vec![EMPTY; design.size()];
        origins.iter().zip(0..).for_each(|(&at, place)| places[at] = place);
        let mut rows = CsrMatrix::with_capacity(origins.len() * spacing, counts.iter().sum());
        let mut reader = design.reader();
        for row in 0..design.rows() {
            rows.push(places[0] as usize * spacing, design.constant as f32);
            reader
                .row(row)
                .for_each(|column, value| rows.push(places[column + 1] as usize * spacing, value as f32));
            rows.end_row();
        }
        Self { rows, origins, places }
    }
}
